//! What a kernel reads besides its source's chunk: declared in its text, and passed at each launch.

use std::sync::Arc;

use bytemuck::cast_slice;

use super::args::{self, JoinArgs, PipelineArgs};
use super::program::{ScratchId, Source, StageId};
use super::relation::Relation;
use super::{Literal, Scalar, literal};
use crate::Result;
use crate::column::ResidentColumn;
use crate::column::args::{Resident, Stored};
use crate::device::{Buffer, Stream};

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

/// The bytes that follow a launch's [`PipelineArgs`].
pub struct Bound {
    pub bytes: Vec<u8>,
    _pointed_to: Option<Buffer>,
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

    fn fits_arguments(&self) -> bool {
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

    /// Also returns the heap of the literal strings.
    pub fn bind<'r>(
        &self,
        stream: &Stream,
        relation: impl Fn(StageId) -> &'r Relation,
        scratch: impl Fn(ScratchId) -> u64,
    ) -> Result<(Bound, Buffer)> {
        let resident: Vec<_> = self.resident.iter().map(|column| column.reader().1).collect();
        let stored: Vec<_> =
            self.stored.iter().map(|&(stage, at)| relation(stage).columns[at]).collect();
        let joins: Vec<_> = self.joins.iter().map(|&stage| relation(stage).join).collect();
        let scratch: Vec<_> = self.scratch.iter().copied().map(scratch).collect();
        let (literals, heap) = literal::upload(stream, &self.literals)?;
        let arrays: [&[u8]; 5] = [
            cast_slice(&resident),
            cast_slice(&stored),
            cast_slice(&joins),
            cast_slice(&scratch),
            cast_slice(&literals),
        ];
        if self.fits_arguments() {
            return Ok((Bound { bytes: arrays.concat(), _pointed_to: None }, heap));
        }
        let buffer = Buffer::from_slice(stream, &arrays.concat())?;
        Ok((
            Bound { bytes: buffer.address().to_ne_bytes().into(), _pointed_to: Some(buffer) },
            heap,
        ))
    }
}
