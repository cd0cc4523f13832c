//! Generates a case's tables on all cores, and works out its answer without hashing a key.

use std::num::NonZero;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::{iter, panic, str, thread};

use anyhow::{Context, Result};
use datafusion::arrow::array::{
    ArrayRef, AsArray, Int64Array, RecordBatch, StringViewBuilder, TimestampMicrosecondArray,
};
use datafusion::arrow::datatypes::Int64Type;
use datafusion::catalog::MemTable;
use rayon::prelude::*;

use crate::cases::{CHECKSUM_PRIME, Case, Key, Operator};
use crate::values::{integer_key, key_number, string_key, time_key, value, weight, wide_number};

/// Planning over a `MemTable` visits every batch several times, so batches are large.
const BATCH_ROWS: u32 = 1 << 18;
/// The likeliest groups. Each core totals them by itself, or all would contend for them.
const PRIVATE_GROUPS: usize = 1 << 16;

pub struct Data {
    pub tables: Vec<(&'static str, Arc<MemTable>)>,
    /// The one row that the case's query must give, or the [`checksums`] of its many.
    pub answer: Vec<i64>,
}

impl Data {
    pub fn generate(case: &Case) -> Result<Self> {
        let fact_key = |row| key_number(case, row);
        let facts = partitions(case.rows, case.key, fact_key, value, case.wide_columns())?;
        let weights = || table(partitions(case.keys, case.key, |row| row, weight, &[])?);
        let mut tables = Vec::new();
        let answer = match case.operator {
            Operator::GroupBy => grouped_answer(case),
            Operator::Join => {
                tables.push(("weights", weights()?));
                let product = |row| value(row) * weight(key_number(case, row));
                vec![case.rows.into(), sum_on_all_cores(case.rows, product)]
            }
            Operator::JoinRows => {
                tables.push(("weights", weights()?));
                let weights = sum_on_all_cores(case.rows, |row| weight(fact_key(row)));
                [checksums(&facts.concat()), vec![weights]].concat()
            }
            Operator::GroupByRows => checksums(&facts.concat()),
            Operator::Scan => {
                let max = |column: fn(u32) -> i64| (0..case.rows).into_par_iter().map(column).max();
                [max(integer_key), max(value)].into_iter().flatten().collect()
            }
            _ => sorted_answer(case),
        };
        tables.push(("facts", table(facts)?));
        Ok(Self { tables, answer })
    }
}

/// The number of rows, and for each column the sum of its integers' remainders or its strings' bytes.
pub fn checksums(batches: &[RecordBatch]) -> Vec<i64> {
    let checksum = |column: &ArrayRef| match column.as_primitive_opt::<Int64Type>() {
        Some(integers) => integers.iter().flatten().map(|it| it % CHECKSUM_PRIME).sum::<i64>(),
        None => column.as_string_view().iter().flatten().flat_map(str::bytes).map(i64::from).sum(),
    };
    let rows = batches.iter().map(|batch| batch.num_rows() as i64).sum();
    let columns = 0..batches.first().map_or(0, RecordBatch::num_columns);
    let sums = columns.map(|at| batches.par_iter().map(|batch| checksum(batch.column(at))).sum());
    iter::once(rows).chain(sums).collect()
}

fn table(partitions: Vec<Vec<RecordBatch>>) -> Result<Arc<MemTable>> {
    let first = partitions.iter().flatten().next().context("a table has no rows")?;
    Ok(Arc::new(MemTable::try_new(first.schema(), partitions)?))
}

/// Columns `k` and `v` and the wide ones, in a partition for each core.
fn partitions(
    rows: u32,
    key: Key,
    key_number: impl Fn(u32) -> u32 + Sync,
    value: impl Fn(u32) -> i64 + Sync,
    wide_columns: &[(u32, Key)],
) -> Result<Vec<Vec<RecordBatch>>> {
    let batch = |rows: Range<u32>| -> Result<RecordBatch> {
        let values = Arc::new(Int64Array::from_iter_values(rows.clone().map(&value)));
        let mut columns =
            vec![("k".to_owned(), keys(key, rows.clone(), &key_number)?), ("v".to_owned(), values)];
        for (at, &(values, key)) in wide_columns.iter().enumerate() {
            columns
                .push((format!("c{at}"), keys(key, rows.clone(), |row| wide_number(values, row))?));
        }
        Ok(RecordBatch::try_from_iter(columns)?)
    };
    let partitions = on_all_cores(rows, |share| {
        let starts = share.clone().step_by(BATCH_ROWS as usize);
        starts.map(|start| batch(start..start + BATCH_ROWS.min(share.end - start))).collect()
    });
    partitions.into_iter().collect()
}

fn keys(key: Key, rows: Range<u32>, number: impl Fn(u32) -> u32) -> Result<ArrayRef> {
    Ok(match key {
        Key::Integer => Arc::new(Int64Array::from_iter_values(rows.map(number).map(integer_key))),
        Key::Hour => {
            let times = rows.map(|row| time_key(number(row), row));
            Arc::new(TimestampMicrosecondArray::from_iter_values(times))
        }
        Key::String | Key::UpperCase => {
            let mut strings = StringViewBuilder::with_capacity(rows.len());
            for mut string in rows.map(number).map(string_key) {
                if key == Key::UpperCase {
                    string.make_ascii_uppercase();
                }
                strings.append_value(str::from_utf8(&string)?);
            }
            Arc::new(strings.finish())
        }
    })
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
