//! Ranks under a filter, whose input is thinned out before it is sorted.

use datafusion::physical_plan::ExecutionPlan;

use super::cached;
use crate::random::Dice;
use crate::sorts::direction;
use crate::support::{Pair, Run};
use crate::tables::mixed;

const TABLE: &str = "SELECT value AS id, nullif(value % 50, 3) AS g, 'name ' || (value % 7) AS name, \
                     value * 7919 % 10007 AS k, value * 31 % 10007 / 300 AS tied, value * 1000003 AS sparse \
                     FROM range(10000)";

fn rows_sorted(plan: &dyn ExecutionPlan) -> Option<usize> {
    match plan.name() {
        "GpuWindowExec" => plan.metrics()?.output_rows(),
        _ => plan.children().into_iter().find_map(|child| rows_sorted(child.as_ref())),
    }
}

fn query(call: &str, over: &str, from: &str, test: &str) -> String {
    format!("SELECT id, r FROM (SELECT *, {call} OVER ({over}) AS r FROM {from}) WHERE {test}")
}

#[tokio::test]
async fn most_rows_are_not_sorted() {
    let pair = cached(&[("t", TABLE)]).await;
    let joined = "(SELECT a.id, b.g, a.k FROM t a LEFT JOIN t b ON a.k = b.id)";
    let groups = "(SELECT min(id) AS id, max(g) AS g, k FROM t GROUP BY k)";
    for (call, over, from, test) in [
        ("row_number()", "PARTITION BY g ORDER BY k DESC", "t", "r <= 3"),
        ("row_number()", "PARTITION BY name, g % 2 = 0 ORDER BY id DESC", "t", "r = 1"),
        ("row_number()", "ORDER BY k", "t", "r BETWEEN 2 AND 5 AND id > 9"),
        ("rank()", "PARTITION BY name ORDER BY tied", "t", "r < 3"),
        ("dense_rank()", "PARTITION BY g ORDER BY tied DESC", "t", "r IN (1, 2)"),
        ("rank()", "PARTITION BY g ORDER BY k", joined, "3 > r"),
        ("rank()", "PARTITION BY g ORDER BY k", groups, "r <= 2"),
    ] {
        let sql = query(call, over, from, test);
        pair.check(&sql).await;
        let run = Run::new(&pair.gpu, &format!("EXPLAIN ANALYZE {sql}")).await.unwrap();
        let sorted = rows_sorted(run.plan.as_ref());
        assert!(matches!(sorted, Some(..2500)), "{sorted:?} rows of {sql}\n{}", run.explained());
    }
}

#[tokio::test]
async fn all_are_sorted_if_later_rows_may_matter() {
    let pair = cached(&[("t", TABLE)]).await;
    pair.use_kernels("interpreted").await;
    let over = "PARTITION BY g ORDER BY k";
    let with_next =
        format!("SELECT id, rank() OVER ({over}) AS r, lead(id, 50) OVER ({over}) FROM t");
    for sql in [
        query("rank()", over, "t", "r > 3"),
        query("rank()", over, "t", "r <= 3 OR id < 99"),
        query("rank()", over, "t", "r <> 3 AND id < 99"),
        query("rank()", over, "t", "r <= 150"),
        query("ntile(9)", over, "t", "r <= 2"),
        query("rank()", "PARTITION BY sparse ORDER BY k", "t", "r = 1"),
        format!("SELECT * FROM ({with_next}) WHERE r <= 3"),
    ] {
        assert_eq!(pair.check(&sql).await.pipelines("top-k"), 0, "{sql}");
    }
}

#[tokio::test]
async fn any_keys_in_any_directions() {
    let rows = mixed(1, 4500, 2000);
    let pair = Pair::new().with_twin_tables(&rows).await;
    pair.use_kernels("interpreted").await;
    for (case, field) in (0..).zip(rows.schema().fields()) {
        let dice = &mut Dice(case);
        let partition = dice.pick(&["flag", "text", "small", "flag, viewed"]);
        let first = format!("{} {}", field.name(), direction(dice));
        let second = dice.pick(&["", ", k DESC", ", f64 NULLS FIRST"]);
        let over = format!("PARTITION BY {partition} ORDER BY {first}{second}");
        let (call, test) = (dice.pick(&["rank()", "dense_rank()"]), dice.pick(&["r = 1", "r < 4"]));
        let sql = query(call, &over, "cached", test);
        let has_order = !partition.contains(field.name().as_str()) || !second.is_empty();
        assert!(pair.check(&sql).await.pipelines("top-k") > 0 || !has_order, "{sql}");
    }
}
