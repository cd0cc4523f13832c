//! How much memory a sink takes for a launch, and when it may take no more.

use super::OpenSink;
use super::States;
use crate::Result;
use crate::device::{Buffer, Grid, Stream};
use crate::ir::{Addressing, INDEX_BYTES, Sink};

/// A block that must set up and flush local states should have this many rows for each thread.
const ROWS_PER_THREAD: usize = 16;
/// A long launch has this many times the blocks that run at once, so that they end together.
const MOST_WAVES: usize = 3;

/// A slice of rows takes no more than this share of a block, and nor do the groups of a part.
const SLICES_PER_BLOCK: usize = 4;
/// A stage this many times smaller than a block is not worth spilling.
const SMALL_STAGES_PER_BLOCK: usize = 16;
/// A group's place in the table of hashes.
const NUMBER_BYTES: usize = 16;

#[derive(Clone, Copy)]
pub struct SinkLimits {
    /// What its rows or groups may take even if no memory is spare.
    pub allowance: usize,
    pub most_rows: usize,
    /// How many times the stage has overflowed its slots.
    pub overflows: u32,
    /// How many times its rows have been cut into parts by their hash.
    pub level: u32,
}

impl SinkLimits {
    pub const UNLIMITED: Self =
        Self { allowance: usize::MAX, most_rows: usize::MAX, overflows: 0, level: 0 };

    pub fn for_stage(stream: &Stream) -> Self {
        let allowance = stream.batch_bytes() / SMALL_STAGES_PER_BLOCK;
        Self { allowance, ..Self::UNLIMITED }
    }

    /// For the groups of one part.
    pub fn for_part(stream: &Stream, rows: usize, level: u32) -> Self {
        let allowance = stream.batch_bytes() / SLICES_PER_BLOCK;
        Self { allowance, most_rows: rows, overflows: 0, level }
    }
}

impl OpenSink<'_> {
    /// The most rows or groups that it makes room for at once.
    pub fn slice_rows(&self) -> usize {
        let rows = self.stream.batch_bytes() / SLICES_PER_BLOCK / self.row_bytes();
        rows.clamp(1, self.stream.gpu().properties().slice_rows)
    }

    /// The rows of each launch, for a sink that cannot fill.
    pub fn launch_rows(&self) -> Option<usize> {
        match &self.states {
            Some((_, States::Slots(slots))) => Some(slots.launch_rows()),
            _ => (!self.stage.can_fill()).then_some(usize::MAX),
        }
    }

    pub fn grid(&self, rows: usize) -> Grid {
        let properties = self.stream.gpu().properties();
        let (block_threads, busy_rows) = match self.stage.addressing() {
            None | Some(Addressing::Single) => (properties.block_threads, rows),
            Some(Addressing::Numbered) if !self.is_frozen => {
                (properties.aggregate_threads, rows.min(self.slice_rows()))
            }
            Some(_) => (properties.aggregate_threads, rows),
        };
        let wave = properties.max_blocks * properties.block_threads / block_threads;
        let waves = (rows.div_ceil(block_threads) / ROWS_PER_THREAD / wave).clamp(1, MOST_WAVES);
        let blocks = busy_rows.div_ceil(block_threads).min(waves * wave);
        Grid { blocks, block_threads, shared_bytes: 0 }
    }

    /// Whether the device has no room for it to go on with a launch over `count` rows.
    pub fn is_outgrown(&self, count: usize) -> bool {
        let (len, heaps, allowance) = (self.rows.len(), self.heap_bytes(), self.terms.allowance);
        let index = if let Sink::Build = self.stage.sink { len * INDEX_BYTES } else { 0 };
        // The first pipelines may be seeds, which cannot be spilled.
        if len * self.row_bytes() + index + heaps <= allowance || len < self.stage.pipelines.len() {
            return false;
        }
        let (spare, beyond) = (self.stream.gpu().budget().unreserved(), self.beyond_limit(count));
        let growth = self.growth_bytes(count.min(self.slice_rows()) + beyond);
        match self.stage.sink {
            Sink::Build => growth.saturating_add(index) >= spare,
            _ if self.is_numbered() => {
                let is_full = len + beyond >= self.rows.capacity();
                // The states' strings are copied now and then, even once they are frozen.
                let has_no_text_room = heaps > allowance && 2 * self.state_text_bytes() >= spare;
                is_full && growth >= spare || has_no_text_room
            }
            _ => false,
        }
    }

    /// Returns the limit at which a launch over `count` rows must start no more rows or groups.
    pub(super) fn make_room(&mut self, count: usize, places_rows: bool) -> Result<usize> {
        if self.is_frozen || !self.stage.can_fill() {
            return Ok(0);
        }
        let (len, beyond) = (self.rows.len(), self.beyond_limit(count));
        let room = if places_rows { count } else { count.min(self.slice_rows()) };
        let least = if self.is_numbered() { 1 } else { room };
        match self.growth_bytes(room + beyond) {
            0 => {}
            growth if growth < self.stream.gpu().budget().unreserved() => {
                self.rows.reserve(room + beyond)?
            }
            _ if len + least + beyond > self.rows.capacity() => {
                self.rows.set_capacity(len + room + beyond)?;
            }
            _ => {}
        }
        Ok(self.rows.capacity() - beyond)
    }

    /// After its rows have gone to the host. One that filled up grows, to make launches fewer.
    pub fn clear_for_more(&mut self) -> Result<()> {
        let was_full = self.rows.len() == self.rows.capacity();
        self.rows.clear();
        let chunk = self.stream.gpu().properties().chunk_rows.min(self.slice_rows());
        self.rows.reserve(if was_full { chunk } else { 0 })
    }

    pub(super) fn give_up_slack(&mut self) -> Result<()> {
        let slack = (self.rows.capacity() - self.rows.len()) * self.rows.row_bytes();
        match slack > self.stream.gpu().budget().unreserved() {
            true => self.rows.set_capacity(self.rows.len()),
            false => Ok(()),
        }
    }

    fn is_numbered(&self) -> bool {
        self.stage.addressing() == Some(Addressing::Numbered)
    }

    /// Every thread may find the limit not reached, and then start a group.
    fn beyond_limit(&self, count: usize) -> usize {
        let grid = self.grid(count);
        if self.is_numbered() { count.min(grid.blocks * grid.block_threads) } else { 0 }
    }

    /// Never 0, since even rows with no columns are counted against a capacity.
    fn row_bytes(&self) -> usize {
        let state = self.states.as_ref().map_or(0, |(state, _)| state.bytes + NUMBER_BYTES);
        (self.rows.row_bytes() + state).max(1)
    }

    fn heap_bytes(&self) -> usize {
        self.state_text_bytes() + self.heaps.iter().map(Buffer::len).sum::<usize>()
    }

    fn state_text_bytes(&self) -> usize {
        match &self.states {
            Some((_, States::Groups(groups))) => groups.text_bytes(),
            _ => 0,
        }
    }

    /// What it would allocate to have room for `more` rows.
    fn growth_bytes(&self, more: usize) -> usize {
        match self.rows.capacity_for(more) {
            Some(capacity) if capacity == self.rows.capacity() => 0,
            Some(capacity) => capacity * self.row_bytes(),
            None => usize::MAX,
        }
    }
}
