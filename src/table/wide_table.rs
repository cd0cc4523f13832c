//! A table whose keys and values are of any size.

use std::marker::PhantomData;

use bytemuck::Pod;

use super::args::WideValueArgs;
use super::data::{Input, Output, Reader, Writer};
use super::key_index::{KeyIndex, kernels_for};
use super::memory::in_batches;
use super::multimap::NO_ROW;
use super::parameters::sealed::ReductionKind;
use super::parameters::{Replace, WideReduction};
use crate::device::{Buffer, Gpu, Module, Stream};
use crate::error::Result;

/// The index's further stores: the values, and scratch for the row that writes each.
const VALUES: usize = 0;
const WINNERS: usize = 1;

/// A [`KeyIndex`] with a value at each index. A key's value is always one row's, never a mix.
///
/// Keys and values are plain types of up to 1,024 bytes, and neither may be NULL.
///
/// ```no_run
/// use datafusion_cuda::{Gpu, WideTable};
///
/// let mut colours = WideTable::<[i32; 4], [f32; 3]>::with_capacity(&Gpu::open(0)?, 1000)?;
/// colours.insert(&[[0, 1, 2, 3]], &[[1.0, 0.5, 0.0]])?;
/// assert_eq!(colours.get(&[[0, 1, 2, 3], [9; 4]])?, [Some([1.0, 0.5, 0.0]), None]);
/// # Ok::<(), datafusion_cuda::Error>(())
/// ```
#[derive(derive_more::Debug)]
#[debug("WideTable {{ index: {:?}, .. }}", self.index)]
pub struct WideTable<K, V, R = Replace> {
    index: KeyIndex<K>,
    kernels: Module,
    parameters: PhantomData<(V, R)>,
}

impl<K: Pod, V: Pod, R: WideReduction> WideTable<K, V, R> {
    /// An empty table with room for `keys` distinct keys.
    pub fn with_capacity(gpu: &Gpu, keys: usize) -> Result<Self> {
        let stream = Stream::new(gpu)?;
        let kernels = kernels_for::<V>(&stream)?;
        let index = KeyIndex::with_stores(&stream, keys, &[size_of::<V>(), size_of::<u32>()])?;
        Ok(Self { index, kernels, parameters: PhantomData })
    }

    /// The number of distinct keys.
    pub fn len(&self) -> usize {
        self.index.len()
    }

    /// Whether it holds no key.
    pub fn is_empty(&self) -> bool {
        self.index.is_empty()
    }

    /// Removes all keys, and keeps the memory.
    pub fn clear(&mut self) -> Result<()> {
        self.index.clear()
    }

    /// The keys, with their indices.
    pub fn index(&self) -> &KeyIndex<K> {
        &self.index
    }

    /// The values, each at its key's index.
    pub fn values(&self) -> Result<Vec<V>> {
        self.index.store(VALUES).read(self.index.len())
    }

    /// Writes the values, each at its key's index.
    pub fn values_into(&self, values: &mut (impl Output<V> + ?Sized)) -> Result<()> {
        Writer::copy(self.index.stream(), self.index.store(VALUES), self.len(), values)
    }

    /// Gives each key its last value in input order, or with `KeepFirst` its first.
    ///
    /// If it cannot grow, [`Error::progress`](crate::Error::progress) says how many first rows are in.
    pub fn insert(
        &mut self,
        keys: &(impl Input<K> + ?Sized),
        values: &(impl Input<V> + ?Sized),
    ) -> Result<()> {
        let stream = &self.index.stream().clone();
        let keys = Reader::keys(stream, keys)?;
        let values = Reader::values(stream, values, keys.len())?.without_nulls("value")?;
        let row_bytes = keys.row_bytes() + values.row_bytes() + size_of::<u32>();
        self.index.insert_in_batches(keys.len(), row_bytes, |index, rows| {
            let (known, count) = (index.len(), rows.len());
            let (values, indices) = (values.rows(rows.clone())?, Buffer::of::<u32>(stream, count)?);
            // SAFETY: `indices` has an item for each row.
            unsafe { index.insert_batch(&keys, rows, indices.address()) }?;
            let replaces = R::KIND == ReductionKind::Replace;
            let args = WideValueArgs {
                store: index.store(VALUES).address(),
                first_written: if replaces { 0 } else { known as u64 },
                indices: indices.address(),
                values: values.address,
                count: count as u64,
                winners: index.store(WINNERS).address(),
                last_wins: replaces.into(),
            };
            // SAFETY: both stores have an item for each index.
            let run = |kernel| unsafe { self.kernels.launch(stream, kernel, count, &args) };
            ["open_elections", "elect_writers", "write_values"].into_iter().try_for_each(run)
        })
    }

    /// The value for each key, if it is in the table.
    pub fn get(&self, keys: &(impl Input<K> + ?Sized)) -> Result<Vec<Option<V>>> {
        let count = Reader::keys(self.index.stream(), keys)?.len();
        let (mut values, mut indices) = (vec![V::zeroed(); count], vec![0; count]);
        self.get_into(keys, &mut values, &mut indices)?;
        let found = |(value, index)| (index != NO_ROW).then_some(value);
        Ok(values.into_iter().zip(indices).map(found).collect())
    }

    /// Writes each key's value and index, or zeros and [`NO_ROW`] where the key is absent.
    pub fn get_into(
        &self,
        keys: &(impl Input<K> + ?Sized),
        values: &mut (impl Output<V> + ?Sized),
        indices: &mut (impl Output<u32> + ?Sized),
    ) -> Result<()> {
        let stream = self.index.stream();
        let keys = Reader::keys(stream, keys)?;
        let mut values = Writer::new(stream, values, keys.len())?;
        let mut indices = Writer::new(stream, indices, keys.len())?;
        let row_bytes = keys.row_bytes() + values.row_bytes() + indices.row_bytes();
        in_batches(stream, 0..keys.len(), row_bytes, |rows| {
            let (values_to, indices_to) = (values.rows(rows.clone())?, indices.rows(rows.clone())?);
            let args = WideValueArgs {
                store: self.index.store(VALUES).address(),
                indices: indices_to.address,
                values: values_to.address,
                count: rows.len() as u64,
                ..WideValueArgs::default()
            };
            // SAFETY: both targets can hold the rows, and every index has a value.
            unsafe {
                self.index.find(&keys, rows.clone(), args.indices)?;
                self.kernels.launch(stream, "read_values", rows.len(), &args)?;
            }
            values.finish(values_to)?;
            indices.finish(indices_to)
        })
    }
}
