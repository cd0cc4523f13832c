//! Dense numbers for keys of any size. The kernels are in `bulk/wide.cuh`.

use std::marker::PhantomData;
use std::ops::Range;

use arrow::array::UInt32Array;
use arrow::buffer::NullBuffer;
use bytemuck::Pod;

use super::args::{Changes, WideKeyArgs};
use super::data::{Input, Output, Reader, Writer};
use super::memory::{grow, in_batches, insert_in_batches};
use super::multimap::NO_ROW;
use super::parameters::Growth;
use super::raw::{Layout, Offsets, RawTable};
use crate::device::{Buffer, Gpu, Module, Stream};
use crate::error::{Error, Result};

/// The scratch memory for each row of an insert.
const SCRATCH_BYTES: usize = 2 * size_of::<u64>();
/// One thread compares or copies a whole item.
const MAX_ITEM_BYTES: usize = 1024;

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
#[derive(derive_more::Debug)]
#[debug("KeyIndex {{ len: {}, .. }}", table.len())]
pub struct KeyIndex<K> {
    table: RawTable,
    kernels: Module,
    /// The keys, and then the stores that grow with them.
    stores: Vec<Store>,
    key: PhantomData<K>,
}

impl<K: Pod> KeyIndex<K> {
    /// An empty index with room for `keys` distinct keys.
    pub fn with_capacity(gpu: &Gpu, keys: usize) -> Result<Self> {
        Self::with_stores(&Stream::new(gpu)?, keys, &[])
    }

    /// With more stores, for items of these sizes.
    pub(super) fn with_stores(stream: &Stream, keys: usize, item_bytes: &[usize]) -> Result<Self> {
        let kernels = kernels_for::<K>(stream)?;
        let mut layout = Layout::numbers();
        layout.growth = Growth::Fixed;
        let table = RawTable::new(stream, layout, keys)?;
        let sizes = [&[size_of::<K>()], item_bytes].concat().into_iter();
        let stores = sizes.map(|bytes| Store::new(stream, bytes, keys)).collect::<Result<_>>()?;
        Ok(Self { table, kernels, stores, key: PhantomData })
    }

    /// One of those that [`Self::with_stores`] added. An insert may move it.
    pub(super) fn store(&self, number: usize) -> &Buffer {
        &self.stores[1 + number].memory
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
        let mut indices = Writer::new(self.stream(), indices, keys.len())?;
        self.insert_in_batches(keys.len(), keys.row_bytes() + indices.row_bytes(), |index, rows| {
            let target = indices.rows(rows.clone())?;
            // SAFETY: the target can hold these rows.
            unsafe { index.insert_batch(&keys, rows, target.address) }?;
            indices.finish(target)
        })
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
        let mut indices = Writer::new(self.stream(), indices, keys.len())?;
        in_batches(self.stream(), 0..keys.len(), keys.row_bytes() + indices.row_bytes(), |rows| {
            let target = indices.rows(rows.clone())?;
            // SAFETY: the target can hold these rows.
            unsafe { self.find(&keys, rows, target.address) }?;
            indices.finish(target)
        })
    }

    /// The distinct keys, each at its index.
    pub fn keys(&self) -> Result<Vec<K>> {
        self.stores[0].memory.read(self.len())
    }

    /// Writes the distinct keys, each at its index.
    pub fn keys_into(&self, keys: &mut (impl Output<K> + ?Sized)) -> Result<()> {
        Writer::copy(self.stream(), &self.stores[0].memory, self.len(), keys)
    }

    pub(super) fn stream(&self) -> &Stream {
        self.table.stream()
    }

    /// The number of keys that the table and every store can hold.
    fn capacity(&self) -> usize {
        self.stores.iter().map(Store::capacity).fold(self.table.capacity(), usize::min)
    }

    /// The table and the stores grow together, so that none takes the memory that another needs.
    fn grow_for(&mut self, new: usize) -> Result<()> {
        let (len, capacity) = (self.len(), self.capacity());
        if len + new <= capacity {
            return Ok(());
        }
        let layout = self.table.layout();
        let slot_bytes = (layout.slot_bytes() as f64 / layout.load).ceil() as usize;
        let key_bytes =
            slot_bytes + self.stores.iter().map(|store| store.item_bytes).sum::<usize>();
        // One at a time, each is there twice while it moves.
        let sizes = self.stores.iter().map(|store| store.memory.len());
        let largest = sizes.fold(self.table.bytes(), usize::max);
        let budget = self.stream().gpu().budget();
        let affordable = budget.free_bytes().saturating_sub(largest) / key_bytes;
        if len + new - capacity > affordable {
            let needed = largest + (len + new - capacity) * key_bytes;
            return Err(budget.out_of_memory(needed, budget.in_use()));
        }
        grow(len + new, capacity + capacity.min(affordable), |capacity| {
            self.stores.iter_mut().try_for_each(|store| store.reserve(capacity, len))?;
            self.table.reserve(capacity)
        })
    }

