//! How a user finds out what runs where, and why.

use datafusion::physical_plan::collect;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_cuda::plan_with_cpu_reasons;

use crate::promises::run_all;
use crate::support::{Run, gpu, session};

const JOIN: &str = "FROM t a JOIN t b ON a.k = b.k";

async fn session_with(setting: &str) -> SessionContext {
    let config = SessionConfig::new().with_target_partitions(1).with_information_schema(true);
    let ctx = session(gpu(), config);
    ctx.sql("CREATE TABLE t (k INT, v INT) AS VALUES (1, 10), (2, 20)").await.unwrap();
    run_all(&ctx, &format!("SET {setting}")).await;
    ctx
}

/// `expected` has the start of each operator's line, and a part of its reason.
async fn check_reasons(setting: &str, sql: &str, expected: &[(&str, &str)]) {
    let frame = session_with(setting).await.sql(sql).await.unwrap();
    let (_, reasons) = plan_with_cpu_reasons(frame).await.unwrap();
    assert_eq!(reasons.len(), expected.len(), "{sql}: {reasons:?}");
    for (found, (operator, reason)) in reasons.iter().zip(expected) {
        assert!(found.operator.starts_with(operator) && found.reason.contains(reason), "{found}");
    }
}

#[tokio::test]
async fn each_operator_on_the_cpu_has_one_reason() {
    let (always, median) = ("gpu.mode = 'always'", format!("SELECT approx_median(a.v) {JOIN}"));
    let unsupported =
        ("AggregateExec: mode=Single", "approx_median(a.v) has no GPU implementation");
    check_reasons(always, &format!("SELECT sum(a.v) {JOIN}"), &[]).await;
    for prefix in ["", "EXPLAIN", "EXPLAIN FORMAT TREE", "EXPLAIN ANALYZE"] {
        check_reasons(always, &format!("{prefix} {median}"), &[unsupported]).await;
    }
    check_reasons("gpu.mode = 'require'", &format!("EXPLAIN {median}"), &[unsupported]).await;
    let join = |reason| ("HashJoinExec", reason);
    let small = [("AggregateExec", "too little work"), join("too little work")];
    check_reasons("gpu.mode = 'auto'", &median, &small).await;
    let no_joins = format!("{always}; SET gpu.joins = false");
    check_reasons(&no_joins, &median, &[unsupported, join("gpu.joins is false")]).await;
    check_reasons("gpu.mode = 'off'", &median, &[("AggregateExec", "off"), join("off")]).await;
    let unequal = "SELECT * FROM t a JOIN t b ON a.k < b.k";
    check_reasons(always, unequal, &[]).await;
    check_reasons(&no_joins, unequal, &[("NestedLoopJoinExec", "gpu.joins is false")]).await;
}

#[tokio::test]
async fn require_lets_no_kind_of_join_run_on_the_cpu() {
    let unequal = "SELECT * FROM t a JOIN t b ON a.k < b.k";
    for (operator, setting, sql) in [
        ("NestedLoopJoinExec", "prefer_hash_join = true", unequal),
        ("CrossJoinExec", "prefer_hash_join = true", "SELECT * FROM t a, t b"),
        ("PiecewiseMergeJoinExec", "enable_piecewise_merge_join = true", unequal),
        ("SortMergeJoinExec", "prefer_hash_join = false", &format!("SELECT sum(a.v) {JOIN}")),
    ] {
        let ctx = session_with(&format!("datafusion.optimizer.{setting}")).await;
        ctx.sql("SET datafusion.execution.target_partitions = 2").await.unwrap();
        ctx.sql("SET gpu.mode = 'off'").await.unwrap();
        let stock = Run::new(&ctx, sql).await.unwrap();
        assert!(
            stock.explained().contains(operator.trim_end_matches("Exec")),
            "{}",
            stock.explained()
        );
        ctx.sql("SET gpu.mode = 'require'").await.unwrap();
        let run = Run::new(&ctx, sql).await;
        if operator == "PiecewiseMergeJoinExec" {
            let error = run.err().expect(operator).to_string();
            assert!(error.contains("stays on the CPU: it has no GPU implementation"), "{error}");
        } else {
            run.expect(operator).assert_on_gpu();
        }
    }
}

#[tokio::test]
async fn the_plan_that_comes_with_the_reasons_runs() {
    let ctx = session_with("gpu.mode = 'require'").await;
    let frame = ctx.sql("SELECT sum(v) FROM t").await.unwrap();
    let (plan, _) = plan_with_cpu_reasons(frame).await.unwrap();
    let run = Run { batches: collect(plan.clone(), ctx.task_ctx()).await.unwrap(), plan };
    run.assert_on_gpu();
    assert!(run.table().contains("| 30 "));
}

#[tokio::test]
async fn a_session_without_the_rule_is_not_said_to_be_on_the_gpu() {
    let frame = SessionContext::new().sql("SELECT 1").await.unwrap();
    assert!(plan_with_cpu_reasons(frame).await.unwrap_err().to_string().contains("with_gpu"));
}

#[tokio::test]
async fn both_formats_show_keys_aggregates_and_filters() {
    let ctx = session_with("datafusion.explain.physical_plan_only = true").await;
    let sql = format!("SELECT a.k, sum(b.v) {JOIN} AND a.v <= b.v WHERE a.v > 5 GROUP BY a.k");
    for format in ["indent", "tree"] {
        let run = Run::new(&ctx, &format!("EXPLAIN FORMAT {format} {sql}")).await.unwrap();
        insta::assert_snapshot!(format, run.table());
    }
}

#[tokio::test]
async fn analyze_shows_each_pipeline_with_its_strategy_and_figures() {
    let ctx = session_with("gpu.mode = 'require'").await;
    let sql = format!("EXPLAIN ANALYZE SELECT a.k, sum(b.v) {JOIN} GROUP BY a.k");
    let table = Run::new(&ctx, &sql).await.unwrap().table();
    let expected = [
        ("pipeline_01={input 0 -> hash table: ", "uploaded"),
        ("pipeline_02={input 1 -> hash probe -> numbered groups: ", "uploaded"),
        ("pipeline_03={stored rows -> host: ", "downloaded"),
    ];
    for (start, transfer) in expected {
        let (_, rest) = table.split_once(start).unwrap_or_else(|| panic!("{start}\n{table}"));
        let (figures, _) = rest.split_once('}').unwrap();
        let names = Vec::from_iter(figures.split(", ").flat_map(|figure| figure.split(' ').next()));
        assert_eq!(names, ["compile", "kernel", transfer, "peak"]);
    }
}

#[tokio::test]
async fn show_all_lists_and_describes_the_settings() {
    let ctx = session_with("gpu.joins = false").await;
    let table = Run::new(&ctx, "SHOW ALL VERBOSE").await.unwrap().table();
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let ours: Vec<_> = table.lines().filter(|line| line.starts_with("| gpu.")).map(words).collect();
    assert_eq!(ours.len(), 7, "{ours:?}");
    assert_eq!(ours[1], "| gpu.joins | false | Whether joins may run on the GPU |");
}
