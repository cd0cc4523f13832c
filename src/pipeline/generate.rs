//! Writes a pipeline as a kernel that reads like its plan. The source depends on the plan's shape
//! and types alone: never on data, names or the values of literals.

use super::generate_expr::Bindings;
use super::program::{Accumulator, Pipeline, Reduction, Sink, Stage, State, Step};
use super::{Literal, Scalar};
use crate::column::Type;

pub struct Kernel {
    pub source: String,
    pub bindings: Bindings,
    /// The depth of its nested loops.
    pub loops: usize,
}

pub fn generate(stage: &Stage, pipeline: &Pipeline, hashes_collide: bool) -> Kernel {
    let mut writer = Writer::default();
    if hashes_collide {
        writer.line("#define DFCUDA_COLLIDING_HASHES");
    }
    writer.line("#include \"dfcuda/sql.cuh\"");
    writer.line("namespace dfcuda::sql {");
    let aggregates = if let Sink::Aggregate(state) = &stage.sink { Some(state) } else { None };
    if let Some(state) = aggregates {
        writer.line(format!("using States = {};", accumulators(state)));
        writer.line("DFCUDA_KERNEL(reset_states, ResetArgs) { States::reset(args); }");
    }
    writer.open("DFCUDA_KERNEL(pipeline, PipelineArgs) {");
    if aggregates.is_some() {
        writer.line("const States states(args.sink.groups);");
    }

    let is_loop = |step: &&Step| matches!(step, Step::Probe { .. } | Step::Repeat(_));
    let loops = pipeline.steps.iter().filter(is_loop).count();
    writer.open(format!("for (Cursor<{loops}> at(args); at.next();) {{"));
    writer.open("{");
    for (index, step) in pipeline.steps.iter().enumerate() {
        writer.step(index, step);
    }
    writer.sink(stage, pipeline);
    (0..=loops).for_each(|_| writer.close());
    writer.line("continue;");
    writer.line("full: at.suspend();");
    writer.close();

    if aggregates.is_some() {
        writer.line("states.flush();");
    }
    writer.close();
    writer.line("}");
    Kernel { source: writer.source, bindings: writer.bindings, loops }
}

fn accumulators(state: &State) -> String {
    let each = state.accumulators.iter().map(|accumulator| {
        let reduction = match accumulator.reduction {
            Reduction::FloatSum => "FloatSum".into(),
            Reduction::Pivot => "Pivot".into(),
            Reduction::BitOr => "BitOr".into(),
            Reduction::BitXor => "BitXor".into(),
            Reduction::Min(Type::Text) => "TextExtreme<true>".into(),
            Reduction::Max(Type::Text) => "TextExtreme<false>".into(),
            Reduction::Sum(ty) => format!("Sum<{}>", ty.cuda_name()),
            Reduction::Min(ty) => format!("Min<{}>", ty.cuda_name()),
            Reduction::Max(ty) => format!("Max<{}>", ty.cuda_name()),
        };
        format!(", Accumulator<{}, {reduction}>", accumulator.offset)
    });
    format!("Accumulators<{}{}>", state.bytes, each.collect::<String>())
}

#[derive(Default)]
struct Writer {
    source: String,
    depth: usize,
    open_loops: usize,
    bindings: Bindings,
}

impl Writer {
    fn line(&mut self, line: impl AsRef<str>) {
        self.source.extend([&"  ".repeat(self.depth), line.as_ref(), "\n"]);
    }

    fn open(&mut self, line: impl AsRef<str>) {
        self.line(line);
        self.depth += 1;
    }

    fn close(&mut self) {
        self.depth -= 1;
        self.line("}");
    }

    fn step(&mut self, index: usize, step: &Step) {
        match step {
            Step::Filter(predicate) => {
                let predicate = self.bindings.expr(predicate);
                self.line(format!("if (!is_true({predicate})) continue;"));
            }
            Step::Compute(expr) => {
                let expr = self.bindings.expr(expr);
                self.line(format!("const auto value{index} = {expr};"));
            }
            Step::Repeat(numbers) => {
                let literal = |&number: &u64| Literal::Known(Scalar::Bits(number.into()));
                let first =
                    self.bindings.literals(&numbers.iter().map(literal).collect::<Vec<_>>());
                let (level, count) = (self.open_loops, numbers.len());
                self.open(format!(
                    "for (Repeats<{level}> repeats(at, {count}); repeats.next();) {{"
                ));
                self.open_loops += 1;
                self.line(format!(
                    "const auto value{index} = literal<u64>(args.literals[{first} + repeats.index()]);"
                ));
            }
            Step::NoteProbe { build, hash } => {
                let (join, hash) = (self.bindings.join(*build), self.bindings.expr(hash));
                self.line(format!("note_probe(args.joins[{join}], {hash});"));
            }
            Step::Probe { build, hash, condition, outer, marks } => {
                let (join, hash) = (self.bindings.join(*build), self.bindings.expr(hash));
                let acceptor = self.bindings.acceptor(*build, condition);
                let level = self.open_loops;
                self.line(format!("const auto accepts{join} = {acceptor};"));
                self.open(format!(
                    "for (Matches<{level}, {outer}> matches(at, args.joins[{join}], {hash}); \
                     matches.next(accepts{join});) {{"
                ));
                self.open_loops += 1;
                self.line(format!("const u32 row{join} = matches.row;"));
                if *marks {
                    self.line(format!("mark_matched(args.joins[{join}], row{join});"));
                }
            }
        }
    }

    fn sink(&mut self, stage: &Stage, pipeline: &Pipeline) {
        let columns = self.bindings.exprs(&pipeline.columns);
        let (stored, inputs) = columns.split_at(stage.types.len());
        let [stored, inputs] = [stored, inputs]
            .map(|list| list.iter().flat_map(|item| [", ", item]).collect::<String>());
        match &stage.sink {
            Sink::Discard => {}
            Sink::Output { .. } | Sink::Bounds(_) | Sink::Build => {
                self.line(format!("if (!append_row(args{stored})) goto full;"))
            }
            Sink::Aggregate(state) => {
                if stage.types.is_empty() {
                    self.line("const u32 group = 0;");
                } else {
                    self.line(format!("const u32 group = find_group(args{stored});"));
                    self.line("if (group == NO_ROW) goto full;");
                }
                for (index, Accumulator { reduction, offset }) in
                    state.accumulators.iter().enumerate()
                {
                    if *reduction == Reduction::Pivot {
                        self.line(format!(
                            "u8* const pivot{index} = states.state_of(group) + {offset};"
                        ));
                    }
                }
                self.line(format!("states.add(group{inputs});"));
            }
        }
    }
}
