//! The states of an aggregate's groups or slots, and the strings that they point to.

use datafusion::error::Result;

use super::local_states::LocalStates;
use crate::codegen::args::{GroupArgs, ResetArgs};
use crate::column::args::MaterializedColumn;
use crate::column::{ANY_ADDRESS, MOVE_TEXT_SOURCE, TextMove, Texts};
use crate::device::{Buffer, Stream};
use crate::ir::StateLayout;
use crate::runtime::run::Relation;
use crate::runtime::tier::Tier;

pub struct GroupStates<'a> {
    stream: Stream,
    state: &'a StateLayout,
    states: Buffer,
    capacity: usize,
    /// What the states' strings point into: a heap of their own, then the chunks read since.
    text_memory: Vec<Buffer>,
}

impl<'a> GroupStates<'a> {
    pub fn text_source(state: &StateLayout) -> Option<String> {
        (!state.texts.is_empty()).then(|| MOVE_TEXT_SOURCE.into())
    }

    pub fn new(stream: &Stream, state: &'a StateLayout) -> Result<Self> {
        let (states, text_memory) = (Buffer::new(stream, 0)?, vec![Buffer::new(stream, 0)?]);
        Ok(Self { stream: stream.clone(), state, states, capacity: 0, text_memory })
    }

    pub fn address(&self) -> u64 {
        self.states.address()
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Grows to `capacity` groups, of which the first `len` are in use.
    ///
    /// # Safety
    /// `tier` is of a kernel for this aggregate.
    pub unsafe fn grow(&mut self, capacity: usize, len: usize, tier: &Tier) -> Result<()> {
        self.states.resize(capacity * self.state.bytes, len * self.state.bytes)?;
        self.capacity = capacity;
        let states = self.states.address() + (len * self.state.bytes) as u64;
        let args = ResetArgs { states, count: (capacity - len) as u64 };
        // SAFETY: the range is the rest of the states, which the kernel lays out as `StateLayout` does.
        Ok(unsafe { tier.reset_states(&self.stream, args) }?)
    }

    /// Returns the arguments and the shared memory for a launch that starts with `len` groups.
    pub fn args(&self, len: usize) -> (GroupArgs, usize) {
        let (local, shared_bytes) =
            LocalStates::new(&self.stream, self.state).numbered(len, self.capacity);
        (GroupArgs { states: self.states.address(), ..local }, shared_bytes)
    }

    /// Keeps a chunk that the first `len` states may point into. Once such chunks outweigh the
    /// states and their heap, it is cheaper to copy the strings out.
    pub fn keep_chunk(&mut self, chunk: Buffer, len: usize) -> Result<()> {
        if self.state.texts.is_empty() {
            return Ok(());
        }
        self.text_memory.push(chunk);
        let chunk_bytes: usize = self.text_memory[1..].iter().map(Buffer::len).sum();
        if chunk_bytes > self.text_memory[0].len() + len * self.state.bytes {
            self.copy_strings(len)?;
        }
        Ok(())
    }

    /// Moves the first `len` states' strings to a new heap, and frees the rest.
    pub fn copy_strings(&mut self, len: usize) -> Result<()> {
        let locate = |offsets: &[usize; 2]| {
            let [addresses, lengths] = offsets.map(|at| self.states.address() + at as u64);
            Texts { addresses, lengths, stride: self.state.bytes }
        };
        let texts: Vec<_> = self.state.texts.iter().map(locate).collect();
        // SAFETY: that many states are in use, and what they point into has been kept.
        let strings = unsafe { TextMove::new(&self.stream, texts, len, ANY_ADDRESS) }?;
        self.text_memory = vec![strings.run()?];
        Ok(())
    }

    pub fn text_bytes(&self) -> usize {
        self.text_memory.iter().map(Buffer::len).sum()
    }

    /// Adds its columns to a relation with a row for each state.
    pub fn finish(self, mut relation: Relation) -> Relation {
        relation.columns.extend(self.state.columns.iter().map(|&offset| MaterializedColumn {
            values: self.states.address() + offset as u64,
            validity: 0,
            stride: self.state.bytes as u64,
        }));
        relation.heaps.extend(self.text_memory);
        relation.buffers.push(self.states);
        relation
    }
}
