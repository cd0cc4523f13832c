//! What a kernel reads besides its source's chunk: declared in its text, and passed at each launch.

use std::sync::Arc;

use super::args::{self, JoinArgs, PipelineArgs};
use crate::column::ResidentColumn;
use crate::column::args::{Resident, Stored};
use crate::ir::{Literal, Scalar, ScratchId, Source, StageId};

/// What CUDA 12 allows. A kernel's own arguments cost no load, so all go there if they fit.
const MOST_ARGUMENT_BYTES: usize = 4096;

#[derive(Default)]
pub struct Bindings {
    source: Option<StageId>,
    pub resident: Vec<Arc<ResidentColumn>>,
    pub stored: Vec<(StageId, usize)>,
    pub joins: Vec<StageId>,
    pub scratch: Vec<ScratchId>,
    pub literals: Vec<Literal>,
    /// Whether any expression was given the status to report a fault to.
    pub can_fail: bool,
}

impl Bindings {
    pub fn new(source: Source) -> Self {
        let source = if let Source::Stage(stage) = source { Some(stage) } else { None };
        // The first literal keeps the struct from being empty.
        Self { source, literals: vec![Literal::Known(Scalar::Null)], ..Self::default() }
    }

    pub fn reads(&self, stage: StageId) -> bool {
        self.source == Some(stage)
            || self.joins.contains(&stage)
            || self.stored.iter().any(|read| read.0 == stage)
    }

    /// The type, the name, the length and the item's size of each array.
    fn arrays(&self) -> [(&str, &str, usize, usize); 5] {
        [
            ("Resident", "resident", self.resident.len(), size_of::<Resident>()),
            ("Stored", "stored", self.stored.len(), size_of::<Stored>()),
            ("JoinArgs", "joins", self.joins.len(), size_of::<JoinArgs>()),
            ("u8*", "scratch", self.scratch.len(), size_of::<u64>()),
            ("Literal", "literals", self.literals.len(), size_of::<args::Literal>()),
        ]
    }

    pub fn fits_arguments(&self) -> bool {
        let bytes: usize = self.arrays().iter().map(|&(.., len, size)| len * size).sum();
        size_of::<PipelineArgs>() + bytes <= MOST_ARGUMENT_BYTES
    }

    /// Of `Args`, the kernel's argument.
    pub fn declaration(&self) -> String {
        let arrays = self.arrays().into_iter().filter(|&(_, _, len, _)| len > 0);
        let fields: String =
            arrays.map(|(ty, name, len, _)| format!(" {ty} {name}[{len}];")).collect();
        let bound = if self.fits_arguments() { "Bound" } else { "const Bound&" };
        format!("struct Bound {{{fields} }};\nstruct Args : PipelineArgs {{ {bound} bound; }};")
    }
}
