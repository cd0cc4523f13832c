//! The interpreter's program: one block of constants, which has its code too.

use std::fmt;
use std::sync::Arc;

use bytemuck::Pod;

use crate::codegen::args::{self, IN_FRAME, Instruction, List, ProgramArgs};
use crate::column::ResidentColumn;
use crate::ir::{Literal, ScratchId, StageId};

const LITERAL_BYTES: usize = size_of::<args::Literal>();

#[derive(Default)]
pub struct Bytecode {
    pub args: ProgramArgs,
    pub constants: Vec<u8>,
    /// These two are known only once it runs. Each has its position among the constants.
    pub literals: Vec<(usize, Literal)>,
    pub bound: Vec<(usize, Bound)>,
    pub instructions: usize,
    /// Such a program must not run.
    pub is_incomplete: bool,
}

pub enum Bound {
    Resident(Arc<ResidentColumn>),
    Stored(StageId, usize),
    Join(StageId),
    /// Its address, as a literal.
    Scratch(ScratchId),
}

impl Bytecode {
    /// That is a bug, but the pipeline can still be compiled.
    pub(super) fn give_up(&mut self, cause: fmt::Arguments) {
        debug_assert!(false, "{cause}");
        log::warn!("a pipeline cannot be interpreted: {cause}");
        self.is_incomplete = true;
    }

    /// Returns the position of the first.
    pub(super) fn add_constants<T: Pod>(&mut self, items: &[T]) -> u32 {
        let position = self.constants.len().next_multiple_of(size_of::<Instruction>());
        self.constants.resize(position, 0);
        self.constants.extend_from_slice(bytemuck::cast_slice(items));
        position as u32
    }

    pub(super) fn add_list<T: Pod>(&mut self, items: &[T]) -> List {
        List { position: self.add_constants(items), length: items.len() as u32 }
    }

    pub(super) fn add_code(&mut self, code: &[Instruction]) -> u32 {
        self.instructions += code.len();
        self.add_constants(code)
    }

    pub(super) fn add_literals(&mut self, literals: Vec<Literal>) -> u32 {
        let first = self.add_constants(&vec![args::Literal::default(); literals.len()]);
        self.literals.extend((first as usize..).step_by(LITERAL_BYTES).zip(literals));
        first
    }

    /// `T` is what the kernel reads of it.
    pub(super) fn add_bound<T: Pod>(&mut self, bound: Bound) -> u32 {
        let position = self.add_constants(&[T::zeroed()]);
        self.bound.push((position as usize, bound));
        position
    }

    /// Drops the constants from this position on.
    pub(super) fn truncate(&mut self, end: usize) {
        self.constants.truncate(end);
        self.literals.truncate(self.literals.partition_point(|&(at, _)| at < end));
        self.bound.truncate(self.bound.partition_point(|&(at, _)| at < end));
    }

    /// Returns their position in the frame.
    pub(super) fn add_to_frame(&mut self, bytes: usize) -> u32 {
        self.args.frame_bytes += bytes as u32;
        self.args.frame_bytes - bytes as u32
    }

    /// An operand that a thread can store to.
    pub(super) fn new_cell(&mut self) -> u32 {
        IN_FRAME | self.add_to_frame(LITERAL_BYTES)
    }
}
