//! A table's buckets as they lie in memory, for diagnostics.

use std::ops::Range;

use super::args::{DescribeArgs, ERASED_SLOT, VACANT_SLOT};
use super::memory::in_batches;
use super::parameters::{Key, Value};
use super::raw::RawTable;
use crate::device::Buffer;
use crate::error::{Error, Result};

/// What one slot of a bucket holds.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum BucketSlot<K, V> {
    /// Nothing, ever since the table last moved its keys.
    Vacant,
    /// The mark that an erased key left.
    Erased,
    /// A key and its value.
    #[non_exhaustive]
    Entry {
        /// The key.
        key: K,
        /// Its value.
        value: V,
        /// How many buckets past its home the key lies.
        distance: usize,
    },
}

pub fn read_buckets<K: Key, V: Value>(
    table: &RawTable,
    buckets: Range<usize>,
) -> Result<Vec<Vec<BucketSlot<K, V>>>> {
    if buckets.end > table.buckets() || buckets.start > buckets.end {
        let count = table.buckets();
        return Err(Error::InvalidInput(format!("there are no buckets {buckets:?} among {count}")));
    }
    let (stream, bucket_slots) = (table.stream(), table.layout().bucket_slots());
    let range = buckets.start * bucket_slots..buckets.end * bucket_slots;
    let slot_bytes = size_of::<K>() + size_of::<V>() + size_of::<u32>();
    let mut slots: Vec<BucketSlot<K, V>> = Vec::new();
    in_batches(stream, range, slot_bytes, |batch| {
        let count = batch.len();
        let keys = Buffer::of::<K>(stream, count)?;
        let values = Buffer::of::<V>(stream, count)?;
        let distances = Buffer::of::<u32>(stream, count)?;
        let args = DescribeArgs {
            table: table.uncapped(),
            first_slot: batch.start as u64,
            count: count as u64,
            keys: keys.address(),
            values: values.address(),
            distances: distances.address(),
        };
        // SAFETY: the slots are the table's, and each buffer can hold them.
        unsafe { table.access_kernels()?.launch(stream, "describe_slots", count, &args) }?;

        let entries = keys.read::<K>(count)?.into_iter().zip(values.read::<V>(count)?);
        for ((key, value), distance) in entries.zip(distances.read::<u32>(count)?) {
            slots.push(match distance {
                VACANT_SLOT => BucketSlot::Vacant,
                ERASED_SLOT => BucketSlot::Erased,
                distance => BucketSlot::Entry { key, value, distance: distance as usize },
            });
        }
        Ok(())
    })?;
    Ok(slots.chunks(bucket_slots).map(Vec::from).collect())
}
