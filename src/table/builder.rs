//! The choices made when a table is created.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::raw::{Layout, RawTable};
use super::{
    CapacityKind, Growth, HashFunction, HashTable, Key, Policy, Reduction, RobinHood, Value,
};
use crate::device::Stream;
use crate::{Error, Gpu, Result};

/// Makes a [`HashTable`]. It comes from [`HashTable::builder`].
///
/// ```no_run
/// use datafusion_cuda::{CapacityKind, Gpu, Growth, HashTable, Max};
///
/// let table = HashTable::<u32, f32, Max>::builder()
///     .with_capacity(1_000_000)
///     .with_capacity_kind(CapacityKind::Prime)
///     .with_load(0.9)
///     .with_growth(Growth::Fixed)
///     .build(&Gpu::open(0)?)?;
/// # Ok::<(), datafusion_cuda::Error>(())
/// ```
#[must_use]
pub struct HashTableBuilder<K, V, R, P = RobinHood> {
    layout: Layout,
    keys: usize,
    bucket_bytes: Option<usize>,
    capacity_kind: Option<CapacityKind>,
    stream: Option<Arc<CudaStream>>,
    parameters: PhantomData<(K, V, R, P)>,
}

impl<K: Key, V: Value, R: Reduction, P: Policy> HashTableBuilder<K, V, R, P> {
    pub(super) fn new() -> Self {
        Self {
            layout: Layout::of::<K, V, R, P>(),
            keys: 0,
            bucket_bytes: None,
            capacity_kind: None,
            stream: None,
            parameters: PhantomData,
        }
    }

    /// The number of distinct keys to have room for from the start.
    pub fn with_capacity(mut self, keys: usize) -> Self {
        self.keys = keys;
        self
    }

    /// By default [`HashFunction::MURMUR`].
    pub fn with_hash(mut self, hash: HashFunction) -> Self {
        self.layout.hash = hash;
        self
    }

    /// By default [`CapacityKind::AnySize`] under the default hash, and `Prime` under any other.
    pub fn with_capacity_kind(mut self, kind: CapacityKind) -> Self {
        self.capacity_kind = Some(kind);
        self
    }

    /// The share of the slots that may be in use: above 0 and at most 1. By default 0.75.
    pub fn with_load(mut self, load: f64) -> Self {
        self.layout.load = load;
        self
    }

    /// 32, 64 or 128. By default 32, but 128 for a 64-bit key or value at a load above 0.8.
    pub fn with_bucket_bytes(mut self, bytes: usize) -> Self {
        self.bucket_bytes = Some(bytes);
        self
    }

    /// How many buckets from its home a key may lie; by default 1,024. When one has to go further,
    /// a table that is at least half full grows, and any other doubles its cap.
    pub fn with_probe_cap(mut self, buckets: usize) -> Self {
        self.layout.probe_cap = buckets;
        self
    }

    /// By default a factor of 2.
    pub fn with_growth(mut self, growth: Growth) -> Self {
        self.layout.growth = growth;
        self
    }

    /// Does all the table's work on this stream, and not on one of its own.
    pub fn with_stream(mut self, stream: Arc<CudaStream>) -> Self {
        self.stream = Some(stream);
        self
    }

    /// Allocates the table, empty.
    pub fn build(mut self, gpu: &Gpu) -> Result<HashTable<K, V, R, P>> {
        // With two slots to a bucket, a crowded table's probes take too many reads.
        let is_crowded = self.layout.slot_bytes() == 16 && self.layout.load > 0.8;
        self.layout.bucket_bytes = self.bucket_bytes.unwrap_or(if is_crowded { 128 } else { 32 });
        let is_strong = self.layout.hash == HashFunction::MURMUR;
        let usual_kind = if is_strong { CapacityKind::AnySize } else { CapacityKind::Prime };
        self.layout.capacity_kind = self.capacity_kind.unwrap_or(usual_kind);
        self.check().map_err(Error::InvalidInput)?;
        let stream = match &self.stream {
            Some(stream) => Stream::adopt(gpu, stream)?,
            None => Stream::new(gpu)?,
        };
        // Every insert needs these, and a faulty expression should be reported here.
        gpu.prepare_modules(&[self.layout.access_source(), self.layout.combine_source()])?;
        Ok(HashTable::from_raw(RawTable::new(&stream, self.layout, self.keys)?))
    }

    fn check(&self) -> Result<(), String> {
        let Layout { load, bucket_bytes, probe_cap, growth, .. } = self.layout;
        if !(load > 0.0 && load <= 1.0) {
            return Err(format!("the load must be above 0 and at most 1, not {load}"));
        }
        if ![32, 64, 128].contains(&bucket_bytes) {
            return Err(format!("a bucket takes 32, 64 or 128 bytes, not {bucket_bytes}"));
        }
        if probe_cap == 0 {
            return Err("the probe cap must be at least 1".into());
        }
        match growth {
            Growth::Factor(factor) if !(factor > 1.0 && factor.is_finite()) => {
                Err(format!("the growth factor must be a finite number above 1, not {factor}"))
            }
            _ => Ok(()),
        }
    }
}

impl<K, V, R, P> fmt::Debug for HashTableBuilder<K, V, R, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HashTableBuilder").field("capacity", &self.keys).finish_non_exhaustive()
    }
}
