//! Sorts with a limit, whose input is thinned out on the device.

use datafusion::physical_plan::ExecutionPlan;

use super::cached;
use crate::support::Pair;

const TABLE: &str = "SELECT value AS id, value * 7919 % 10007 AS k, nullif(value % 5, 3) AS few, \
                     value * 6364136223846793005 AS wide, 'a long prefix ' || (value % 997) AS text, \
                     CAST(value * 31 % 10007 - 5000 AS DECIMAL(38, 0)) * 10000000000000000 AS huge, \
                     CASE value % 1000 WHEN 0 THEN CAST('NaN' AS DOUBLE) WHEN 1 THEN -0.0 WHEN 2 THEN 0.0 \
                     WHEN 3 THEN NULL ELSE value * 13 % 10007 / 8.0 END AS x FROM range(10000)";

/// The CPU sorts, so that the top-k ends its region and counts its rows.
async fn pair() -> Pair {
    let pair = cached(&[("t", TABLE)]).await;
    pair.gpu.sql("SET gpu.sorts = false").await.unwrap();
    pair
}

fn rows_kept(plan: &dyn ExecutionPlan) -> Option<usize> {
    match plan.name() {
        "GpuTopKExec" => plan.metrics()?.output_rows(),
        _ => plan.children().into_iter().find_map(|child| rows_kept(child.as_ref())),
    }
}

#[tokio::test]
async fn little_more_than_the_limit_leaves_the_device() {
    let pair = pair().await;
    for sql in [
        "SELECT id FROM t ORDER BY k DESC LIMIT 20",
        "SELECT id FROM t ORDER BY few NULLS FIRST, k LIMIT 15 OFFSET 5",
        "SELECT id FROM t ORDER BY wide LIMIT 20",
        "SELECT id FROM t ORDER BY x DESC NULLS LAST, id LIMIT 20",
        "SELECT k / 2, sum(id) FROM t GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 20",
    ] {
        let run = pair.compare(sql, None).await;
        let kept = rows_kept(run.plan.as_ref());
        assert!(matches!(kept, Some(20..60)), "{kept:?} rows of {sql}\n{}", run.explained());
    }
}

#[tokio::test]
async fn rows_that_tie_in_rank_are_all_kept() {
    let pair = pair().await;
    for order in [
        "few DESC, text",
        "text DESC",
        "huge",
        "huge DESC",
        "x",
        "x NULLS FIRST",
        "few > 1, wide DESC",
    ] {
        let sql = format!("SELECT id FROM t ORDER BY {order}, id DESC LIMIT 12");
        let run = pair.compare(&sql, None).await;
        assert!(rows_kept(run.plan.as_ref()) >= Some(12), "{}", run.explained());
    }
}

#[tokio::test]
async fn a_limit_above_the_number_of_rows_keeps_them_all() {
    let pair = pair().await;
    let run = pair.compare("SELECT id FROM t WHERE k < 7 ORDER BY wide LIMIT 2000", None).await;
    assert_eq!(rows_kept(run.plan.as_ref()), Some(run.rows()));
}
