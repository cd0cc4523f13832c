//! Deals rows out to parts, on all cores.

use std::collections::VecDeque;
use std::mem;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{cast, concat_batches, take_record_batch};
use arrow::datatypes::{DataType, UInt64Type};
use arrow::error::ArrowError;

use super::partition::SpillPartition;
use crate::column::{ChunkCoalescer, HostRows};
use crate::device::CORES;
use crate::runtime::host::{Host, Report};
use crate::{Error, Gpu};

#[derive(Clone, Copy)]
pub enum Rule {
    /// By the last column, differently at each level. A NULL there matches nothing, and may go
    /// anywhere.
    Hash { level: u32 },
    /// Each part has `width` of a column's values, from `least` up.
    Range { column: usize, least: u64, width: u64 },
}

pub struct Partitioner<E> {
    parts: Vec<SpillPartition<E>>,
    rule: Rule,
    coalescer: ChunkCoalescer,
    /// Each cuts some rows into a batch for each part, while the device makes more. Oldest first.
    cutters: VecDeque<JoinHandle<Result<Vec<RecordBatch>, ArrowError>>>,
}

impl<E: From<Error>> Partitioner<E> {
    pub fn new(gpu: &Gpu, host: &impl Host<Error = E>, parts: usize, rule: Rule) -> Self {
        let level = if let Rule::Hash { level } = rule { level + 1 } else { 0 };
        let parts =
            (0..parts).map(|_| SpillPartition::new(host.new_spill_store(), level)).collect();
        let coalescer = ChunkCoalescer::new(gpu.properties().chunk_rows);
        Self { parts, rule, coalescer, cutters: VecDeque::new() }
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<(), E> {
        let full = self.coalescer.push(batch);
        full.into_iter().try_for_each(|full| self.cut(move || joined(&full.batches), None))
    }

    pub fn push_at_once(&mut self, rows: HostRows) -> Result<(), E> {
        self.cut_gathered()?;
        self.cut(move || rows.to_plain_batch(), None)
    }

    pub fn push_some(&mut self, batches: Vec<RecordBatch>, rows: Vec<u32>) -> Result<(), E> {
        self.cut(move || joined(&batches), Some(rows))
    }

    pub fn finish(mut self, host: &mut impl Host<Error = E>) -> Result<Vec<SpillPartition<E>>, E> {
        self.cut_gathered()?;
        self.collect_all_but(0)?;
        self.parts.iter_mut().try_for_each(SpillPartition::close)?;
        host.report(Report::Spilled(self.parts.iter().filter(|part| part.rows() > 0).count()));
        Ok(mem::take(&mut self.parts))
    }

    fn cut_gathered(&mut self) -> Result<(), E> {
        self.coalescer.flush().map_or(Ok(()), |rest| self.cut(move || joined(&rest.batches), None))
    }

    /// Of all the batch's rows, or only of the `chosen`.
    fn cut(
        &mut self,
        batch: impl FnOnce() -> Result<RecordBatch, ArrowError> + Send + 'static,
        chosen: Option<Vec<u32>>,
    ) -> Result<(), E> {
        self.collect_all_but(*CORES - 1)?;
        let (rule, parts) = (self.rule, self.parts.len());
        let cutter = thread::Builder::new().spawn(move || rule.cut(&batch()?, chosen, parts));
        self.cutters.push_back(cutter.map_err(|error| Error::from(ArrowError::from(error)))?);
        Ok(())
    }

    fn collect_all_but(&mut self, running: usize) -> Result<(), E> {
        while self.cutters.len() > running
            && let Some(oldest) = self.cutters.pop_front()
        {
            let cut = oldest.join().unwrap_or_else(|panic| resume_unwind(panic));
            for (part, batch) in self.parts.iter_mut().zip(cut.map_err(Error::from)?) {
                part.push(batch)?;
            }
        }
        Ok(())
    }
}

/// So that a run that failed has given back its memory when it ends.
impl<E> Drop for Partitioner<E> {
    fn drop(&mut self) {
        self.cutters.drain(..).for_each(|cutter| drop(cutter.join()));
    }
}

fn joined(batches: &[RecordBatch]) -> Result<RecordBatch, ArrowError> {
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

impl Rule {
    fn cut(
        self,
        batch: &RecordBatch,
        chosen: Option<Vec<u32>>,
        parts: usize,
    ) -> Result<Vec<RecordBatch>, ArrowError> {
        let column = match self {
            Self::Hash { .. } => batch.num_columns() - 1,
            Self::Range { column, .. } => column,
        };
        let keys = cast(batch.column(column), &DataType::UInt64)?;
        let (nulls, keys) = (keys.nulls(), keys.as_primitive::<UInt64Type>().values());
        let mut lists = vec![Vec::new(); parts];
        let mut place = |row: u32| {
            let (at, is_null) =
                (row as usize, nulls.is_some_and(|nulls| nulls.is_null(row as usize)));
            lists[self.part_of(if is_null { row.into() } else { keys[at] }, parts)].push(row);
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

    fn part_of(self, key: u64, parts: usize) -> usize {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        match self {
            Self::Hash { level } => {
                let once = (key ^ ODD.wrapping_mul(level.into())).wrapping_mul(ODD);
                let twice = (once ^ once >> 32).wrapping_mul(ODD);
                ((twice >> 32) as usize * parts) >> 32
            }
            Self::Range { least, width, .. } => ((key - least) / width) as usize,
        }
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{BinaryViewArray, UInt64Array};
    use arrow::compute::take;

    use super::*;

    #[test]
    fn a_part_holds_only_its_own_strings_and_each_of_them_once() {
        let strings = BinaryViewArray::from_iter_values(vec![[0; 1000]; 1000]);
        let shared = take(&strings.slice(0, 1).gc(), &UInt32Array::from(vec![0; 1000]), None);
        let keys = Arc::new(UInt64Array::from_iter_values(0..1000));
        let columns: [ArrayRef; 3] = [Arc::new(strings), shared.unwrap(), keys];
        let batch = RecordBatch::try_from_iter(columns.map(|array| ("", array))).unwrap();
        for part in (Rule::Hash { level: 0 }).cut(&batch, None, 4).unwrap() {
            let bytes = [0, 1].map(|column| part.column(column).get_buffer_memory_size());
            assert!(bytes[0] < 400_000 && bytes[1] < 10_000, "{bytes:?}");
        }
    }
}
