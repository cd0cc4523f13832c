//! `EXPLAIN ANALYZE` gives each fused operator its rows, however often they went through a kernel.

use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionContext;
use datafusion_cuda::GpuCacheExt;

use crate::joins::{KINDS, in_written_order};
use crate::support::{Pair, Run, many_rows, tiny_gpu};
use crate::tables::{mixed, scattered};

async fn analyze(ctx: &SessionContext, sql: &str) -> Run {
    Run::new(ctx, &format!("EXPLAIN ANALYZE {sql}")).await.unwrap()
}

/// Of each operator with this name, from the top.
fn rows(plan: &dyn ExecutionPlan, name: &str) -> Vec<Option<usize>> {
    let own = (plan.name() == name).then(|| plan.metrics()?.output_rows());
    let below = plan.children().into_iter().flat_map(|child| rows(child.as_ref(), name));
    own.into_iter().chain(below).collect()
}

async fn check_against_stock(pair: &Pair, sql: &str) -> Run {
    let (stock, run) = (analyze(&pair.stock, sql).await, analyze(&pair.gpu, sql).await);
    run.assert_on_gpu();
    for name in ["HashJoinExec", "FilterExec"] {
        let counted = rows(run.plan.as_ref(), &format!("Gpu{name}"));
        assert_eq!(counted, rows(stock.plan.as_ref(), name), "{name} in {sql}\n{}", run.table());
    }
    run
}

#[tokio::test]
async fn joins_and_filters_count_as_on_the_cpu_also_in_parts() {
    let (ample, tiny) =
        (Pair::with_config(in_written_order()), Pair::on(tiny_gpu(), in_written_order()));
    for (pair, spills) in [(ample, false), (tiny, true)] {
        pair.register("a", scattered(&mixed(1, 9000, 6000)));
        pair.register("b", scattered(&mixed(2, 5000, 7000)));
        for (keyword, _, columns) in KINDS.into_iter().step_by(3) {
            let sql = format!(
                "SELECT {}, count(*) FROM a {keyword} JOIN (SELECT * FROM b WHERE small > 0) b ON a.k = b.k GROUP BY 1",
                columns.split(',').next().unwrap()
            );
            assert_eq!(check_against_stock(&pair, &sql).await.parts_spilled() > 0, spills);
        }
    }
}

#[tokio::test]
async fn rows_that_are_shared_out_or_wait_for_room_count_once() {
    for partitions in [1, 3] {
        let pair = Pair::with_config(in_written_order().with_target_partitions(partitions));
        pair.register("a", vec![vec![mixed(1, 2000, 3)]]);
        pair.register("b", vec![vec![mixed(2, 100, 3)]]);
        pair.register("c", vec![vec![mixed(3, 9, 3)]]);
        let inner = "SELECT a.id AS a, b.id AS b, a.k FROM a JOIN (SELECT * FROM b WHERE small > 0) b ON a.k = b.k";
        check_against_stock(&pair, &format!("SELECT a, b FROM c JOIN ({inner}) i ON c.k = i.k"))
            .await;
    }
}

#[tokio::test]
async fn over_cached_tables_a_top_k_and_a_second_try_count_nothing_twice() {
    let (pair, all) = (Pair::new(), many_rows());
    let sql = format!(
        "CREATE TABLE t AS SELECT value AS id, value * 7919 % {all} * 1000003 AS k, value % 2 AS odd FROM range({all})"
    );
    pair.gpu.sql(&sql).await.unwrap();
    pair.gpu.cache_on_gpu("t").await.unwrap();
    // The planner takes these filters to leave few groups, and gives them too few slots.
    let sql = "SELECT k, count(*) FROM t WHERE odd = 1 AND id % 2 = 1 AND id % 4 % 2 = 1 GROUP BY k ORDER BY k LIMIT 3";
    let run = analyze(&pair.gpu, sql).await;
    let counted = ["GpuScanExec", "GpuFilterExec", "GpuAggregateExec"]
        .map(|name| rows(run.plan.as_ref(), name));
    assert_eq!(counted, [all, all / 2, all / 2].map(|rows| [Some(rows)]), "{}", run.table());
    assert!(run.has("GpuTopKExec"));
}

#[tokio::test]
async fn a_plain_query_counts_only_its_result() {
    let run = Pair::new().check("SELECT count(*) FROM range(9) WHERE value % 2 = 0").await;
    assert_eq!(rows(run.plan.as_ref(), "GpuFilterExec"), [None]);
}
