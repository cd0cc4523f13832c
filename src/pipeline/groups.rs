//! An aggregate's table and states. Its keys are the sink's rows.

use super::args::{GroupArgs, ResetArgs};
use super::program::State;
use crate::Result;
use crate::column::args::Stored;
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
}

impl Groups {
    pub fn new(stream: &Stream, state: &State, keyed: bool) -> Result<Self> {
        Ok(Self {
            stream: stream.clone(),
            table: keyed.then(|| RawTable::new(stream, Layout::numbers(), 0)).transpose()?,
            states: Buffer::new(stream, 0)?,
            state_bytes: state.bytes,
            capacity: 0,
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

    /// Returns the memory of the states, and the columns that read it.
    pub fn finish(self, state: &State) -> (Buffer, Vec<Stored>) {
        let column = |&offset: &usize| Stored {
            values: self.states.address() + offset as u64,
            validity: 0,
            stride: state.bytes as u64,
        };
        let columns = state.columns.iter().map(column).collect();
        (self.states, columns)
    }
}
