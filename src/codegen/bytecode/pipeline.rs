//! Writes a pipeline's steps and its sink as the interpreter's statements.

use std::mem;

use super::expr::{HASH_SO_FAR, Writer};
use super::operands::{Arg, is_operand};
use super::program::Bytecode;
use crate::codegen::args::{self, Entry, Instruction, List, StateArgs};
use crate::codegen::sink::{SinkCode, aggregate_args};
use crate::codegen::source::selecting_filters;
use crate::column::Type;
use crate::functions::intrinsics::{FIRST_ROWS, HASH_WITH_NULLS, TAKE_STARVED};
use crate::ir::{Expr, GroupMethod, Op, Pipeline, RowVariable, StateLayout, Step};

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

    let selected = statements.selection(pipeline);
    for index in 0..=pipeline.steps.len() {
        let due = pipeline.counters.iter().zip(&counters).filter(|(it, _)| it.steps == index);
        due.for_each(|(_, counter)| statements.writer.push(args::OP_COUNT, counter.position, 0));
        if let Some(step) = pipeline.steps.get(index).filter(|_| !selected.contains(&index)) {
            statements.step(index, step, pipeline.counters_after(index).map(|at| counters[at]));
        }
    }
    match sink {
        SinkCode::Discard => {}
        SinkCode::AppendRows => statements.store_row(args::DO_APPEND_ROW, &pipeline.columns),
        SinkCode::PlaceRows => statements.store_row(args::DO_PLACE_ROW, &pipeline.columns),
        SinkCode::Aggregate(state, keys) => statements.aggregate(pipeline, state, keys),
    }
    statements.end(args::DO_END, 0, 0);
    let mut program = statements.writer.program;
    program.args.statements = program.add_code(&statements.code);
    program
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
        let instructions = mem::take(&mut self.writer.code);
        self.code.push(Instruction { operation, a: instructions.len() as u32, b, c });
        self.code.extend(instructions);
    }

    /// Returns the operand that holds its value.
    fn keep(&mut self, expr: &Expr) -> u32 {
        if is_operand(expr) {
            return self.writer.operand(expr);
        }
        let cell = self.writer.program.new_cell();
        self.writer.expr(expr);
        self.writer.push(args::OP_STORE, cell, 0);
        cell
    }

    /// Hands a value to the sink, at the place that this operand holds.
    fn give(&mut self, value: &Expr, operation: u32, place: u32, to: Entry) {
        self.writer.expr(value);
        self.writer.code.push(Instruction { operation, a: place, b: to.position, c: to.kind });
    }

    /// Returns the places among the steps of the filters that it took.
    fn selection(&mut self, pipeline: &Pipeline) -> Vec<usize> {
        let mut selected = Vec::new();
        // Rows are counted one at a time.
        for (index, test) in
            selecting_filters(pipeline).into_iter().filter(|_| pipeline.counters.is_empty())
        {
            self.writer.is_row_by_row = false;
            self.writer.expr(test);
            if self.writer.is_row_by_row {
                self.writer.code.clear();
            } else {
                self.end(args::DO_END, 0, 0);
                selected.push(index);
            }
        }
        let position = self.writer.program.add_code(&mem::take(&mut self.code));
        self.writer.program.args.selection = List { position, length: selected.len() as u32 };
        selected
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
                let operand = self.keep(expr);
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

    fn store_row(&mut self, find_row: u32, columns: &[Expr]) {
        let place = self.writer.program.new_cell();
        self.end(find_row, place, 0);
        for (position, column) in (0..).zip(columns) {
            self.give(
                column,
                args::OP_STORE_COLUMN,
                place,
                Entry { position, kind: column.ty as u32 },
            );
        }
    }

    fn aggregate(&mut self, pipeline: &Pipeline, state: &StateLayout, keys: usize) {
        let (inputs, keys) = (aggregate_args(pipeline, keys), &pipeline.columns[..keys]);
        let accumulators = Vec::from_iter(
            state
                .accumulators
                .iter()
                .map(|each| Entry { position: each.offset as u32, kind: each.reduction.number() }),
        );
        let place = self.writer.program.new_cell();
        self.writer.state = (place, accumulators.iter().map(|each| each.position).collect());
        let (method, find, key) = match state.method {
            GroupMethod::Single => (args::GROUPS_NUMBERED, args::DO_ONLY_GROUP, None),
            GroupMethod::Numbered => {
                (args::GROUPS_NUMBERED, args::DO_FIND_GROUP, Some(self.hash(keys)))
            }
            GroupMethod::Direct(_) => {
                (args::GROUPS_DIRECT, args::DO_FIND_SLOT, Some(keys[0].clone()))
            }
            GroupMethod::Hashed { .. } => {
                (args::GROUPS_HASHED, args::DO_FIND_SLOT, Some(keys[0].clone()))
            }
        };
        key.inspect(|key| self.writer.expr(key));
        self.end(find, place, 0);
        for (&accumulator, input) in accumulators.iter().zip(&inputs) {
            self.give(input, args::OP_ACCUMULATE, place, accumulator);
        }
        let program = &mut self.writer.program;
        program.args.state = StateArgs {
            accumulators: program.add_list(&accumulators),
            bytes: state.bytes as u32,
            method,
        };
    }

    /// Puts the keys where a group is looked for by them.
    fn hash(&mut self, keys: &[Expr]) -> Expr {
        let (mut entries, mut kept) = (Vec::new(), Vec::new());
        for (number, key) in (0..HASH_SO_FAR).rev().zip(keys) {
            let position = self.keep(key);
            self.writer.computed.insert(number, position);
            entries.push(Entry { position, kind: key.ty as u32 });
            kept.push(Expr::reference(key.ty, Op::Computed(number), key.properties));
        }
        self.writer.program.args.keys = self.writer.program.add_list(&entries);
        Expr::call(&HASH_WITH_NULLS, Type::U32, kept)
    }
}