    /// A batch reserves as if all its keys were new, so it is sized by the remaining capacity.
    /// `insert` needs `row_bytes` of its own for each row.
    pub(super) fn insert_in_batches(
        &mut self,
        rows: usize,
        row_bytes: usize,
        mut insert: impl FnMut(&mut Self, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let (stream, mut done) = (self.stream().clone(), 0);
        while done < rows {
            let size = (self.capacity() - self.len()).max(stream.gpu().properties().chunk_rows);
            let end = rows.min(done + size.min(NO_ROW as usize - self.len()).max(1));
            insert_in_batches(&stream, done..end, row_bytes + SCRATCH_BYTES, |rows| {
                insert(self, rows)
            })
            .map_err(|error| error.in_batch_from(done, rows))?;
            done = end;
        }
        Ok(())
    }

    /// Inserts all these rows or none.
    ///
    /// # Safety
    /// `indices` can hold the rows, on this stream.
    pub(super) unsafe fn insert_batch(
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
        let keys = keys.rows(rows)?;
        match self.grow_for(count) {
            Err(Error::OutOfMemory { .. }) => {
                // SAFETY: there are that many keys.
                self.grow_for(unsafe { self.count_absent(keys.address, count) }?)
            }
            outcome => outcome,
        }?;
        let (slot_of_row, mut firsts) =
            (Buffer::of::<u64>(stream, count)?, Offsets::new(stream, count)?);
        let args = WideKeyArgs {
            slot_of_row: slot_of_row.address(),
            firsts: firsts.address(),
            ..self.args(keys.address, count, indices)
        };
        // SAFETY: the table and the store can hold the new keys, and the scratch has an item for each row.
        let run = |kernel| unsafe { self.kernels.launch(stream, kernel, count, &args) };
        run("claim_keys")?;
        run("mark_firsts")?;
        let filled = firsts.accumulate()?;
        run("store_keys")?;
        run("read_indices")?;
        self.table.record(Changes { filled, ..Changes::default() });
        Ok(())
    }

    /// # Safety
    /// `keys` points to `count` keys, on this stream.
    unsafe fn count_absent(&self, keys: u64, count: usize) -> Result<usize> {
        let absent = Buffer::zeroed::<u64>(self.stream())?;
        let args = WideKeyArgs { absent_count: absent.address(), ..self.args(keys, count, 0) };
        // SAFETY: the caller's promise.
        unsafe { self.kernels.launch(self.stream(), "count_absent", count, &args) }?;
        Ok(absent.read_one::<u64>()? as usize)
    }

    /// # Safety
    /// `indices` can hold the rows, on this stream.
    pub(super) unsafe fn find(
        &self,
        keys: &Reader<K>,
        rows: Range<usize>,
        indices: u64,
    ) -> Result<()> {
        let (count, keys) = (rows.len(), keys.rows(rows)?);
        let args = self.args(keys.address, count, indices);
        // SAFETY: the caller's promise.
        unsafe { self.kernels.launch(self.stream(), "find_indices", count, &args) }
    }

    fn args(&self, keys: u64, count: usize, indices: u64) -> WideKeyArgs {
        WideKeyArgs {
            table: self.table.uncapped(),
            store: self.stores[0].memory.address(),
            known: self.len() as u64,
            keys,
            count: count as u64,
            indices,
            ..WideKeyArgs::default()
        }
    }
}

/// The kernels for items of this type's size.
pub(super) fn kernels_for<T>(stream: &Stream) -> Result<Module> {
    let (bytes, max) = (size_of::<T>(), MAX_ITEM_BYTES);
    if !(1..=max).contains(&bytes) {
        let message = format!("a wide key or value takes 1 to {max} bytes, not {bytes}");
        return Err(Error::InvalidInput(message));
    }
    let word = align_of::<T>().min(8);
    let source = format!(
        "#include \"dfcuda/bulk/wide_item.cuh\"\n\
         namespace dfcuda {{ using Item = Wide<Unsigned<{word}>, {}>; }}\n\
         #include \"dfcuda/bulk/wide.cuh\"\n",
        bytes / word
    );
    Module::load(stream.gpu(), &source)
}

/// An array on the device with an item for each index.
struct Store {
    memory: Buffer,
    item_bytes: usize,
}

impl Store {
    fn new(stream: &Stream, item_bytes: usize, capacity: usize) -> Result<Self> {
        Ok(Self { memory: Buffer::new(stream, capacity * item_bytes)?, item_bytes })
    }

    fn capacity(&self) -> usize {
        self.memory.len() / self.item_bytes
    }

    /// Grows to hold `capacity` items, and keeps the first `len`.
    fn reserve(&mut self, capacity: usize, len: usize) -> Result<()> {
        if capacity <= self.capacity() {
            return Ok(());
        }
        self.memory.resize(capacity * self.item_bytes, len * self.item_bytes)
    }
}
