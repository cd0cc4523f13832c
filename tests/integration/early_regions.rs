//! A query of cached tables becomes a region before most of DataFusion's rules see it.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionContext;
use datafusion_cuda::{GpuCacheExt, GpuExt};

use crate::support::{Pair, Run, config, gpu};
use crate::tables::{mixed, scattered};

const JOIN: &str = "FROM a JOIN b ON a.k = b.k";

async fn pair() -> Pair {
    let pair = Pair::with_config(config().with_batch_size(64).with_target_partitions(4));
    for (seed, name) in [(1, "a"), (2, "b"), (3, "host")] {
        pair.register(name, scattered(&mixed(seed, 300, 40)));
    }
    for name in ["a", "b"] {
        pair.gpu.cache_on_gpu(name).await.unwrap();
    }
    pair
}

/// Whether DataFusion's rules planned no exchange for a join or an aggregate.
async fn is_early(ctx: &SessionContext, sql: &str) -> bool {
    let steps = Run::new(ctx, &format!("EXPLAIN VERBOSE {sql}")).await.unwrap().table();
    !steps.contains("partitioning=Hash")
}

#[tokio::test]
async fn a_small_result_is_sorted_in_one_partition() {
    let pair = pair().await;
    pair.gpu.sql("SET gpu.sorts = false").await.unwrap();
    for (rest, is_small) in [
        ("GROUP BY a.k ORDER BY 1", true),
        ("GROUP BY a.id, a.k ORDER BY 2 DESC, a.id LIMIT 5", true),
        ("GROUP BY a.id, a.k ORDER BY a.id", false),
    ] {
        let sql = format!("SELECT a.k, sum(b.id) {JOIN} {rest}");
        let run = pair.compare(&sql, None).await;
        run.assert_on_gpu();
        assert!(is_early(&pair.gpu, &sql).await, "{sql}");
        assert_eq!(run.has("SortPreservingMergeExec"), !is_small, "{}", run.explained());
        assert_eq!(run.explained().matches("GpuTopKExec").count(), sql.matches("LIMIT").count());
    }
}

#[tokio::test]
async fn under_a_limit_only_if_it_has_few_rows() {
    let pair = pair().await;
    for (keys, is_small) in [("a.k", true), ("a.id, b.id", false)] {
        let sql = format!("SELECT count(*) {JOIN} GROUP BY {keys} LIMIT 3");
        let run = Run::new(&pair.gpu, &sql).await.unwrap();
        run.assert_on_gpu();
        assert_eq!((run.rows(), is_early(&pair.gpu, &sql).await), (3, is_small), "{sql}");
    }
}

#[tokio::test]
async fn a_subquery_has_a_region_of_its_own() {
    let pair = pair().await;
    let sql =
        format!("SELECT a.k, count(*) {JOIN} WHERE a.id > (SELECT avg(id) FROM b) GROUP BY 1");
    pair.check(&sql).await;
    assert!(is_early(&pair.gpu, &sql).await);
}

#[tokio::test]
async fn any_other_input_or_operator_leaves_the_planning_to_datafusion() {
    let pair = pair().await;
    for sql in [
        format!("SELECT a.k, count(*) {JOIN} JOIN host ON host.id = b.id GROUP BY 1"),
        format!("SELECT cbrt(a.id), count(*) {JOIN} GROUP BY 1"),
    ] {
        pair.check(&sql).await;
        assert!(!is_early(&pair.gpu, &sql).await, "{sql}");
    }
}

#[derive(Debug)]
struct OwnRule;

impl PhysicalOptimizerRule for OwnRule {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(plan)
    }

    fn name(&self) -> &str {
        "own"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

#[tokio::test]
async fn a_rule_of_the_users_own_sees_every_operator() {
    let builder = SessionStateBuilder::new_from_existing(pair().await.gpu.state());
    let builder = builder.with_physical_optimizer_rule(Arc::new(OwnRule)).with_gpu(gpu());
    let (ctx, sql) = (SessionContext::new_with_state(builder.build()), "SELECT DISTINCT k FROM a");
    Run::new(&ctx, sql).await.unwrap().assert_on_gpu();
    assert!(!is_early(&ctx, sql).await);
}
