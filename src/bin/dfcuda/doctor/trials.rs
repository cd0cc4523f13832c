//! Small queries that show whether the device works, and how fast it is fed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::catalog::MemTable;
use datafusion::prelude::{SessionConfig, SessionContext};

use crate::engine::Engine;

const JOIN_AND_GROUP: &str = "
    SELECT a.value % 7 AS k, count(*), sum(b.value)
    FROM range(1000) a JOIN range(5000) b ON a.value = b.value % 1500 GROUP BY k ORDER BY k";

const UPLOAD_PARTITIONS: u64 = 16;
const ROWS_PER_PARTITION: u64 = 1 << 22;
const EMULATED_ROWS_PER_PARTITION: u64 = 1 << 10;
/// The first also compiles, and pins memory.
const UPLOAD_RUNS: usize = 4;
/// An odd multiplier that spreads values over all 64 bits, so that no upload can narrow them.
const SPREAD: u64 = 0x9E37_79B9_7F4A_7C15;

pub async fn join_and_group(engine: &Engine) -> Result<String> {
    let answer = async |ctx: SessionContext| -> Result<String> {
        Ok(pretty_format_batches(&ctx.sql(JOIN_AND_GROUP).await?.collect().await?)?.to_string())
    };
    let found = answer(engine.session(SessionConfig::new())).await?;
    let expected = answer(SessionContext::new()).await?;
    ensure!(found == expected, "the GPU's answer is\n{found}\nand the CPU's\n{expected}");
    Ok("a join and a group-by give stock DataFusion's answer".into())
}

/// Times a whole query that does little but upload.
pub async fn upload(engine: &Engine, is_emulated: bool) -> Result<String> {
    let rows = if is_emulated { EMULATED_ROWS_PER_PARTITION } else { ROWS_PER_PARTITION };
    let partition = |index: u64| -> Result<_> {
        let values = (index * rows..(index + 1) * rows).map(|row| row.wrapping_mul(SPREAD));
        let column: ArrayRef = Arc::new(UInt64Array::from_iter_values(values));
        Ok(vec![RecordBatch::try_from_iter([("v", column)])?])
    };
    let partitions = (0..UPLOAD_PARTITIONS).map(partition).collect::<Result<Vec<_>>>()?;
    let ctx = engine.session(SessionConfig::new());
    ctx.register_table("t", Arc::new(MemTable::try_new(partitions[0][0].schema(), partitions)?))?;
    let mut best = Duration::MAX;
    for _ in 0..UPLOAD_RUNS {
        let start = Instant::now();
        ctx.sql("SELECT bit_xor(v) FROM t").await?.collect().await?;
        best = best.min(start.elapsed());
    }
    let bytes = UPLOAD_PARTITIONS * rows * size_of::<u64>() as u64;
    let rate = ByteSize((bytes as f64 / best.as_secs_f64()) as u64).display().si();
    Ok(format!("{rate}/s, in a query over {} of host memory", ByteSize(bytes)))
}
