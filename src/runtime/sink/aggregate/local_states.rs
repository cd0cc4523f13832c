//! Divides a block's shared memory among the groups that are pre-aggregated there.

use crate::codegen::args::GroupArgs;
use crate::device::Stream;
use crate::ir::{GroupMethod, StateLayout};

/// One for each lane of a warp, so that no two lanes contend.
const MAX_REPLICAS: usize = 32;
const KEY_BYTES: usize = size_of::<u64>();
/// Nearly every key finds an entry in so many, while the entries outnumber the keys.
const MAX_PROBES: usize = 8;
/// With more groups than entries, only hot keys gain. They come early, while there is room.
const CROWDED_PROBES: usize = 2;
/// A warp waits for its longest probe, so entries come before replicas up to this many for a key.
const ENTRIES_PER_GROUP: usize = 8;

/// Each method returns its part of the arguments, and the bytes of shared memory that it takes.
pub struct LocalStates {
    budget: usize,
    entry_bytes: usize,
}

impl LocalStates {
    pub fn new(stream: &Stream, state: &StateLayout) -> Self {
        let entry_bytes = state.accumulators.iter().map(|each| each.reduction.bytes()).sum();
        let budget = match state.method {
            GroupMethod::Single => MAX_REPLICAS * entry_bytes,
            _ => usize::MAX,
        };
        Self { budget: budget.min(stream.gpu().properties().shared_bytes), entry_bytes }
    }

    /// For the first groups, of which `len` exist so far. The fewer, the more replicas each gets.
    pub fn numbered(&self, len: usize, capacity: usize) -> (GroupArgs, usize) {
        let replicas = self.replicas(len, 0);
        let groups = self.budget.checked_div(replicas * self.entry_bytes).unwrap_or(0);
        self.args(groups.min(capacity), replicas, 0)
    }

    /// For all these slots, if they fit.
    pub fn all(&self, slots: usize) -> Option<(GroupArgs, usize)> {
        (slots * self.entry_bytes <= self.budget)
            .then(|| self.args(slots, self.replicas(slots, 0), 0))
    }

    /// For the keys that a block meets first.
    pub fn keyed(&self, expected_groups: usize) -> (GroupArgs, usize) {
        let replicas = self.replicas(ENTRIES_PER_GROUP.saturating_mul(expected_groups), KEY_BYTES);
        let entries = self.budget / (replicas * self.entry_bytes + KEY_BYTES);
        match expected_groups < entries {
            true => self.args(entries, replicas, MAX_PROBES),
            false => self.args(entries / 2, replicas, CROWDED_PROBES),
        }
    }

    fn replicas(&self, groups: usize, key_bytes: usize) -> usize {
        let room = (self.budget / groups.max(1)).saturating_sub(key_bytes);
        1 << (room / self.entry_bytes.max(1)).clamp(1, MAX_REPLICAS).ilog2()
    }

    fn args(&self, groups: usize, replicas: usize, probes: usize) -> (GroupArgs, usize) {
        let keys_at = (groups * replicas * self.entry_bytes).next_multiple_of(KEY_BYTES);
        let args = GroupArgs {
            local_groups: groups as u64,
            replicas: replicas as u64,
            local_probes: probes as u64,
            local_keys_at: keys_at as u64,
            ..GroupArgs::default()
        };
        (args, keys_at + if probes > 0 { groups * KEY_BYTES } else { 0 })
    }
}
