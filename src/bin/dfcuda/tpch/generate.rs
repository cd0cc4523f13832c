//! Generates the TPC-H tables, on all cores.

use std::ops::RangeInclusive;

use anyhow::Result;
use datafusion::arrow::array::RecordBatchReader;
use datafusion::arrow::datatypes::SchemaRef;
use rayon::prelude::*;
use tpchgen::generators as rows;
use tpchgen_arrow as batches;

pub const TABLES: [&str; 8] =
    ["region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem"];

/// The generator needs a few suppliers, and the TPC defines no scale above 100,000.
pub const SCALES: RangeInclusive<f64> = 0.001..=100_000.0;

/// Planning over a `MemTable` visits every batch several times, so batches are large.
pub const BATCH_ROWS: usize = 1 << 18;

type Batches = Box<dyn RecordBatchReader>;

pub fn schema(name: &str) -> SchemaRef {
    reader(name, 1.0, 1, 1, BATCH_ROWS).schema()
}

/// Gives each core a numbered part of the table to consume. The parts follow one another.
pub fn in_parts<T: Send>(
    name: &str,
    scale: f64,
    batch_rows: usize,
    consume: impl Fn(i32, Batches) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let cores = rayon::current_num_threads() as i32;
    let parts = if matches!(name, "region" | "nation") { 1 } else { cores };
    let generate = |part| consume(part, reader(name, scale, part, parts, batch_rows));
    (1..=parts).into_par_iter().map(generate).collect()
}

fn reader(name: &str, scale: f64, part: i32, parts: i32, batch_rows: usize) -> Batches {
    macro_rules! reader {
        ($batches:ident, $rows:ident) => {
            Box::new(
                batches::$batches::new(rows::$rows::new(scale, part, parts))
                    .with_batch_size(batch_rows),
            )
        };
    }
    match name {
        "region" => reader!(RegionArrow, RegionGenerator),
        "nation" => reader!(NationArrow, NationGenerator),
        "supplier" => reader!(SupplierArrow, SupplierGenerator),
        "customer" => reader!(CustomerArrow, CustomerGenerator),
        "part" => reader!(PartArrow, PartGenerator),
        "partsupp" => reader!(PartSuppArrow, PartSuppGenerator),
        "orders" => reader!(OrderArrow, OrderGenerator),
        _ => reader!(LineItemArrow, LineItemGenerator),
    }
}
