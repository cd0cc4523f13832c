//! The one table under the typed fronts, joins and aggregates. This file has its memory and growth.

mod access;
mod combine;
mod insert;
mod layout;
mod multimap;
mod pairs;
mod partition;
mod prefix_sum;
mod rebuild;
mod sketch;

pub use layout::Layout;
pub use multimap::RawMultimap;
pub use pairs::PairList;
pub use prefix_sum::Offsets;
#[cfg(test)]
pub use rebuild::REGION_BUILDS;
pub use sketch::distinct_from_ranks;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Growth;
use super::args::{Changes, EMPTY_BYTE, Extent, RehashArgs, TableMemory};
use super::memory::{free_bytes, grow};
use crate::device::{Buffer, Module, Stream};
use crate::{Error, Result};

pub struct RawTable {
    stream: Stream,
    layout: Layout,
    memory: Buffer,
    buckets: usize,
    len: usize,
    /// No fewer than the tombstones, which take up room until `reserve` drops them.
    erased: usize,
    /// Set once a kernel has been given slot indices, which last until `reserve` or `clear`.
    pinned: bool,
}

fn table_memory(slots: &Buffer, buckets: usize, probe_cap: usize) -> TableMemory {
    let extent = Extent { buckets: buckets as u64, reciprocal: u64::MAX / buckets as u64 };
    TableMemory {
        slots: slots.address(),
        extent,
        probe_cap: probe_cap.min(buckets) as u64,
        seed: 0,
    }
}

