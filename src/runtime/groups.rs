//! The table and the states of groups that are numbered as they come. Their keys are the sink's rows.

use super::local_states::LocalStates;
use crate::Result;
use crate::codegen::args::{GroupArgs, ResetArgs};
use crate::column::{ANY_ADDRESS, TextMove, Texts};
use crate::device::{Buffer, Module, Stream};
use crate::ir::State;
use crate::table::{Layout, RawTable};

pub struct Groups {
    stream: Stream,
    /// From a key's hash to its group. `None` without keys.
    table: Option<RawTable>,
    states: Buffer,
    state_bytes: usize,
    capacity: usize,
    /// What the states' strings point into: a heap of their own, then the chunks read since.
    text_memory: Vec<Buffer>,
}

impl Groups {
    pub fn new(stream: &Stream, state: &State, keyed: bool) -> Result<Self> {
        Ok(Self {
            stream: stream.clone(),
            table: keyed.then(|| RawTable::new(stream, Layout::numbers(), 0)).transpose()?,
            states: Buffer::new(stream, 0)?,
            state_bytes: state.bytes,
            capacity: 0,
            text_memory: vec![Buffer::new(stream, 0)?],
        })
    }

    /// Grows to `capacity` groups, of which the first `len` are in use.
    ///
    /// # Safety
    /// `kernels` were generated for this aggregate.
    pub unsafe fn reserve(&mut self, capacity: usize, len: usize, kernels: &Module) -> Result<()> {
        if capacity <= self.capacity {
            return Ok(());
        }
        if let Some(table) = &mut self.table {
            table.reserve(capacity)?;
        }
        let kept = len.min(self.capacity);
        self.states.resize(capacity * self.state_bytes, kept * self.state_bytes)?;
        self.capacity = capacity;
        let states = self.states.address() + (kept * self.state_bytes) as u64;
        let args = ResetArgs { states, count: (capacity - kept) as u64 };
        // SAFETY: the range is the rest of the states, which the kernels lay out as `State` does.
        unsafe { kernels.launch(&self.stream, "reset_states", capacity - kept, &args) }
    }

    /// Returns the arguments and the shared memory for a launch that starts with `len` groups.
    pub fn args(&self, state: &State, len: usize) -> (GroupArgs, usize) {
        let (local, shared_bytes) =
            LocalStates::new(&self.stream, state).numbered(len, self.capacity);
        let table = self.table.as_ref().map(RawTable::uncapped).unwrap_or_default();
        (GroupArgs { table, states: self.states.address(), ..local }, shared_bytes)
    }

    /// Keeps a chunk that the first `len` states may point into. Once such chunks outweigh the
    /// states and their heap, it is cheaper to copy the strings out.
    pub fn keep_chunk(&mut self, chunk: Buffer, state: &State, len: usize) -> Result<()> {
        if state.texts.is_empty() {
            return Ok(());
        }
        self.text_memory.push(chunk);
        let chunk_bytes: usize = self.text_memory[1..].iter().map(Buffer::len).sum();
        if chunk_bytes > self.text_memory[0].len() + len * state.bytes {
            self.copy_strings(state, len)?;
        }
        Ok(())
    }

    /// Moves the first `len` states' strings to a new heap, and frees the rest.
    pub fn copy_strings(&mut self, state: &State, len: usize) -> Result<()> {
        let locate = |offsets: &[usize; 2]| {
            let [addresses, lengths] = offsets.map(|at| self.states.address() + at as u64);
            Texts { addresses, lengths, stride: state.bytes }
        };
        let texts: Vec<_> = state.texts.iter().map(locate).collect();
        // SAFETY: that many states are in use, and what they point into has been kept.
        let strings = unsafe { TextMove::new(&self.stream, texts, len, ANY_ADDRESS) }?;
        self.text_memory = vec![strings.run()?];
        Ok(())
    }

    pub fn text_bytes(&self) -> usize {
        self.text_memory.iter().map(Buffer::len).sum()
    }

    /// Returns the memory of the states, and of their strings.
    pub fn finish(self) -> (Buffer, Vec<Buffer>) {
        (self.states, self.text_memory)
    }
}
