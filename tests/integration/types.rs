//! Layouts that Arrow's own kernels handle unevenly.

use std::sync::Arc;

use datafusion::arrow::array::*;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Int32Type, UnionFields};
use datafusion::prelude::SessionConfig;

use crate::support::Pair;

/// A table `t` of row numbers `k` and this column `c`.
fn pair(column: impl Array + 'static) -> Pair {
    let config = SessionConfig::new().set_bool("datafusion.optimizer.join_reordering", false);
    let pair = Pair::with_config(config.with_target_partitions(3));
    let numbers = Arc::new(Int64Array::from_iter_values(0..column.len() as i64));
    let columns: [(_, ArrayRef, _); 2] = [("k", numbers, false), ("c", Arc::new(column), true)];
    pair.register("t", vec![vec![RecordBatch::try_from_iter_with_nullable(columns).unwrap()]]);
    pair
}

#[tokio::test]
async fn a_null_among_a_dictionarys_values_is_a_null() {
    for values in [DataType::Utf8, DataType::Binary, DataType::LargeUtf8, DataType::Int64] {
        let values = cast(&StringArray::from(vec![None, Some("7")]), &values).unwrap();
        let pair = pair(DictionaryArray::new(
            Int32Array::from(vec![Some(0), Some(1), None, Some(0)]),
            values,
        ));
        pair.check("SELECT k % 2, count(c), min(c) FROM t GROUP BY 1").await;
        assert_eq!(pair.check("SELECT t.c FROM t JOIN t u ON t.c = u.c").await.rows(), 1);
    }
}

#[tokio::test]
async fn runs_and_unions_are_carried_and_a_missing_one_is_null() {
    let runs = || RunArray::<Int32Type>::from_iter([Some("a"), Some("a"), None, Some("b")]);
    let members = [Field::new("i", DataType::Int32, true), Field::new("s", DataType::Utf8, true)];
    let children: Vec<ArrayRef> = vec![
        Arc::new(Int32Array::from(vec![Some(1), None])),
        Arc::new(StringArray::from(vec!["x"])),
    ];
    let union = UnionArray::try_new(
        UnionFields::from_fields(members),
        vec![0, 1, 0].into(),
        Some(vec![0, 0, 1].into()),
        children,
    );
    for pair in [pair(runs()), pair(union.unwrap())] {
        pair.check("SELECT k, c FROM t JOIN range(9) ON k = value").await;
    }
    let sql = "SELECT k, c, value FROM t RIGHT JOIN range(3) ON k = value AND gcd(k, value) = 99";
    pair(runs()).check(sql).await;
}

#[tokio::test]
async fn a_dictionary_that_could_not_be_made_again_keeps_its_operator_on_the_cpu() {
    let truths = || Arc::new(BooleanArray::from(vec![false, true]));
    let narrow =
        DictionaryArray::new(Int8Array::from_iter_values((0..300).map(|n| n as i8 & 1)), truths());
    let wide = DictionaryArray::new(Int32Array::from(vec![0, 1, 1]), truths());
    let nested = StructArray::try_from(vec![("d", Arc::new(wide.clone()) as ArrayRef)]).unwrap();
    let sql = "SELECT k, c FROM t JOIN range(300) ON k = value ORDER BY k % 7, k";
    for (pair, on_gpu) in [(pair(narrow), false), (pair(nested), false), (pair(wide), true)] {
        assert_eq!(pair.compare(sql, None).await.has("GpuHashJoinExec"), on_gpu);
    }
}
