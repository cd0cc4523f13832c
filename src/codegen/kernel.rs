//! A pipeline's code for both tiers, and what holds in either.

use super::bytecode::{self, Bytecode};
use super::sink::SinkCode;
use super::source::{self, Bindings};
use crate::device::Gpu;
use crate::ir::Pipeline;

/// Compile time grows faster than a kernel's size, and at a few times this it would be minutes.
const MAX_COMPILED_INSTRUCTIONS: usize = 1500;

pub struct Kernel {
    pub source: String,
    /// What the source reads. The bytecode reads the same.
    pub bindings: Bindings,
    /// Whether the source queues rows in shared memory.
    pub queues_rows: bool,
    pub bytecode: Bytecode,
    pub loops: usize,
    /// If not, nothing need wait for it.
    pub writes_status: bool,
    pub may_suspend: bool,
    pub makes_text: bool,
    pub places_rows: bool,
    pub counted_operators: Vec<usize>,
    /// If not, no kernel need look for strings to copy out of each chunk.
    pub stores_chunk_strings: bool,
}

impl Kernel {
    pub fn is_compilable(&self) -> bool {
        self.bytecode.instructions <= MAX_COMPILED_INSTRUCTIONS
    }
}

pub fn generate(gpu: &Gpu, pipeline: &Pipeline, sink: SinkCode) -> Kernel {
    let (source, bindings) = source::write(gpu, pipeline, sink);
    let (loops, may_suspend) = (pipeline.loops(), sink.may_suspend() || pipeline.makes_text());
    Kernel {
        source,
        writes_status: loops > 0 || may_suspend || sink.may_overflow() || bindings.can_fail,
        bindings,
        queues_rows: !source::selecting_filters(pipeline).is_empty(),
        bytecode: bytecode::translate(pipeline, sink),
        loops,
        may_suspend,
        makes_text: pipeline.makes_text(),
        places_rows: matches!(sink, SinkCode::PlaceRows),
        counted_operators: pipeline.counters.iter().map(|counter| counter.operator).collect(),
        stores_chunk_strings: pipeline.may_give_chunk_strings(),
    }
}
