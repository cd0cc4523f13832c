//! The estimates must equal DataFusion's, to the last digit.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::arrow::datatypes::TimeUnit;

use crate::support::{Pair, Run, config, many_rows, tiny_gpu};
use crate::tables::{mixed, scattered};

/// `k` has a few values, and `v` has these in the type.
fn rows(values: &ArrayRef, data_type: &DataType) -> RecordBatch {
    let keys =
        Int64Array::from_iter_values((0..values.len() as i64).map(|row| (row + 1).ilog2().into()));
    RecordBatch::try_from_iter([
        ("k", Arc::new(keys) as _),
        ("v", cast(values, data_type).unwrap()),
    ])
    .unwrap()
}

/// With a thousand values or more, registers collide, so another hash would give another estimate.
async fn check_types(values: ArrayRef, types: &[DataType]) {
    for data_type in types {
        let pair = Pair::new().with_twin_tables(&rows(&values, data_type)).await;
        pair.use_kernels("interpreted").await;
        pair.check("SELECT approx_distinct(v) FROM cached").await;
        pair.check("SELECT k, approx_distinct(v) FROM host GROUP BY k").await;
    }
}

#[tokio::test]
async fn of_numbers() {
    let values = (0..many_rows() as i64).map(|row| (row % 9 > 0).then_some(row % 30_000 - 5000));
    let moment = Timestamp(TimeUnit::Second, None);
    let types =
        [Int16, Int32, UInt32, Int64, UInt64, Date32, moment, Decimal64(9, 1), Decimal128(38, 25)];
    check_types(Arc::new(Int64Array::from_iter(values)), &types).await;
}

/// Each range of lengths is hashed in its own way.
#[tokio::test]
async fn of_strings() {
    let types = [Utf8, LargeUtf8, Utf8View, Binary, BinaryView];
    for lengths in [0..17, 17..129, 129..500] {
        let string = |row: usize| {
            let digits = (row as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).to_string();
            digits.chars().cycle().take(lengths.start + row % lengths.len()).collect::<String>()
        };
        let values = (0..4200).map(|row| (row % 23 > 0).then(|| string(row)));
        check_types(Arc::new(StringArray::from_iter(values)), &types).await;
    }
}

/// The first hashes to 0, which has the top rank.
#[tokio::test]
async fn of_a_value_with_the_top_rank() {
    let values = (0..2000).map(|row| 0x082e_fa98_ec4e_6c89 + row);
    check_types(Arc::new(Int64Array::from_iter_values(values)), &[Int64]).await;
}

#[tokio::test]
async fn beside_other_calls_and_in_each_form() {
    let pair = Pair::new().with_twin_tables(&mixed(1, 3000, 3)).await;
    let calls = "approx_distinct(id), approx_distinct(viewed) FILTER (WHERE small > 0), count(DISTINCT id), \
                 approx_distinct(flag), approx_distinct(DISTINCT u8), approx_distinct(id + k), sum(small)";
    pair.check("SELECT flag, approx_distinct(id), approx_distinct(text) FROM cached GROUP BY flag")
        .await;
    pair.use_kernels("interpreted").await;
    for table in ["cached", "host"] {
        for rest in ["", "WHERE id % 2 = 2", "GROUP BY k", "GROUP BY ROLLUP (k, flag)"] {
            pair.check(&format!("SELECT {calls} FROM {table} {rest}")).await;
        }
        pair.check(&format!("SELECT approx_distinct(id), median(plain) FROM {table} GROUP BY k"))
            .await;
    }
}

#[tokio::test]
async fn its_registers_spill() {
    let pair = Pair::on(tiny_gpu(), config());
    pair.register("t", scattered(&mixed(1, 9000, 3)));
    pair.use_kernels("interpreted").await;
    assert!(
        pair.check("SELECT k, approx_distinct(id) FROM t GROUP BY k").await.parts_spilled() > 0
    );
}

#[tokio::test]
async fn the_cpu_keeps_windows_and_the_types_that_it_refuses() {
    let pair = Pair::new().with_twin_tables(&mixed(1, 300, 3)).await;
    let run =
        pair.compare("SELECT approx_distinct(id) OVER (PARTITION BY k) FROM host", Some(&[])).await;
    assert!(!run.has("GpuWindowExec"));
    for value in ["f64", "arrow_cast(text, 'Dictionary(Int32, Utf8)')"] {
        let sql = format!("SELECT approx_distinct({value}) FROM host");
        let [ours, theirs] = [Run::new(&pair.gpu, &sql).await, Run::new(&pair.stock, &sql).await];
        assert_eq!(ours.is_ok(), theirs.is_ok(), "{sql}");
    }
}
