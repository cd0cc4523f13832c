//! Dense numbers for keys of any size. The kernels are in `bulk/wide.cuh`.

use std::fmt;

use std::ops::Range;

use arrow::array::UInt32Array;
use arrow::buffer::NullBuffer;
use bytemuck::Pod;

use super::args::{Changes, WideKeyArgs};
use super::data::{Reader, Writer};
use super::raw::{Layout, Offsets, RawTable};
use super::store::Store;
use super::{Input, NO_ROW, Output};
use crate::device::{Buffer, Stream};
use crate::{Error, Gpu, Result};

/// Gives each distinct key an index: 0, 1, 2 and so on, in the order that they first come.
///
/// A key is any plain type of up to 1,024 bytes, and is compared byte for byte. So for floats,
/// `0.0` and `-0.0` are two keys. It grows by itself, up to 2^32 - 1 keys, and indices last.
///
/// ```no_run
/// use datafusion_cuda::{Gpu, KeyIndex};
///
/// let mut voxels = KeyIndex::<[i32; 4]>::with_capacity(&Gpu::open(0)?, 1000)?;
/// let indices = voxels.insert(&[[0, 5, 5, 5], [0, 1, 2, 3], [0, 5, 5, 5]])?;
/// assert_eq!(indices.values(), &[0, 1, 0]);
/// # Ok::<(), datafusion_cuda::Error>(())
/// ```
pub struct KeyIndex<K> {
    table: RawTable,
    store: Store<K>,
}

impl<K: Pod> KeyIndex<K> {
    /// An empty index with room for `keys` distinct keys.
    pub fn with_capacity(gpu: &Gpu, keys: usize) -> Result<Self> {
        let stream = Stream::new(gpu)?;
        let mut store = Store::new(&stream)?;
        let table = RawTable::new(&stream, Layout::numbers(), keys)?;
        store.reserve(keys, 0)?;
        Ok(Self { table, store })
    }

    /// The number of distinct keys, which is the bound of their indices.
    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// Whether it holds no key.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Removes all keys, and keeps the memory.
    pub fn clear(&mut self) -> Result<()> {
        self.table.clear()
    }

    /// Adds the keys that are new, and returns every row's index. A NULL key is an error.
    ///
    /// If it cannot grow, [`Error::progress`] says how many first rows are in.
    pub fn insert(&mut self, keys: &(impl Input<K> + ?Sized)) -> Result<UInt32Array> {
        let mut indices = vec![0; Reader::keys(self.stream(), keys)?.len()];
        self.insert_into(keys, &mut indices)?;
        Ok(indices.into())
    }

    /// As [`Self::insert`], and writes the indices of the rows that go in.
    pub fn insert_into(
        &mut self,
        keys: &(impl Input<K> + ?Sized),
        indices: &mut (impl Output<u32> + ?Sized),
    ) -> Result<()> {
        let keys = Reader::keys(self.stream(), keys)?;
        let mut indices = Writer::new(self.stream(), indices)?;
        let start = indices.start(keys.len()).map_err(|error| error.in_part_from(0, keys.len()))?;
        let inserted = self.in_pieces(keys.len(), |index, rows| {
            let at = start + (rows.start * size_of::<u32>()) as u64;
            // SAFETY: the output has room for these rows.
            unsafe { index.insert_piece(&keys, rows, at) }
        });
        let progress = inserted.as_ref().err().map(Error::progress);
        let written = progress.map_or(keys.len(), |part| part.map_or(0, |part| part.inserted));
        indices.finish_first(written).and(inserted)
    }

    /// Each key's index, or NULL where the key is absent. A NULL key is an error.
    pub fn get(&self, keys: &(impl Input<K> + ?Sized)) -> Result<UInt32Array> {
        let mut indices = vec![0; Reader::keys(self.stream(), keys)?.len()];
        self.get_into(keys, &mut indices)?;
        let nulls: NullBuffer = indices.iter().map(|&index| index != NO_ROW).collect();
        Ok(UInt32Array::new(indices.into(), Some(nulls)))
    }

