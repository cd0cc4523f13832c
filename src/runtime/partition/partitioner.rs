//! Splits rows into spill partitions, on all cores.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, mpsc};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{cast, concat_batches, take_record_batch};
use arrow::datatypes::{DataType, UInt64Type};
use arrow::error::ArrowError;
use datafusion::common::{Result, internal_datafusion_err};

use super::spill_partition::SpillPartition;
use crate::column::{ChunkCoalescer, HostRows};
use crate::device::{CORES, THREAD_POOL};
use crate::runtime::host::ExecutionContext;

pub const FAN_OUT: usize = 16;

#[derive(Clone, Copy)]
pub enum Partitioning {
    /// By the last column, differently at each level. A NULL there matches nothing, and may go
    /// anywhere.
    Hash { level: u32 },
    /// Each partition has `width` of a column's values, from `min` up.
    Range { column: usize, min: u64, width: u64 },
}

pub struct Partitioner {
    partitions: Vec<SpillPartition>,
    partitioning: Partitioning,
    coalescer: ChunkCoalescer,
    /// Each job gives a record batch for each partition, while the device makes more rows.
    jobs: VecDeque<mpsc::Receiver<Result<Vec<RecordBatch>, ArrowError>>>,
}

impl Partitioner {
    pub fn new(context: &ExecutionContext, count: usize, partitioning: Partitioning) -> Self {
        let level = if let Partitioning::Hash { level } = partitioning { level + 1 } else { 0 };
        let empty = |_| SpillPartition::new(context.spill_storage.clone(), level);
        let coalescer = ChunkCoalescer::new(context.gpu.properties().chunk_rows);
        let partitions = (0..count).map(empty).collect();
        Self { partitions, partitioning, coalescer, jobs: VecDeque::new() }
    }

    /// Small batches wait for more.
    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let mut full = self.coalescer.push(batch).into_iter();
        full.try_for_each(|full| self.spawn(move || concatenated(&full.batches), None))
    }

    /// For rows that are enough for a job of their own.
    pub fn push_many(&mut self, rows: HostRows) -> Result<()> {
        self.flush()?;
        self.spawn(move || rows.to_physical_batch(), None)
    }

    /// Only these `rows`, numbered through all the batches.
    pub fn push_selected(&mut self, batches: Vec<RecordBatch>, rows: Vec<u32>) -> Result<()> {
        self.spawn(move || concatenated(&batches), Some(rows))
    }

    pub fn finish(mut self, context: &ExecutionContext) -> Result<Vec<SpillPartition>> {
        self.flush()?;
        self.wait_for_all_but(0)?;
        self.partitions.iter_mut().try_for_each(SpillPartition::close)?;
        context.metrics.record_spill(self.partitions.iter().filter(|each| each.rows() > 0).count());
        Ok(mem::take(&mut self.partitions))
    }

    fn flush(&mut self) -> Result<()> {
        let Some(rest) = self.coalescer.flush() else { return Ok(()) };
        self.spawn(move || concatenated(&rest.batches), None)
    }

    fn spawn(
        &mut self,
        batch: impl FnOnce() -> Result<RecordBatch, ArrowError> + Send + 'static,
        chosen: Option<Vec<u32>>,
    ) -> Result<()> {
        self.wait_for_all_but(*CORES - 1)?;
        let (partitioning, count) = (self.partitioning, self.partitions.len());
        let (done, job) = mpsc::channel();
        THREAD_POOL.spawn(move || {
            done.send(batch().and_then(|batch| partitioning.split(&batch, chosen, count))).ok();
        });
        self.jobs.push_back(job);
        Ok(())
    }

    /// Takes the oldest first, so that each partition keeps the rows' order.
    fn wait_for_all_but(&mut self, running: usize) -> Result<()> {
        while self.jobs.len() > running
            && let Some(oldest) = self.jobs.pop_front()
        {
            let batches =
                oldest.recv().map_err(|_| internal_datafusion_err!("spilling panicked"))?;
            for (partition, batch) in self.partitions.iter_mut().zip(batches?) {
                partition.push(batch)?;
            }
        }
        Ok(())
    }
}

