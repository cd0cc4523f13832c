//! A table whose keys and values are of any size.

use std::fmt;
use std::marker::PhantomData;

use bytemuck::Pod;

use super::args::WideValueArgs;
use super::data::{Reader, Writer};

use super::parameters::sealed::Rule;
use super::store::Store;
use super::{Input, KeyIndex, NO_ROW, Output, Replace, WideReduction};
use crate::device::Buffer;
use crate::{Gpu, Result};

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
pub struct WideTable<K, V, R = Replace> {
    index: KeyIndex<K>,
    values: Store<V>,
    /// Scratch with a number for each index.
    winners: Buffer,
    reduction: PhantomData<R>,
}

impl<K: Pod, V: Pod, R: WideReduction> WideTable<K, V, R> {
    /// An empty table with room for `keys` distinct keys.
    pub fn with_capacity(gpu: &Gpu, keys: usize) -> Result<Self> {
        let index = KeyIndex::with_capacity(gpu, keys)?;
        let mut values = Store::new(index.stream())?;
        values.reserve(keys, 0)?;
        let winners = Buffer::new(index.stream(), 0)?;
        Ok(Self { index, values, winners, reduction: PhantomData })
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
        self.values.memory.read(self.index.len())
    }

    /// Writes the values, each at its key's index.
    pub fn values_into(&self, values: &mut (impl Output<V> + ?Sized)) -> Result<()> {
        Writer::new(self.index.stream(), values)?.copy_from(&self.values.memory, self.len())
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
        self.index.in_pieces(keys.len(), |index, rows| {
            let (known, count) = (index.len(), rows.len());
            self.values.reserve(known + count, known)?;
            if self.winners.len() < (known + count) * size_of::<u32>() {
                self.winners = Buffer::of::<u32>(stream, 2 * known + count)?;
            }
            let (values, indices) = (values.rows(rows.clone())?, Buffer::of::<u32>(stream, count)?);
            let replaces = R::RULE == Rule::Replace;
            let args = WideValueArgs {
                store: self.values.memory.address(),
                first_written: if replaces { 0 } else { known as u64 },
                indices: indices.address(),
                values: values.address,
                count: count as u64,
                winners: self.winners.address(),
                last_wins: replaces.into(),
            };
            // SAFETY: `indices` has an item for each row; the store and winners for each index.
            unsafe {
                index.insert_piece(&keys, rows, indices.address())?;
                ["open_elections", "elect_writers", "write_values"]
                    .into_iter()
                    .try_for_each(|kernel| self.values.kernels.launch(stream, kernel, count, &args))
            }
        })
    }

    /// The value for each key, if it is in the table.
    pub fn get(&self, keys: &(impl Input<K> + ?Sized)) -> Result<Vec<Option<V>>> {
        let count = Reader::keys(self.index.stream(), keys)?.len();
        let (mut values, mut indices) = (vec![V::zeroed(); count], vec![0; count]);
        self.get_into(keys, &mut values, &mut indices)?;
        Ok(values
            .into_iter()
            .zip(indices)
            .map(|(value, index)| (index != NO_ROW).then_some(value))
            .collect())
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
        let (mut values, mut indices) =
            (Writer::new(stream, values)?, Writer::new(stream, indices)?);
        let args = WideValueArgs {
            store: self.values.memory.address(),
            indices: indices.start(keys.len())?,
            values: values.start(keys.len())?,
            count: keys.len() as u64,
            ..WideValueArgs::default()
        };
        // SAFETY: both outputs have room for every row, and every index has a value.
        unsafe {
            self.index.find(&keys, args.indices)?;
            self.values.kernels.launch(stream, "read_values", keys.len(), &args)?;
        }
        values.finish()?;
        indices.finish()
    }
}

impl<K, V, R> fmt::Debug for WideTable<K, V, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WideTable").field("index", &self.index).finish_non_exhaustive()
    }
}
