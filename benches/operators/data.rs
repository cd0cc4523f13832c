//! Generates a case's tables on all cores, and works out its answer without hashing a key.

use std::num::NonZero;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::{panic, str, thread};

use anyhow::Result;
use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewBuilder};
use datafusion::catalog::MemTable;
use rayon::prelude::*;

use crate::cases::{CHECKSUM_PRIME, Case, Operator};
use crate::values::{integer_key, key_number, string_key, value, weight};

/// Planning over a `MemTable` visits every batch several times, so batches are large.
const BATCH_ROWS: u32 = 1 << 18;
/// The likeliest groups. Each core totals them by itself, or all would contend for them.
const PRIVATE_GROUPS: usize = 1 << 16;

pub struct Data {
    pub tables: Vec<(&'static str, Arc<MemTable>)>,
    /// The one row that the case's query must give.
    pub answer: Vec<i64>,
}

impl Data {
    pub fn generate(case: &Case) -> Result<Self> {
        let mut tables =
            vec![("facts", table(case, case.rows, |row| key_number(case, row), value)?)];
        let answer = match case.operator {
            Operator::GroupBy => grouped_answer(case),
            Operator::Join => {
                tables.push(("weights", table(case, case.keys, |row| row, weight)?));
                let product = |row| value(row) * weight(key_number(case, row));
                vec![case.rows.into(), sum_on_all_cores(case.rows, product)]
            }
            _ => sorted_answer(case),
        };
        Ok(Self { tables, answer })
    }
}

/// Columns `k` and `v`, in a partition for each core.
fn table(
    case: &Case,
    rows: u32,
    key_number: impl Fn(u32) -> u32 + Sync,
    value: impl Fn(u32) -> i64 + Sync,
) -> Result<Arc<MemTable>> {
    let batch = |rows: Range<u32>| -> Result<RecordBatch> {
        let numbers = rows.clone().map(&key_number);
        let keys: ArrayRef = if case.has_strings {
            let mut strings = StringViewBuilder::with_capacity(rows.len());
            for number in numbers {
                strings.append_value(str::from_utf8(&string_key(number))?);
            }
            Arc::new(strings.finish())
        } else {
            Arc::new(Int64Array::from_iter_values(numbers.map(integer_key)))
        };
        let values = Arc::new(Int64Array::from_iter_values(rows.map(&value)));
        Ok(RecordBatch::try_from_iter([("k", keys), ("v", values)])?)
    };
    let partitions = on_all_cores(rows, |share| {
        let starts = share.clone().step_by(BATCH_ROWS as usize);
        starts.map(|start| batch(start..start + BATCH_ROWS.min(share.end - start))).collect()
    });
    let partitions = partitions.into_iter().collect::<Result<_>>()?;
    Ok(Arc::new(MemTable::try_new(batch(0..0)?.schema(), partitions)?))
}

fn grouped_answer(case: &Case) -> Vec<i64> {
    let totals: Vec<_> = (0..case.keys).map(|_| AtomicI64::new(0)).collect();
    on_all_cores(case.rows, |share| {
        let mut private = vec![0; PRIVATE_GROUPS];
        for row in share {
            let group = key_number(case, row) as usize;
            match private.get_mut(group) {
                Some(total) => *total += value(row),
                None => _ = totals[group].fetch_add(value(row), Relaxed),
            }
        }
        for (total, own) in totals.iter().zip(private) {
            total.fetch_add(own, Relaxed);
        }
    });
    let total = |group: u32| totals[group as usize].load(Relaxed);
    vec![
        case.keys.into(),
        sum_on_all_cores(case.keys, |group| total(group) % CHECKSUM_PRIME),
        sum_on_all_cores(case.keys, |group| if integer_key(group) < 0 { total(group) } else { 0 }),
    ]
}

fn sorted_answer(case: &Case) -> Vec<i64> {
    let row = |row| (integer_key(key_number(case, row)), value(row));
    let mut rows: Vec<_> = (0..case.rows).into_par_iter().map(row).collect();
    rows.par_sort_unstable();
    let partitions = rows.par_chunk_by(|a, b| case.operator == Operator::Sort || a.0 == b.0);
    let checksum = |rows: &[(i64, i64)]| {
        if case.operator == Operator::Median {
            return (rows[(rows.len() - 1) / 2].1 + rows[rows.len() / 2].1) % CHECKSUM_PRIME;
        }
        let (mut checksum, mut result, mut last) = (0, 0, None);
        for (number, &(_, value)) in (1..).zip(rows) {
            result = match case.operator {
                Operator::Rank if last == Some(value) => result,
                Operator::RunningSum => result + value,
                Operator::Lag => last.unwrap_or(0),
                _ => number,
            };
            (checksum, last) = (checksum + result * value % CHECKSUM_PRIME, Some(value));
        }
        checksum
    };
    let count = if case.operator == Operator::Median { case.keys } else { case.rows };
    vec![count.into(), partitions.map(checksum).sum()]
}

fn sum_on_all_cores(count: u32, term: impl Fn(u32) -> i64 + Sync) -> i64 {
    on_all_cores(count, |share| share.map(&term).sum::<i64>()).into_iter().sum()
}

/// Gives each core one run of the numbers below `count`.
fn on_all_cores<T: Send>(count: u32, work: impl Fn(Range<u32>) -> T + Sync) -> Vec<T> {
    let (cores, work) = (thread::available_parallelism().map_or(1, NonZero::get) as u64, &work);
    let start = |core| (u64::from(count) * core / cores) as u32;
    thread::scope(|scope| {
        let shares = (0..cores).map(|core| start(core)..start(core + 1));
        let threads: Vec<_> = shares.map(|share| scope.spawn(move || work(share))).collect();
        let results = threads.into_iter().map(|thread| thread.join());
        results.map(|result| result.unwrap_or_else(|cause| panic::resume_unwind(cause))).collect()
    })
}
