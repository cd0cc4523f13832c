//! Deals rows out to parts, on all cores.

use std::mem;

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::compute::{cast, concat_batches, take_record_batch};
use arrow::datatypes::{DataType, UInt64Type};
use arrow::error::ArrowError;

use super::part::Part;
use crate::column::Gatherer;
use crate::device::{CORES, side_by_side};
use crate::pipeline::host::{Host, Report};
use crate::{Error, Gpu};

#[derive(Clone, Copy)]
pub enum Rule {
    /// By the last column, differently at each level. A NULL there matches nothing, and may go
    /// anywhere.
    Hash { level: u32 },
    /// Each part has `width` of a column's values, from `least` up.
    Range { column: usize, least: u64, width: u64 },
}

pub struct Spool<E> {
    parts: Vec<Part<E>>,
    rule: Rule,
    gatherer: Gatherer,
    waiting: Vec<Job>,
}

/// A chunk's batches, and which of their rows to take if not all.
type Job = (Vec<RecordBatch>, Option<Vec<u32>>);

impl<E: From<Error>> Spool<E> {
    pub fn new(gpu: &Gpu, host: &impl Host<Error = E>, parts: usize, rule: Rule) -> Self {
        let level = if let Rule::Hash { level } = rule { level + 1 } else { 0 };
        let parts = (0..parts).map(|_| Part::new(host.new_shelf(), level)).collect();
        Self { parts, rule, gatherer: Gatherer::new(gpu.shape().chunk_rows), waiting: Vec::new() }
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<(), E> {
        self.gatherer.push(batch).into_iter().try_for_each(|batches| self.add((batches, None)))
    }

    pub fn push_some(&mut self, batches: Vec<RecordBatch>, rows: Vec<u32>) -> Result<(), E> {
        self.add((batches, Some(rows)))
    }

    pub fn finish(mut self, host: &mut impl Host<Error = E>) -> Result<Vec<Part<E>>, E> {
        self.waiting.extend(self.gatherer.rest().map(|batches| (batches, None)));
        self.deal()?;
        self.parts.iter_mut().try_for_each(Part::close)?;
        host.report(Report::Spilled(self.parts.iter().filter(|part| part.rows() > 0).count()));
        Ok(self.parts)
    }

    fn add(&mut self, job: Job) -> Result<(), E> {
        self.waiting.push(job);
        if self.waiting.len() < *CORES { Ok(()) } else { self.deal() }
    }

    fn deal(&mut self) -> Result<(), E> {
        let (rule, count) = (self.rule, self.parts.len());
        for cut in side_by_side(&mem::take(&mut self.waiting), |job| rule.cut(job, count)) {
            for (part, batch) in self.parts.iter_mut().zip(cut.map_err(Error::from)?) {
                part.push(batch)?;
            }
        }
        Ok(())
    }
}

impl Rule {
    fn cut(self, (batches, chosen): &Job, parts: usize) -> Result<Vec<RecordBatch>, ArrowError> {
        let batch = concat_batches(batches[0].schema_ref(), batches)?;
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
            Some(rows) => rows.iter().copied().for_each(place),
            None => (0..keys.len() as u32).for_each(&mut place),
        }
        lists.into_iter().map(|rows| take_record_batch(&batch, &UInt32Array::from(rows))).collect()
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