/// Another for each table. A test's own tables get the same ones in every run.
fn next_seed() -> u64 {
    #[cfg(not(test))]
    static TABLES: AtomicU64 = AtomicU64::new(1);
    #[cfg(not(test))]
    let number = TABLES.fetch_add(1, Relaxed);
    #[cfg(test)]
    thread_local!(static TABLES: AtomicU64 = const { AtomicU64::new(1) });
    #[cfg(test)]
    let number = TABLES.with(|tables| tables.fetch_add(1, Relaxed));
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl RawTable {
    pub fn new(stream: &Stream, mut layout: Layout, keys: usize) -> Result<Self> {
        layout.seed = next_seed();
        let mut table = Self::uncleared(stream, layout, layout.buckets_for(keys)?)?;
        table.clear()?;
        Ok(table)
    }

    /// Its slots must be written before they are read.
    fn uncleared(stream: &Stream, layout: Layout, buckets: usize) -> Result<Self> {
        let memory = Buffer::new(stream, buckets * layout.bucket_bytes + layout.slot_bytes())?;
        Ok(Self {
            stream: stream.clone(),
            layout,
            memory,
            buckets,
            len: 0,
            erased: 0,
            pinned: false,
        })
    }

    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The keys that the table has been told of.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn buckets(&self) -> usize {
        self.buckets
    }

    pub fn bytes(&self) -> usize {
        self.memory.len()
    }

    /// With the spare.
    pub fn slot_count(&self) -> usize {
        self.buckets * self.layout.bucket_slots() + 1
    }

    pub fn capacity(&self) -> usize {
        self.layout.capacity(self.buckets)
    }

    /// How many more keys fit as the table is.
    pub fn room(&self) -> usize {
        self.capacity().saturating_sub(self.len + self.erased)
    }

    /// For kernels that look up, or that insert within [`Self::room`].
    pub fn uncapped(&self) -> TableMemory {
        TableMemory { probe_cap: self.buckets as u64, ..self.capped() }
    }

    pub fn capped(&self) -> TableMemory {
        let memory = table_memory(&self.memory, self.buckets, self.layout.probe_cap);
        TableMemory { seed: self.layout.seed, ..memory }
    }

    pub fn access_kernels(&self) -> Result<Module> {
        Module::load(self.stream.gpu(), &self.layout.access_source())
    }

    pub fn clear(&mut self) -> Result<()> {
        self.memory.fill(EMPTY_BYTE)?;
        (self.len, self.erased, self.pinned) = (0, 0, false);
        Ok(())
    }

    pub fn unpin(&mut self) {
        self.pinned = false;
    }

    /// Takes note of what a kernel did.
    pub fn record(&mut self, changes: Changes) {
        self.len = self.len + changes.filled as usize - changes.erased as usize;
        self.erased += changes.erased as usize;
        self.pinned |= changes.indices_given != 0;
        if changes.long_probes > 0 {
            self.relieve_long_probes();
        }
    }

    /// Growth shortens probes only in a crowded table: it never separates equal hashes.
    fn relieve_long_probes(&mut self) {
        let crowded = 2 * self.len >= self.slot_count();
        let may_grow = self.check_may_grow().is_ok();
        if !(crowded && may_grow && self.reserve(self.len.max(self.capacity() + 1)).is_ok()) {
            self.layout.probe_cap = self.layout.probe_cap.saturating_mul(2);
        }
    }

    /// Makes room for `keys` keys in all. On failure the table is as it was.
    pub fn reserve(&mut self, keys: usize) -> Result<()> {
        if keys.saturating_add(self.erased) <= self.capacity() {
            return Ok(());
        }
        let least = self.layout.buckets_for(keys)?.max(self.buckets);
        // Dropping tombstones alone must free enough to be worth a pass over the table.
        let wanted = if keys <= self.capacity() / 8 * 7 { least } else { self.grown(least) };
        let free = free_bytes(&self.stream).saturating_sub(self.layout.slot_bytes());
        let wanted = wanted.min(free / self.layout.bucket_bytes);
        match grow(least, wanted, |buckets| self.move_to(self.layout.round_down(buckets))) {
            Err(Error::OutOfMemory { .. }) if least == self.buckets => self.drop_tombstones(),
            moved => moved,
        }
    }

    /// As [`Self::reserve`], for `new` more keys, if the table may do that by itself.
    pub fn make_room(&mut self, new: usize) -> Result<()> {
        if new <= self.room() {
            return Ok(());
        }
        if self.pinned || self.len + new > self.capacity() {
            self.check_may_grow()?;
        }
        self.reserve(self.len + new)
    }

    fn check_may_grow(&self) -> Result<()> {
        let reason = match self.layout.growth {
            _ if self.pinned => "its slot indices are in use, so only `reserve` can make room",
            Growth::Fixed => "its growth is fixed, so only `reserve` can make room",
            Growth::Factor(_) => return Ok(()),
        };
        Err(Error::TableFull { capacity: self.capacity(), reason, progress: None })
    }

    /// The number of buckets to grow to, when `least` would do.
    fn grown(&self, least: usize) -> usize {
        let Growth::Factor(factor) = self.layout.growth else {
            return least;
        };
        self.layout.round_up((self.buckets as f64 * factor) as usize).unwrap_or(least).max(least)
    }

    fn move_to(&mut self, buckets: usize) -> Result<()> {
        let mut moved = Self::uncleared(&self.stream, self.layout, buckets)?;
        moved.clear()?;
        let args = RehashArgs { from: self.uncapped(), to: moved.uncapped() };
        // SAFETY: both tables have this layout, and the new one has no fewer slots.
        unsafe { self.access_kernels()?.launch(&self.stream, "rehash", self.slot_count(), &args) }?;
        *self = Self { len: self.len, ..moved };
        Ok(())
    }

    /// It needs no memory, but unlike moving it gets slow as the load nears 1.
    fn drop_tombstones(&mut self) -> Result<()> {
        let kernels = Module::load(self.stream.gpu(), &self.layout.source(&["tombstones"]))?;
        for kernel in ["pull_back", "vacate"] {
            // SAFETY: the table has this layout.
            unsafe { kernels.launch(&self.stream, kernel, self.buckets, &self.uncapped()) }?;
        }
        self.erased = 0;
        Ok(())
    }
}
