//! An aggregate's table and states. Its keys are the sink's rows.

use super::args::{GroupArgs, ResetArgs};
use super::program::State;
use crate::Result;
use crate::column::args::Stored;
use crate::column::{ANY_ADDRESS, Texts, move_text};
use crate::device::{Buffer, Module, Stream};
use crate::table::{Layout, RawTable};

/// One for each lane of a warp, so that no two lanes contend.
const MOST_REPLICAS: usize = 32;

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
    /// The fewer the groups, the more replicas each gets.
    pub fn args(&self, len: usize) -> (GroupArgs, usize) {
        let shared_bytes = self.stream.gpu().shape().shared_bytes;
        let entries = shared_bytes.checked_div(self.state_bytes).unwrap_or(0);
        let replicas = 1 << (entries / len.max(1)).clamp(1, MOST_REPLICAS).ilog2();
        let local_groups = (entries / replicas).min(self.capacity);
        let args = GroupArgs {
            table: self.table.as_ref().map(RawTable::uncapped).unwrap_or_default(),
            states: self.states.address(),
            local_groups: local_groups as u64,
            replicas: replicas as u64,
        };
        (args, local_groups * replicas * self.state_bytes)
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
            let locate = |offsets: &[usize; 2]| {
                let [addresses, lengths] = offsets.map(|at| self.states.address() + at as u64);
                Texts { addresses, lengths, stride: state.bytes }
            };
            let texts: Vec<_> = state.texts.iter().map(locate).collect();
            // SAFETY: that many states are in use, and what they point into has been kept.
            self.text_memory = vec![unsafe { move_text(&self.stream, &texts, len, ANY_ADDRESS) }?];
        }
        Ok(())
    }

    /// Returns the memory of the states and of their strings, and the columns that read them.
    pub fn finish(self, state: &State) -> (Buffer, Vec<Buffer>, Vec<Stored>) {
        let column = |&offset: &usize| Stored {
            values: self.states.address() + offset as u64,
            validity: 0,
            stride: state.bytes as u64,
        };
        let columns = state.columns.iter().map(column).collect();
        (self.states, self.text_memory, columns)
    }
}