    /// Writes each key's index, or [`NO_ROW`] where the key is absent.
    pub fn get_into(
        &self,
        keys: &(impl Input<K> + ?Sized),
        indices: &mut (impl Output<u32> + ?Sized),
    ) -> Result<()> {
        let keys = Reader::keys(self.stream(), keys)?;
        let mut indices = Writer::new(self.stream(), indices)?;
        // SAFETY: the output has room for every row.
        unsafe { self.find(&keys, indices.start(keys.len())?) }?;
        indices.finish()
    }

    /// The distinct keys, each at its index.
    pub fn keys(&self) -> Result<Vec<K>> {
        self.store.memory.read(self.len())
    }

    /// Writes the distinct keys, each at its index.
    pub fn keys_into(&self, keys: &mut (impl Output<K> + ?Sized)) -> Result<()> {
        Writer::new(self.stream(), keys)?.copy_from(&self.store.memory, self.len())
    }

    pub(super) fn stream(&self) -> &Stream {
        self.table.stream()
    }

    /// A piece needs room as if all its keys were new, so it is about as large as the room is.
    pub(super) fn in_pieces(
        &mut self,
        rows: usize,
        mut insert: impl FnMut(&mut Self, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let mut done = 0;
        while done < rows {
            let size = self.table.room().max(self.stream().gpu().shape().chunk_rows);
            let end = rows.min(done + size.min(NO_ROW as usize - self.len()).max(1));
            insert(self, done..end).map_err(|error| error.in_part_from(done, rows))?;
            done = end;
        }
        Ok(())
    }

    /// Inserts all these rows or none.
    ///
    /// # Safety
    /// `indices` has room for the rows, on this stream.
    pub(super) unsafe fn insert_piece(
        &mut self,
        keys: &Reader<K>,
        rows: Range<usize>,
        indices: u64,
    ) -> Result<()> {
        let (stream, count) = (&self.stream().clone(), rows.len());
        if self.len() + count > NO_ROW as usize {
            let reason = "indices have 32 bits";
            return Err(Error::TableFull { capacity: NO_ROW as usize, reason, progress: None });
        }
        self.table.make_room(count)?;
        self.store.reserve(self.len() + count, self.len())?;
        let keys = keys.rows(rows)?;
        let (slot_of_row, mut firsts) =
            (Buffer::of::<u64>(stream, count)?, Offsets::new(stream, count)?);
        let args = WideKeyArgs {
            slot_of_row: slot_of_row.address(),
            firsts: firsts.address(),
            ..self.args(keys.address, count, indices)
        };
        // SAFETY: the table and the store have room for every row, and the scratch an item for each.
        let run = |kernel| unsafe { self.store.kernels.launch(stream, kernel, count, &args) };
        run("claim_keys")?;
        run("mark_firsts")?;
        let filled = firsts.accumulate()?;
        run("store_keys")?;
        run("read_indices")?;
        self.table.record(Changes { filled, ..Changes::default() });
        Ok(())
    }

    /// # Safety
    /// `indices` has room for every row, on this stream.
    pub(super) unsafe fn find(&self, keys: &Reader<K>, indices: u64) -> Result<()> {
        let rows = keys.all()?;
        let args = self.args(rows.address, keys.len(), indices);
        // SAFETY: the caller's promise.
        unsafe { self.store.kernels.launch(self.stream(), "find_indices", keys.len(), &args) }
    }

    fn args(&self, keys: u64, count: usize, indices: u64) -> WideKeyArgs {
        WideKeyArgs {
            table: self.table.uncapped(),
            store: self.store.memory.address(),
            known: self.len() as u64,
            keys,
            count: count as u64,
            indices,
            ..WideKeyArgs::default()
        }
    }
}

impl<K> fmt::Debug for KeyIndex<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyIndex").field("len", &self.table.len()).finish_non_exhaustive()
    }
}
