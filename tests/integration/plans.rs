//! What the rule replaces, what it leaves, and what it keeps true for the operators above.

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::MemTable;
use datafusion::functions_aggregate::min_max::MaxAccumulator;
use datafusion::logical_expr::{Volatility, create_udaf};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::prelude::{SessionConfig, col};
use futures::{StreamExt, TryStreamExt};

use crate::support::{Pair, Run, many_rows, metric};
use crate::tables::{mixed, scattered};

fn pair_with(partitions: usize) -> Pair {
    let pair = Pair::with_config(
        SessionConfig::new().with_target_partitions(partitions).with_batch_size(64),
    );
    pair.register("a", scattered(&mixed(1, 100, 40)));
    pair.register("b", scattered(&mixed(2, 900, 30)));
    pair
}

#[tokio::test]
async fn a_region_has_its_filters_and_projections_and_no_exchanges() {
    let sql =
        "SELECT a.text, sum(b.small * 2) + 1 AS total FROM a JOIN b ON a.k = b.k AND a.id < b.id
        WHERE b.flag GROUP BY a.text HAVING count(*) > 1";
    insta::assert_snapshot!(pair_with(3).check(sql).await.explained(), @r"
    GpuProjectionExec: expr=[text@0 as text, sum(b.small * Int64(2))@1 + 1 as total], join_order=hash(id#2, id)
      GpuFilterExec: predicate=count(Int64(1))@2 > 1
        GpuAggregateExec: gby=[text@0 as text], aggr=[sum(b.small * Int64(2)), count(Int64(1))]
          GpuHashJoinExec: join_type=Inner, on=[(k@1, k@1)], filter=id@0 < id@1
            GpuFilterExec: predicate=flag@3
              DataSourceExec: partitions=3, partition_sizes=[1, 1, 2]
            DataSourceExec: partitions=3, partition_sizes=[1, 1, 2]
    ");
}

#[tokio::test]
async fn what_cannot_be_exact_stays_on_the_cpu_with_the_reason() {
    let pair = pair_with(3);

    let refusals = [
        (
            "SELECT array_agg(DISTINCT small ORDER BY small) FROM a",
            "AggregateExec stays on the CPU: array_agg(DISTINCT a.small)",
        ),
        (
            "SELECT k, nth_value(id, 2 ORDER BY id DESC) FROM a GROUP BY k",
            "NULLS FIRST] has no GPU",
        ),
        ("SELECT sum(arrow_cast(k, 'Decimal256(50, 0)')) FROM a", "for Decimal256(50, 0)"),
    ];
    for (sql, reason) in refusals {
        pair.gpu.sql("SET gpu.mode = 'always'").await.unwrap();
        pair.compare(sql, Some(&[])).await;
        pair.gpu.sql("SET gpu.mode = 'require'").await.unwrap();
        let error = Run::new(&pair.gpu, sql).await.err().expect(sql).to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[tokio::test]
async fn a_users_function_named_sum_is_not_taken_for_sum() {
    let pair = pair_with(3);
    for ctx in [&pair.stock, &pair.gpu] {
        let max = Arc::new(|_: datafusion::logical_expr::function::AccumulatorArgs| {
            Ok(Box::new(MaxAccumulator::try_new(&DataType::Int64)?) as _)
        });
        let ty = DataType::Int64;
        ctx.register_udaf(create_udaf(
            "sum",
            vec![ty.clone()],
            Arc::new(ty.clone()),
            Volatility::Immutable,
            max,
            Arc::new(vec![ty]),
        ));
    }
    assert!(
        pair.compare("SELECT flag, sum(id) FROM b GROUP BY flag", Some(&[]))
            .await
            .has("AggregateExec")
    );
}

#[tokio::test]
async fn an_unsupported_filter_splits_the_region_but_keeps_both_parts() {
    let sql = "SELECT a.k, count(*) FROM a JOIN b ON a.k = b.k WHERE reverse(b.text) LIKE '%a' GROUP BY a.k";
    assert!(pair_with(3).check(sql).await.has("FilterExec"));
}

#[tokio::test]
async fn sorted_groups_stream_from_the_cpu_rather_than_be_sorted_again() {
    let sql =
        "SELECT value, count(*) FROM range(1000000000000) GROUP BY value ORDER BY value LIMIT 3";
    assert!(pair_with(1).compare(sql, None).await.has("AggregateExec"));
}

#[tokio::test]
async fn cpu_parents_get_the_partitioning_they_were_promised() {
    let pair = pair_with(3);
    let groups = "(SELECT k, flag, count(*) AS c FROM b GROUP BY k, flag)";
    for sql in [
        format!("SELECT k, flag, approx_median(c) FROM {groups} GROUP BY k, flag"),
        "SELECT k, approx_median(c) OVER (PARTITION BY k ORDER BY c) FROM (SELECT k, count(*) AS c FROM b GROUP BY k)".into(),
        format!("SELECT k, flag, approx_median(c) FROM (SELECT * FROM {groups} UNION ALL SELECT * FROM {groups}) GROUP BY k, flag"),
    ] {
        let run = pair.compare(&sql, Some(&[])).await;
        assert!(metric(run.plan.as_ref(), "kernel_launches") > 0, "{}", run.explained());
    }
}

#[tokio::test]
async fn order_by_holds_where_datafusion_dropped_or_moved_the_sort() {
    for partitions in [1, 3] {
        let pair = pair_with(partitions);
        pair.gpu.sql("SET gpu.mode = 'require'").await.unwrap();
        for sql in [
            "SELECT value FROM a JOIN generate_series(0, 9000) ON a.k = value % 50 ORDER BY value",
            "SELECT b.id FROM a JOIN b ON a.k = b.k ORDER BY b.id DESC",
            "SELECT b.id FROM a JOIN b ON a.k = b.k ORDER BY b.id LIMIT 70",
            "SELECT value, count(*) FROM generate_series(0, 9000) GROUP BY value ORDER BY value",
        ] {
            pair.compare(sql, None).await.assert_on_gpu();
        }
    }
}

/// DataFusion drops a sort that its input's order makes needless, and then the sort's columns.
#[tokio::test]
async fn order_holds_when_no_plan_shows_it() {
    for partitions in [1, 3] {
        let pair = pair_with(partitions);
        for (name, rows) in [("sorted_a", 60), ("sorted_b", many_rows())] {
            let batch = mixed(3, rows, 30);
            let table = MemTable::try_new(batch.schema(), vec![vec![batch]]).unwrap();
            let table = Arc::new(table.with_sort_order(vec![vec![col("id").sort(true, false)]]));
            for ctx in [&pair.stock, &pair.gpu] {
                ctx.register_table(name, table.clone()).unwrap();
            }
        }
        let join = "sorted_a a JOIN sorted_b b ON a.k = b.k";
        for sql in [
            format!("SELECT b.text AS t, b.k FROM {join} WHERE b.small > 3 ORDER BY b.id"),
            format!("SELECT a.text AS t, b.flag FROM {join} ORDER BY b.id, a.id LIMIT 9000"),
            format!(
                "SELECT sum(x) FROM (SELECT a.i16 AS x FROM {join} ORDER BY b.id, a.id LIMIT 99)"
            ),
            "SELECT b.text FROM a RIGHT JOIN b ON a.k = b.k ORDER BY b.id".into(),
            "SELECT text FROM b WHERE k IN (SELECT k FROM a WHERE flag) ORDER BY id DESC".into(),
            "SELECT b.text FROM a x JOIN (a JOIN b ON a.k = b.k) ON x.id = b.small ORDER BY b.id"
                .into(),
        ] {
            pair.compare(&sql, None).await.assert_on_gpu();
        }
    }
}

#[tokio::test]
async fn a_limit_stops_an_ordered_join_early_whatever_its_input_and_fan_out() {
    let pair = Pair::with_config(SessionConfig::new().with_target_partitions(1));
    let sql = "SELECT x.value, y.value FROM generate_series(1, 50000) x
        JOIN generate_series(1, 1000000000000) y ON x.value % 2 = y.value % 2 LIMIT 30000";
    let run = pair.compare(sql, None).await;
    assert!(run.explained().contains("keeps_order") && run.rows() == 30_000);
}

#[tokio::test]
async fn a_limit_pushed_into_the_join_holds() {
    for partitions in [1, 3] {
        let run = Run::new(
            &pair_with(partitions).gpu,
            "SELECT a.id, b.id FROM a JOIN b ON a.k = b.k LIMIT 77",
        )
        .await;
        let run = run.unwrap();
        run.assert_on_gpu();
        assert_eq!(run.rows(), 77);
    }
}

#[tokio::test]
async fn a_recursive_query_builds_afresh_each_round() {
    let sql = "WITH RECURSIVE walk AS (
        SELECT CAST(0 AS BIGINT) AS id UNION ALL SELECT a.id FROM walk JOIN a ON a.id = walk.id + 9)
        SELECT id FROM walk";
    let run = pair_with(3).compare(sql, Some(&[])).await;
    assert!(run.has("GpuHashJoinExec") && run.rows() == 12);
}

#[tokio::test]
async fn partitions_may_be_read_one_after_another_and_all_see_an_error() {
    let pair = pair_with(3);
    for (divisor, succeeds) in [("2", true), ("(id - 500)", false)] {
        let sql = format!("SELECT id, sum(10 / {divisor}) FROM b GROUP BY id");
        let plan = pair.gpu.sql(&sql).await.unwrap().create_physical_plan().await.unwrap();
        assert_eq!(plan.output_partitioning().partition_count(), 3);
        let mut rows = 0;
        for partition in 0..3 {
            let batches =
                plan.execute(partition, pair.gpu.task_ctx()).unwrap().try_collect::<Vec<_>>().await;
            assert_eq!(batches.is_ok(), succeeds);
            rows += batches.unwrap_or_default().iter().map(|batch| batch.num_rows()).sum::<usize>();
        }
        assert_eq!(rows, if succeeds { 900 } else { 0 });
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn dropping_the_stream_stops_the_work() {
    let pair = pair_with(1);
    let sql =
        "SELECT a.id, value FROM a JOIN generate_series(0, 1000000000000) ON a.k = value % 50";
    let plan = pair.gpu.sql(sql).await.unwrap().create_physical_plan().await.unwrap();
    let launches = || metric(plan.as_ref(), "kernel_launches");
    let mut stream = plan.execute(0, pair.gpu.task_ctx()).unwrap();
    while launches() < 4 {
        tokio::select! {
            first = stream.next() => drop(first),
            () = tokio::time::sleep(Duration::from_millis(20)) => {}
        }
    }
    drop(stream);
    tokio::time::sleep(Duration::from_millis(1500)).await;
    let stopped_at = launches();
    tokio::time::sleep(Duration::from_millis(500)).await;
    assert_eq!(launches(), stopped_at);
}

#[tokio::test]
async fn an_error_in_an_input_reaches_the_caller() {
    let sql = "SELECT count(*) FROM b WHERE CAST(text AS INT) > 0";
    let error = Run::new(&pair_with(3).gpu, sql).await.err().unwrap();
    assert!(error.to_string().contains("Cannot cast string"), "{error}");
}

#[test]
fn regions_do_not_starve_a_small_blocking_pool() {
    let runtime = tokio::runtime::Builder::new_current_thread().max_blocking_threads(1).build();
    let branch = "SELECT flag, count(*) FROM b GROUP BY flag";
    let run = runtime.unwrap().block_on(pair_with(3).check(&[branch; 4].join(" UNION ALL ")));
    assert_eq!(run.rows(), 12);
}

#[tokio::test]
async fn partitions_of_two_runs_never_mix() {
    let pair = pair_with(3);
    let query = pair.gpu.sql("SELECT id, count(*) FROM b GROUP BY id").await.unwrap();
    let plan = query.create_physical_plan().await.unwrap();
    let execute = |partition| plan.execute(partition, pair.gpu.task_ctx()).is_ok();
    assert_eq!([0, 0, 1, 2, 0].map(execute), [true, false, true, true, true]);
}
