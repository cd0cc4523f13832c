//! Writes a pipeline as a kernel that reads like its plan. The source depends on the plan's shape
//! and types alone: never on data, names or the values of literals.

use super::bindings::Bindings;
use super::expr::is_cheap;
use crate::Gpu;
use crate::column::Type;
use crate::ir::{
    Accumulator, Addressing, Expr, Literal, Pipeline, Reduction, RowCounter, Scalar, Sink, Source,
    Stage, State, Step, Variable,
};

pub struct Kernel {
    pub source: String,
    pub bindings: Bindings,
    /// The depth of its nested loops.
    pub loops: usize,
    /// Whether it queues rows in shared memory.
    pub selects: bool,
    /// Whether it may write to its status.
    pub reports: bool,
    /// Whether each source row goes straight to its own place in the sink.
    pub places_rows: bool,
    /// The operator of each of its counters.
    pub counted: Vec<usize>,
}

pub fn generate(stage: &Stage, pipeline: &Pipeline, gpu: &Gpu) -> Kernel {
    let state = if let Sink::Aggregate(state) = &stage.sink { Some(state) } else { None };
    let loops = pipeline.steps.iter().filter(|step| step.is_loop()).count();
    let selected = selecting_filters(pipeline);

    let mut body = Writer { bindings: Bindings::new(pipeline.source), ..Writer::default() };
    body.open("DFCUDA_PIPELINE_KERNEL(pipeline, Args) {");
    if state.is_some() {
        body.line("States states(args);");
    }
    body.declare_counters(&pipeline.counters);
    let select = body.selection(&selected);
    body.line(format!("Cursor<{loops}> at(args);"));
    body.open(format!("while (at.next({select})) {{"));
    body.line("const u32 row0 = at.row;");
    for (index, step) in pipeline.steps.iter().enumerate() {
        body.count_row(index);
        if !selected.iter().any(|&(at, _)| at == index) {
            body.step(index, step);
        }
    }
    body.count_row(pipeline.steps.len());
    body.sink(stage, pipeline);
    (0..=loops).for_each(|_| body.close());
    body.flush_counters();
    if state.is_some() {
        body.line("states.flush();");
    }
    body.close();

    let mut head = Writer::default();
    if gpu.hashes_collide() {
        head.line("#define DFCUDA_COLLIDING_HASHES");
    }
    head.line("#include \"dfcuda/sql.cuh\"");
    head.line("namespace dfcuda::sql {");
    head.line(body.bindings.declaration());
    if let Some(state) = state {
        let states = match (state.addressing, accumulators(state)) {
            (Addressing::Single, each) => format!("Totals<{each}>"),
            (Addressing::Numbered, each) => each,
            (Addressing::Direct(_), each) => format!("Slots<{each}, false>"),
            (Addressing::Hashed { .. }, each) => format!("Slots<{each}, true>"),
        };
        head.line(format!("using States = {states};"));
        head.line("DFCUDA_KERNEL(reset_states, ResetArgs) { States::reset(args); }");
    }
    let is_hashed = stage.may_start_again();
    if is_hashed {
        head.line("DFCUDA_KERNEL(drain_partitions, PipelineArgs) { States::drain(args); }");
    }
    Kernel {
        source: head.source + &body.source + "}\n",
        reports: loops > 0 || stage.can_fill() || is_hashed || body.bindings.can_fail,
        bindings: body.bindings,
        loops,
        selects: !selected.is_empty(),
        places_rows: places_rows(stage, pipeline),
        counted: pipeline.counters.iter().map(|counter| counter.operator).collect(),
    }
}

fn places_rows(stage: &Stage, pipeline: &Pipeline) -> bool {
    let suits = match stage.sink {
        Sink::Output { .. } => stage.pipelines.len() == 1,
        Sink::Build => pipeline.source == Source::Spilled,
        _ => false,
    };
    suits && pipeline.is_row_for_row()
}

