//! What the GPU cannot evaluate is computed on the CPU, and its join or aggregate stays on the GPU.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::exec_err;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::prelude::SessionConfig;

use crate::joins::KINDS;
use crate::support::{Pair, Run, many_rows};
use crate::tables::{mixed, scattered};

/// Has `picky(x)`, a user's function that gives `x` but fails on 7.
fn pair(partitions: usize) -> Pair {
    let config = SessionConfig::new().with_target_partitions(partitions).with_batch_size(16);
    let pair = Pair::with_config(config.set_bool("datafusion.optimizer.join_reordering", false));
    pair.register("a", scattered(&mixed(1, 90, 12)));
    pair.register("b", scattered(&mixed(2, 200, 15)));
    let picky = |arguments: &[ColumnarValue]| {
        let values: Int64Array =
            ColumnarValue::values_to_arrays(arguments)?[0].as_primitive::<Int64Type>().clone();
        match values.iter().any(|value| value == Some(7)) {
            true => exec_err!("picky saw a 7"),
            false => Ok(ColumnarValue::Array(Arc::new(values))),
        }
    };
    for ctx in [&pair.stock, &pair.gpu] {
        ctx.register_udf(create_udf(
            "picky",
            vec![DataType::Int64],
            DataType::Int64,
            Volatility::Immutable,
            Arc::new(picky),
        ));
    }
    pair
}

#[tokio::test]
async fn every_kind_of_join_with_such_keys_and_such_a_filter() {
    let pair = pair(3);
    let on = "ON picky(a.k * a.k) = picky(b.k * b.k) AND picky(10 * (a.small + b.small)) > 40";
    for (keyword, _, columns) in KINDS {
        let run = pair.check(&format!("SELECT {columns} FROM a {keyword} JOIN b {on}")).await;
        assert!(run.rows() > 0 && run.explained().contains("filter_on_cpu"));
    }
    for (outer, inner) in [("a", "b"), ("b", "a")] {
        let exists =
            format!("EXISTS (SELECT 1 FROM {inner} WHERE a.k = b.k AND a.text ILIKE b.text)");
        let sql = format!("SELECT id FROM {outer} WHERE flag OR {exists}");
        assert!(pair.check(&sql).await.explained().contains("Mark"));
    }
    pair.check(
        "SELECT count(*), max(a.id) FROM a FULL JOIN b ON a.k = b.k AND a.text ILIKE b.text",
    )
    .await;
}

#[tokio::test]
async fn such_a_filter_keeps_the_order_of_one_partition() {
    let sql = "SELECT a.id, value FROM a RIGHT JOIN generate_series(0, 6000) ON a.k = value % 20 AND gcd(a.id, value) = 3 ORDER BY value";
    let run = pair(1).compare(sql, Some(&[1])).await;
    assert!(run.explained().contains("filter_on_cpu") && !run.has("SortExec"));
}

#[tokio::test]
async fn a_function_sees_no_row_that_datafusion_keeps_from_it() {
    let pair = pair(3);
    for sql in [
        "SELECT picky(id), sum(picky(id + 0)) FROM a WHERE id <> 7 GROUP BY 1",
        "SELECT sum(picky(id)) FILTER (WHERE id <> 7), count(*) FROM a",
        "SELECT k, sum(CASE WHEN id <> 7 THEN picky(id) END) FROM a GROUP BY k",
        "SELECT a.id FROM a LEFT JOIN b ON a.id = 2 * b.id AND picky(a.id + 0 * b.id) > 3",
    ] {
        pair.check(sql).await;
    }
    for sql in [
        "SELECT sum(picky(id)) FROM a",
        "SELECT a.id FROM a JOIN b ON a.id = b.id AND picky(a.id + 0 * b.id) > 3",
    ] {
        assert!(
            Run::new(&pair.gpu, sql).await.err().unwrap().to_string().contains("picky saw a 7")
        );
    }
}

#[tokio::test]
async fn an_expression_too_deep_for_a_kernel_is_one_of_these() {
    let deep = (0..120).fold("k".to_owned(), |sum, _| format!("{sum} + id"));
    assert!(
        pair(3).check(&format!("SELECT sum({deep}) FROM a")).await.explained().contains("__cpu_1")
    );
}

