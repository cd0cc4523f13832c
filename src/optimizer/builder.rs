//! Adds stages, scratch memory and variables to a program.

use crate::column::Type;
use crate::ir::{
    Expr, Op, Program, Scratch, Stage, StageId, ValueProperties, Variable, bitmap_bytes,
};

pub struct ProgramBuilder {
    pub program: Program,
    /// The bytes that perfect hash tables may take.
    memory: usize,
    variables: usize,
    /// For each join whose probe side is being lowered, the stage that this side `needs`, if any.
    pub open_joins: Vec<Option<StageId>>,
}

impl ProgramBuilder {
    pub fn new(memory: usize) -> Self {
        Self { program: Program::default(), memory, variables: 0, open_joins: Vec::new() }
    }

    /// Whether a perfect hash table of this size still fits.
    pub fn can_reserve(&self, bytes: usize) -> bool {
        bytes <= self.memory - self.program.claimed
    }

    pub fn reserve(&mut self, bytes: usize) {
        self.program.claimed += bytes;
    }

    pub fn add_stage(&mut self, mut stage: Stage) -> StageId {
        for pipeline in &mut stage.pipelines {
            pipeline.needs.extend(self.open_joins.iter().flatten());
        }
        self.program.stages.push(stage);
        self.program.stages.len() - 1
    }

    /// Reads of a stage's stored columns, at the source's row.
    pub fn read(&self, stage: StageId) -> Vec<Expr> {
        let read = |(column, &(ty, ValueProperties { range, nullable, .. }))| {
            let stored = Op::Stored { stage, column, nullable };
            Expr::new(ty, stored, [Variable::SOURCE.row()]).within(range)
        };
        self.program.stages[stage].columns.iter().enumerate().map(read).collect()
    }

    /// Without a `fill`, its contents are undefined.
    pub fn new_scratch(&mut self, bytes: usize, fill: Option<u8>) -> Expr {
        self.program.scratch.push(Scratch { bytes, fill });
        Expr::leaf(Type::U64, Op::Scratch(self.program.scratch.len() - 1))
    }

    pub fn new_bitmap(&mut self, bits: usize) -> Expr {
        self.new_scratch(bitmap_bytes(bits), Some(0))
    }

    pub fn new_variable(&mut self) -> Variable {
        self.variables += 1;
        Variable(self.variables)
    }
}