/// Waits for its jobs, so that a run that failed has given back its memory when it ends.
impl Drop for Partitioner {
    fn drop(&mut self) {
        self.jobs.drain(..).for_each(|job| drop(job.recv()));
    }
}

pub fn repartition(
    context: &ExecutionContext,
    rows: SpillPartition,
    count: usize,
    partitioning: Partitioning,
) -> Result<Vec<SpillPartition>> {
    let mut partitioner = Partitioner::new(context, count, partitioning);
    for batch in rows.read()? {
        context.check_cancelled()?;
        partitioner.push(batch?)?;
    }
    partitioner.finish(context)
}

fn concatenated(batches: &[RecordBatch]) -> Result<RecordBatch, ArrowError> {
    concat_batches(batches[0].schema_ref(), batches)
}

/// Views keep all the strings that they were taken from. A copy is smaller, unless rows share some.
fn compacted(array: &ArrayRef) -> ArrayRef {
    match array.as_binary_view_opt() {
        Some(views) if views.total_buffer_bytes_used() < views.get_buffer_memory_size() => {
            Arc::new(views.gc())
        }
        _ => Arc::clone(array),
    }
}

impl Partitioning {
    fn split(
        self,
        batch: &RecordBatch,
        chosen: Option<Vec<u32>>,
        count: usize,
    ) -> Result<Vec<RecordBatch>, ArrowError> {
        let column = match self {
            Self::Hash { .. } => batch.num_columns() - 1,
            Self::Range { column, .. } => column,
        };
        let keys = cast(batch.column(column), &DataType::UInt64)?;
        let (nulls, keys) = (keys.nulls(), keys.as_primitive::<UInt64Type>().values());
        let mut lists = vec![Vec::new(); count];
        let mut place = |row: u32| {
            let (at, is_null) =
                (row as usize, nulls.is_some_and(|nulls| nulls.is_null(row as usize)));
            lists[self.partition_of(if is_null { row.into() } else { keys[at] }, count)].push(row);
        };
        match chosen {
            Some(rows) => rows.into_iter().for_each(place),
            None => (0..keys.len() as u32).for_each(&mut place),
        }
        let taken = |rows| {
            let taken = take_record_batch(batch, &UInt32Array::from(rows))?;
            RecordBatch::try_new(batch.schema(), taken.columns().iter().map(compacted).collect())
        };
        lists.into_iter().map(taken).collect()
    }

    fn partition_of(self, key: u64, count: usize) -> usize {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        match self {
            Self::Hash { level } => {
                let once = (key ^ ODD.wrapping_mul(level.into())).wrapping_mul(ODD);
                let twice = (once ^ once >> 32).wrapping_mul(ODD);
                ((twice >> 32) as usize * count) >> 32
            }
            Self::Range { min, width, .. } => ((key - min) / width) as usize,
        }
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{BinaryViewArray, UInt64Array};
    use arrow::compute::take;

    use super::*;

    #[test]
    fn a_partition_holds_only_its_own_strings_and_each_of_them_once() {
        let strings = BinaryViewArray::from_iter_values(vec![[0; 1000]; 1000]);
        let shared = take(&strings.slice(0, 1).gc(), &UInt32Array::from(vec![0; 1000]), None);
        let keys = Arc::new(UInt64Array::from_iter_values(0..1000));
        let columns: [ArrayRef; 3] = [Arc::new(strings), shared.unwrap(), keys];
        let batch = RecordBatch::try_from_iter(columns.map(|array| ("", array))).unwrap();
        for partition in (Partitioning::Hash { level: 0 }).split(&batch, None, 4).unwrap() {
            let bytes = [0, 1].map(|column| partition.column(column).get_buffer_memory_size());
            assert!(bytes[0] < 400_000 && bytes[1] < 10_000, "{bytes:?}");
        }
    }
}