/// The filters that run ahead of all else, on several rows at once, and their places in the steps.
fn selecting_filters(pipeline: &Pipeline) -> Vec<(usize, &Expr)> {
    let leading = pipeline.steps.iter().map_while(|step| match step {
        Step::Filter(test) => Some(test),
        _ => None,
    });
    // Elsewhere a filter may be safe only on the rows that the first lets through.
    let considered = match pipeline.source {
        Source::Table(_) => usize::MAX,
        Source::Stage(_) | Source::Rows(_) => 1,
        Source::Host(_) | Source::Spilled => 0,
    };
    leading
        .take(considered)
        .enumerate()
        .filter(|(_, test)| is_cheap(test) && test.is_of_source_row())
        .collect()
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
    /// For each counter that has no place yet: its number, and the steps before it.
    unplaced: Vec<(usize, usize)>,
    /// For the others: the number, and the thread's count at the end.
    totals: Vec<(usize, String)>,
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

    /// Returns the argument of the cursor's `next`.
    fn selection(&mut self, tests: &[(usize, &Expr)]) -> &'static str {
        if tests.is_empty() {
            return "";
        }
        self.open("const auto select = [&](Candidates& candidates) {");
        self.count_candidates(0);
        for (earlier, &(index, test)) in tests.iter().enumerate() {
            let test = self.bindings.expr(&Variable::SOURCE.lambda(test.clone()));
            self.line(format!("candidates.keep({test});"));
            if earlier == index {
                self.count_candidates(index + 1);
            }
        }
        self.depth -= 1;
        self.line("};");
        "select"
    }

    fn declare_counters(&mut self, counters: &[RowCounter]) {
        self.unplaced = counters.iter().map(|counter| counter.steps).enumerate().collect();
        (0..counters.len()).for_each(|number| self.line(format!("u64 counter{number} = 0;")));
    }

    fn take_counters(&mut self, steps: usize) -> Vec<usize> {
        self.unplaced
            .extract_if(.., |counter| counter.1 == steps)
            .map(|counter| counter.0)
            .collect()
    }

    fn count_candidates(&mut self, steps: usize) {
        for number in self.take_counters(steps) {
            self.line(format!("counter{number} += candidates.kept();"));
            self.totals.push((number, format!("counter{number}")));
        }
    }

    fn count_row(&mut self, steps: usize) {
        for number in self.take_counters(steps) {
            self.line(format!("++counter{number};"));
            self.totals
                .push((number, format!("counter{number} - at.repeats[{}]", self.open_loops)));
        }
    }

    fn flush_counters(&mut self) {
        for (number, total) in std::mem::take(&mut self.totals) {
            self.line(format!("add_to_counter(args.counters + {number}, {total});"));
        }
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
                    "const auto value{index} = literal<u64>(args.bound.literals[{first} + repeats.index()]);"
                ));
            }
            Step::Effect(call) => {
                let call = self.bindings.expr(call);
                self.line(format!("{call};"));
            }
            Step::Probe { row: Variable(row), candidates, accepts, outer } => {
                let (candidates, accepts) =
                    (self.bindings.expr(candidates), self.bindings.expr(accepts));
                let level = self.open_loops;
                self.line(format!("const auto accepts{row} = {accepts};"));
                self.open(format!(
                    "for (Matches<{level}, {outer}> matches(at, {candidates}); matches.next(accepts{row});) {{"
                ));
                self.open_loops += 1;
                self.line(format!("const u32 row{row} = matches.row;"));
            }
        }
    }

    fn sink(&mut self, stage: &Stage, pipeline: &Pipeline) {
        let (keys, arguments) = pipeline.columns.split_at(match stage.addressing() {
            Some(Addressing::Direct(_) | Addressing::Hashed { .. }) => 1,
            _ => stage.columns.len(),
        });
        let inputs = pipeline.inputs.iter().filter(|_| stage.addressing().is_some());
        let inputs = Vec::from_iter(inputs.map(|input| input.bind(arguments)));
        let columns = self.bindings.exprs(&[keys, &inputs].concat());
        let (stored, inputs) = columns.split_at(stage.columns.len());
        let [stored, inputs] = [stored, inputs]
            .map(|list| list.iter().flat_map(|item| [", ", item]).collect::<String>());
        match &stage.sink {
            Sink::Discard { .. } => {}
            _ if places_rows(stage, pipeline) => {
                self.line(format!("place_row(args, at.row{stored});"));
            }
            Sink::Output { .. } | Sink::Bounds(_) | Sink::Build | Sink::Spill => {
                self.line(format!("if (!append_row(args{stored})) at.suspend();"))
            }
            Sink::Aggregate(state) => {
                match state.addressing {
                    Addressing::Single => self.line("const u32 group = 0;"),
                    Addressing::Numbered => {
                        self.line(format!("const u32 group = find_group(args{stored});"));
                        self.line("if (group == NO_ROW) { at.suspend(); continue; }");
                    }
                    Addressing::Direct(_) | Addressing::Hashed { .. } => {
                        let key_and_inputs = columns.join(", ");
                        return self
                            .line(format!("if (!states.add({key_and_inputs})) at.give_up();"));
                    }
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
