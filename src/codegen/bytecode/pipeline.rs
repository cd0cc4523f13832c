//! Writes a pipeline's steps and its sink as the interpreter's statements.

use super::expr::Writer;
use super::operands::Arg;
use super::program::Bytecode;
use super::sink::Sink;
use super::tile::TileWriter;
use crate::codegen::args::{self, Entry, Instruction, List};
use crate::codegen::sink::SinkCode;
use crate::codegen::source::selecting_filters;
use crate::column::Type;
use crate::functions::intrinsics::{FIRST_ROWS, TAKE_STARVED};
use crate::ir::{Expr, Pipeline, RowVariable, Step};

/// Names the number of a grouping set. The optimizer's own count up from 1.
const REPEAT: RowVariable = RowVariable(usize::MAX);

pub fn translate(pipeline: &Pipeline, sink: SinkCode) -> Bytecode {
    let (mut statements, loops) = (Statements::default(), pipeline.loops());
    let program = &mut statements.writer.program;
    program.args.loops = loops as u32;
    program.add_to_frame(loops * args::LOOP_BYTES as usize);
    program.add_to_frame((loops + 1) * args::CURSOR_BYTES_PER_LOOP as usize);
    let counters = Vec::from_iter(pipeline.counters.iter().map(|counter| {
        let open = pipeline.steps[..counter.steps].iter().filter(|step| step.is_loop()).count();
        Entry { position: program.add_to_frame(size_of::<u64>()), kind: open as u32 }
    }));
    program.args.counters = program.add_list(&counters);
    program.args.zeroed_bytes = program.args.frame_bytes;

    let sink = Sink::of(pipeline, sink, &mut statements.writer);
    let (taken, is_all) = statements.tiled(pipeline, sink.as_ref());
    if is_all {
        return statements.writer.program;
    }
    for index in 0..=pipeline.steps.len() {
        let due = pipeline.counters.iter().zip(&counters).filter(|(it, _)| it.steps == index);
        due.for_each(|(_, counter)| statements.writer.push(args::OP_COUNT, counter.position, 0));
        if let Some(step) = pipeline.steps.get(index).filter(|_| !taken.contains(&index)) {
            statements.step(index, step, pipeline.counters_after(index).map(|at| counters[at]));
        }
    }
    if let Some(sink) = sink {
        statements.code.extend(sink.write(&mut statements.writer));
    }
    statements.end(args::DO_END, 0, 0);
    let Statements { mut writer, mut code, .. } = statements;
    writer.add_imports(&mut code);
    let (position, length) = (writer.program.add_code(&code), code.len() as u32);
    writer.program.args.statements = List { position, length };
    writer.program
}

#[derive(Default)]
struct Statements {
    writer: Writer,
    code: Vec<Instruction>,
    /// The place of each open loop's `DO_NEXT_ROW`.
    loops: Vec<usize>,
}

impl Statements {
    /// Makes a statement of the instructions since the last.
    fn end(&mut self, operation: u32, b: u32, c: u32) {
        self.code.extend(self.writer.take_statement(operation, b, c));
    }

    /// Writes what can run on a tile. Returns the places of those steps, and whether that is all.
    fn tiled(&mut self, pipeline: &Pipeline, sink: Option<&Sink>) -> (Vec<usize>, bool) {
        let mut tile = TileWriter::new(&mut self.writer);
        // Rows are counted one at a time.
        let (mut taken, mut is_tiled) = (Vec::new(), pipeline.counters.is_empty());
        if is_tiled {
            taken = tile.selection(&selecting_filters(pipeline));
        }
        for (index, step) in pipeline.steps.iter().enumerate() {
            // A thread has one flag for a row that lacked room for a string.
            is_tiled &= !step.leading_expr().is_some_and(Expr::makes_text);
            if is_tiled && !taken.contains(&index) {
                is_tiled = tile.step(index, step);
                taken.extend(is_tiled.then_some(index));
            }
        }
        let is_all = is_tiled && sink.is_none_or(|sink| sink.write_tiled(&mut tile));
        tile.finish();
        (taken, is_all)
    }

    fn step(&mut self, index: usize, step: &Step, later_counters: impl Iterator<Item = Entry>) {
        match step {
            Step::Filter(test) => {
                self.writer.expr(test);
                self.writer.push(args::OP_FILTER, 0, 0);
            }
            Step::RetryIfStarved => {
                let unreached = Vec::from_iter(later_counters);
                self.writer.expr(&Expr::call(&TAKE_STARVED, Type::Bool, []));
                self.writer.push(args::OP_SKIP_UNLESS_TRUE, unreached.len() as u32, 0);
                unreached.iter().for_each(|it| self.writer.push(args::OP_COUNT, it.position, 0));
                self.end(args::DO_RETRY_IF, self.loops.len() as u32, 0);
            }
            Step::Effect(call) => self.writer.expr(call),
            Step::Compute(expr) => {
                let operand = self.writer.keep(expr);
                self.writer.computed.insert(index, operand);
            }
            Step::Probe { candidates, accepts, outer, .. } => {
                self.open_loop(candidates, accepts, *outer)
            }
            Step::Expand(numbers) => {
                let all = Expr::call(&FIRST_ROWS, Type::U32, [Expr::count(numbers.len())]);
                self.open_loop(&all, &REPEAT.lambda(Expr::boolean(true)), false);
                let Writer { program, rows, computed, .. } = &mut self.writer;
                let (numbers, cell) = (program.add_constants(numbers), program.new_cell());
                let operands = [numbers, rows.remove(&REPEAT.0).expect("the loop has a row")];
                computed.insert(index, cell);
                self.writer.call("number_in", Type::U64, &operands.map(Arg::Word));
                self.writer.push(args::OP_STORE, cell, 0);
            }
        }
    }

    fn open_loop(&mut self, rows: &Expr, accepts: &Expr, is_outer: bool) {
        let depth = self.loops.len() as u32;
        self.writer.expr(rows);
        self.end(args::DO_OPEN_LOOP, depth, is_outer.into());
        let (accepts, place) = (self.writer.operand(accepts), self.code.len());
        let back = self.loops.last().map_or(0, |outer| (place - outer) as u32);
        self.code.push(Instruction { operation: args::DO_NEXT_ROW, a: back, b: depth, c: accepts });
        self.loops.push(place);
    }
}
