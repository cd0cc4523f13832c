//! Inserts many keys by building the table anew, from its old entries and the new rows. That takes
//! only sequential passes over memory, where inserting one by one is bound by random swaps.

use std::mem::offset_of;

use super::insert::Origin;
use super::partition::Partitioner;
use super::sketch::{SKETCH_ERROR, estimate_distinct};
use super::{PairList, RawTable};
use crate::device::Buffer;
use crate::table::args::{Changes, Pairs};
use crate::{Error, Result};

#[cfg(test)]
thread_local! {
    pub static REGION_BUILDS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

impl RawTable {
    /// On failure the table has the entries that it had.
    ///
    /// # Safety
    /// Here and below, as for [`Self::insert`].
    pub(super) unsafe fn rebuild_with(&mut self, pairs: Pairs) -> Result<()> {
        let entries = self.entries()?;
        let sources = [entries.first(self.len), pairs];
        let rows = self.len + pairs.len();
        // A caller who has made room for every row expects them to be distinct.
        let (mut buckets, mut seem_distinct) = (self.buckets, true);
        if rows > self.capacity() {
            // SAFETY: the caller's promise, and the entries are this table's.
            let estimate = unsafe { estimate_distinct(&self.stream, &self.layout, &sources) }?;
            let least = (estimate * (1.0 - SKETCH_ERROR)) as usize;
            let most = (estimate * (1.0 + SKETCH_ERROR)) as usize;
            seem_distinct = most >= rows;
            if least > self.capacity() {
                self.check_may_grow()?;
                buckets = self.grown(self.layout.buckets_for(most.min(rows))?);
            }
        }

        // SAFETY: as above.
        unsafe {
            if self.len == 0 && buckets == self.buckets {
                let built = self.build_from(sources, seem_distinct);
                return built.or_else(|error| self.clear().and(Err(error)));
            }
            let mut fresh = Self::uncleared(&self.stream, self.layout, buckets)?;
            fresh.build_from(sources, seem_distinct)?;
            *self = fresh;
        }
        Ok(())
    }

    /// # Safety
    /// See above.
    unsafe fn build_from(&mut self, sources: [Pairs; 2], seem_distinct: bool) -> Result<()> {
        let [earlier, later] = sources;
        // SAFETY: the caller's promise.
        unsafe {
            if !self.layout.follows_order() {
                return self.overwrite_with(sources);
            }
            // Among distinct keys order does not matter, which saves fetching values at random.
            if seem_distinct && later.validity == 0 {
                self.overwrite_with(sources)?;
                if self.len == earlier.len() + later.len() {
                    return Ok(());
                }
            }
            self.overwrite_with([earlier.numbered_from(0), later.numbered_from(earlier.count)])?;
            self.fetch_values(&self.memory, earlier, later)
        }
    }

    /// # Safety
    /// See above.
    unsafe fn overwrite_with(&mut self, sources: [Pairs; 2]) -> Result<()> {
        #[cfg(test)]
        REGION_BUILDS.set(REGION_BUILDS.get() + 1);
        let rows = sources.iter().map(Pairs::len).sum();
        let changes = Buffer::zeroed::<Changes>(&self.stream)?;
        let set_aside = PairList::new(&self.stream, &self.layout, rows)?;
        let overflow =
            set_aside.overflow(changes.address() + offset_of!(Changes, overflowed) as u64);
        // SAFETY: the caller vouches for the rows, and each is set aside at most once.
        unsafe { Partitioner::new(self, rows, overflow)?.build(&sources, &changes) }?;

        let changes: Changes = changes.read_one()?;
        (self.len, self.erased) = (changes.filled as usize, 0);
        if self.len > self.capacity() {
            self.check_may_grow()?;
            self.reserve(self.len)?;
        }
        // SAFETY: the kernels wrote that many pairs.
        unsafe { self.insert_from(Origin::Rebuild, set_aside.first(changes.overflowed as usize)) }
            .map_err(Error::without_progress)
    }
}