/// DataFusion stops after its first small batch, long before the row that fails.
#[tokio::test]
async fn a_limit_is_met_before_a_later_row_fails() {
    let (pair, rows) = (pair(1), many_rows());
    let joined = |probe: &str| format!("FROM (VALUES (0), (1)) v(k) JOIN {probe} ON k = value % 2");
    let series = format!("generate_series(100, {rows})");
    for sql in [
        format!("SELECT value {} AND 1000 / (value - 900 + k) <> 77 LIMIT 5", joined(&series)),
        format!(
            "SELECT value {} LIMIT 5",
            joined(&format!("(SELECT value FROM {series} WHERE picky(907 - value) <> 0)"))
        ),
    ] {
        assert_eq!(pair.check(&sql).await.rows(), 5);
        assert!(Run::new(&pair.gpu, &sql.replace("LIMIT 5", "")).await.is_err());
    }
}

/// Each of DataFusion's batches has either the 7 or rows that are `live`, so its `AND` spares the 7.
/// Wherever the CPU gets its rows from the GPU, they are mixed.
#[tokio::test]
async fn and_and_or_spare_a_row_whatever_its_batch() {
    let pair = pair(1);
    let batch = |ids: std::ops::Range<i64>| {
        let live = BooleanArray::from(vec![!ids.contains(&7); 16]);
        let ids = Arc::new(Int64Array::from_iter_values(ids)) as ArrayRef;
        RecordBatch::try_from_iter([("id", ids), ("live", Arc::new(live))]).unwrap()
    };
    pair.register("t", vec![(-3..9).map(|n| batch(16 * n..16 * n + 16)).collect()]);
    let groups = "(SELECT id, bool_or(live) AS live, count(*) AS k FROM t GROUP BY id)";
    for test in ["live AND picky(id * k) > 9", "NOT live OR picky(id * k) > 9"] {
        for sql in [
            format!("SELECT id, {test} FROM {groups}"),
            format!(
                "SELECT id FROM {groups} WHERE ({}) AND k = 1",
                test.replace("live", "(live = (k > 0))")
            ),
            format!("SELECT {test}, count(*) FROM {groups} GROUP BY 1"),
            format!(
                "SELECT id FROM (VALUES (1)) v(one) LEFT JOIN {groups} ON k = one AND ({})",
                test.replace("live", "(live = (one > 0))").replace("* k", "* one")
            ),
            format!(
                "SELECT id FROM (VALUES (1)) v(one) FULL JOIN {groups} ON {}",
                test.replace("* k", "* one")
            ),
        ] {
            let plan = pair.check(&sql).await.explained();
            assert!(
                plan.contains("AND THEN")
                    || plan.contains("OR ELSE")
                    || plan.contains("filter_on_cpu"),
                "{plan}"
            );
        }
        let sql = format!("SELECT cardinality(array_agg(id) FILTER (WHERE {test})) FROM {groups}");
        assert!(!pair.compare(&sql, None).await.has("Gpu"));
    }
}

#[tokio::test]
async fn such_an_and_and_or_have_three_values() {
    let pair = pair(3);
    let groups = "(SELECT id, bool_or(flag) AS flag, max(k) AS k FROM b GROUP BY id)";
    let sql = format!(
        "SELECT id, flag AND gcd(k, 6) > 1, flag OR gcd(k, 6) > 1,
            (k > 3 OR gcd(k, 2) = 1) AND (flag OR gcd(id, 3) = 1) FROM {groups}"
    );
    let plan = pair.check(&sql).await.explained();
    assert!(plan.contains("AND THEN") && plan.contains("OR ELSE"), "{plan}");
}

#[tokio::test]
async fn such_a_filter_still_shows_its_equalities_to_a_window() {
    let sql = "SELECT id, row_number() OVER (PARTITION BY g ORDER BY id)
        FROM (SELECT id, count(*) AS n, max(k) AS g FROM b GROUP BY id) WHERE n > 0 AND gcd(n, id) > 0 AND g = 3";
    let run = pair(1).check(sql).await;
    assert!(run.rows() > 0 && run.explained().contains("AND THEN"), "{}", run.explained());
}
