//! Adds stages, scratch memory and variables to a program.

use super::flow::Flow;
use crate::column::Type;
use crate::ir::{
    Expr, Op, Program, Scratch, Sink, Stage, StageId, ValueProperties, Variable, bitmap_bytes,
};

impl Program {
    pub fn new(room: usize) -> Self {
        Self { room, ..Self::default() }
    }

    /// Takes this many bytes of the room, if it has them.
    pub fn claim(&mut self, bytes: usize) -> bool {
        let Some(left) = self.room.checked_sub(bytes) else { return false };
        (self.room, self.claimed) = (left, self.claimed + bytes);
        true
    }

    /// Ends the program by sending `flow` to the host.
    pub fn output(mut self, mut flow: Flow) -> Self {
        let keeps_its_order = matches!(&flow.pipelines[..], [only] if only.is_row_for_row());
        let order_columns = if keeps_its_order { 0 } else { flow.expose_order() };
        self.store(flow, Sink::Output { order_columns });
        self.with_dictionary_filters()
    }

    /// Adds a stage that runs `flow` for its effects.
    pub fn run_for_effects(&mut self, flow: Flow) {
        self.store(flow.project(&[]), Sink::Discard { is_optional: false });
    }

    /// Adds a stage that stores all the columns of `flow`.
    pub fn store(&mut self, flow: Flow, sink: Sink) -> StageId {
        let columns = flow.columns().iter().map(|column| (column.ty, column.properties)).collect();
        self.add_stage(Stage { pipelines: flow.pipelines, columns, sink })
    }

    pub fn add_stage(&mut self, mut stage: Stage) -> StageId {
        for pipeline in &mut stage.pipelines {
            pipeline.needs.extend(self.open_joins.iter().flatten());
        }
        self.stages.push(stage);
        self.stages.len() - 1
    }

    /// Reads of a stage's stored columns, at the source's row.
    pub fn read(&self, stage: StageId) -> Vec<Expr> {
        let read = |(column, &(ty, ValueProperties { range, nullable, .. }))| {
            let stored = Op::Stored { stage, column, nullable };
            Expr::new(ty, stored, [Variable::SOURCE.row()]).within(range)
        };
        self.stages[stage].columns.iter().enumerate().map(read).collect()
    }

    /// Without a `fill`, its contents are undefined.
    pub fn new_scratch(&mut self, bytes: usize, fill: Option<u8>) -> Expr {
        self.scratch.push(Scratch { bytes, fill });
        Expr::leaf(Type::U64, Op::Scratch(self.scratch.len() - 1))
    }

    pub fn new_bitmap(&mut self, bits: usize) -> Expr {
        self.new_scratch(bitmap_bytes(bits), Some(0))
    }

    pub fn new_variable(&mut self) -> Variable {
        self.variables += 1;
        Variable(self.variables)
    }
}
