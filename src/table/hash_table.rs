//! The typed front of the table.

use std::fmt;
use std::marker::PhantomData;

use arrow::buffer::NullBuffer;

use super::args::Pairs;
use super::raw::{Layout, RawTable};
use super::{Input, Key, Policy, Reduction, RobinHood, Value};
use crate::device::{Buffer, Stream};
use crate::{Error, Gpu, Result};

/// A hash table on the GPU that reduces the values given for each key to one. It grows by itself.
///
/// ```no_run
/// use datafusion_cuda::{Gpu, HashTable, Sum};
///
/// let gpu = Gpu::open(0)?;
/// let mut totals = HashTable::<u64, i64, Sum>::with_capacity(&gpu, 1_000_000)?;
/// totals.insert(&[7, 8, 7], &[10, 20, 30])?;
/// let found = totals.get(&[7, 9])?;
/// assert_eq!(found.iter().collect::<Vec<_>>(), [Some(40), None]);
/// # Ok::<(), datafusion_cuda::Error>(())
/// ```
pub struct HashTable<K, V, R, P = RobinHood> {
    pub(super) raw: RawTable,
    parameters: PhantomData<(K, V, R, P)>,
}

impl<K: Key, V: Value, R: Reduction, P: Policy> HashTable<K, V, R, P> {
    /// An empty table with room for `keys` distinct keys.
    pub fn with_capacity(gpu: &Gpu, keys: usize) -> Result<Self> {
        let raw = RawTable::new(&Stream::new(gpu)?, Layout::of::<K, V, R, P>(), keys)?;
        Ok(Self { raw, parameters: PhantomData })
    }

    /// The number of distinct keys.
    pub fn len(&self) -> usize {
        self.raw.len()
    }

    /// Whether the table holds no key.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of keys that there is room for. An insert may grow the table before that many
    /// are in, since it cannot know how many of its keys are new.
    pub fn capacity(&self) -> usize {
        self.raw.capacity()
    }

    /// Reduces each value into its key. A NULL key is an error; a pair with a NULL value is skipped.
    ///
    /// If the table cannot grow, its earlier contents remain, with some first rows of this call.
    pub fn insert(
        &mut self,
        keys: &(impl Input<K> + ?Sized),
        values: &(impl Input<V> + ?Sized),
    ) -> Result<()> {
        let (count, keys) = self.upload_keys(keys)?;
        let (values, nulls) = values.host_values();
        if values.len() != count {
            return Err(Error::InvalidInput(format!("{count} keys, but {} values", values.len())));
        }
        let validity: Vec<u8> = nulls.into_iter().flatten().map(u8::from).collect();
        let validity = Buffer::from_slice(self.raw.stream(), &validity)?;
        let values = Buffer::from_slice(self.raw.stream(), values)?;
        let pairs = Pairs {
            keys: keys.address(),
            values: values.address(),
            validity: validity.address(),
            first: 0,
            count: count as u64,
        };
        // SAFETY: the buffers hold `count` items of the table's types, on its stream.
        unsafe { self.raw.insert(pairs) }
    }

    /// The value for each key, or NULL where the key is absent. A NULL key is an error.
    pub fn get(&self, keys: &(impl Input<K> + ?Sized)) -> Result<V::Array> {
        let (count, keys) = self.upload_keys(keys)?;
        let (values, found) = self.raw.lookup(&keys)?;
        let found: NullBuffer = found.read::<u8>(count)?.into_iter().map(|b| b != 0).collect();
        Ok(V::array(values.read(count)?, Some(found)))
    }

    /// All keys and their values, in no particular order.
    pub fn entries(&self) -> Result<(K::Array, V::Array)> {
        let (keys, values) = self.raw.entries()?;
        Ok((K::array(keys.read(self.len())?, None), V::array(values.read(self.len())?, None)))
    }

    fn upload_keys(&self, keys: &(impl Input<K> + ?Sized)) -> Result<(usize, Buffer)> {
        let (keys, nulls) = keys.host_values();
        if let Some(row) = nulls.and_then(|nulls| nulls.iter().position(|valid| !valid)) {
            return Err(Error::InvalidInput(format!("the key at index {row} is NULL")));
        }
        Ok((keys.len(), Buffer::from_slice(self.raw.stream(), keys)?))
    }
}

impl<K, V, R, P> fmt::Debug for HashTable<K, V, R, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HashTable").field("len", &self.raw.len()).finish_non_exhaustive()
    }
}
