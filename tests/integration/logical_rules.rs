//! The logical rules see fewer columns, and still end with stock DataFusion's plan.

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::optimizer::Optimizer;
use datafusion::optimizer::eliminate_limit::EliminateLimit;
use datafusion::prelude::SessionContext;
use datafusion_cuda::GpuExt;

use crate::support::{Pair, Run, gpu};
use crate::tables::{mixed, scattered};
use crate::tpch;

async fn pair() -> Pair {
    let pair = Pair::new();
    for (seed, name) in [(1, "a"), (2, "b")] {
        pair.register(name, scattered(&mixed(seed, 20, 5)));
    }
    for ctx in [&pair.stock, &pair.gpu] {
        for sql in [
            "CREATE TABLE nested AS SELECT id, named_struct('x', k, 'y', i8) s, [k] list FROM a",
            "CREATE TABLE keyed (name TEXT, x INT, y INT, v INT, PRIMARY KEY (x, y))",
            "CREATE VIEW both_sides AS SELECT * FROM a JOIN keyed ON k = x",
        ] {
            Run::new(ctx, sql).await.unwrap();
        }
    }
    pair
}

async fn assert_same_plan(pair: &Pair, sql: &str) {
    let plan = async |ctx: &SessionContext| {
        let plan = ctx.sql(sql).await.and_then(|frame| frame.into_optimized_plan());
        plan.unwrap_or_else(|e| panic!("{sql}: {e}")).display_indent_schema().to_string()
    };
    assert_eq!(plan(&pair.gpu).await, plan(&pair.stock).await, "{sql}");
}

async fn narrows(ctx: &SessionContext) -> bool {
    let steps = Run::new(ctx, "EXPLAIN VERBOSE SELECT k FROM a").await.unwrap().table();
    let before_stock_rules = steps.split("logical_plan after rewrite_set_comparison").next();
    before_stock_rules.unwrap().contains("TableScan: a projection=[id, k]")
}

#[tokio::test]
async fn tpch_has_stock_plans() {
    let pair = Pair::new();
    tpch::register(&pair, tpch::SMALLEST_SCALE);
    for number in 1..=22 {
        assert_same_plan(&pair, tpch::query(number)).await;
    }
}

#[tokio::test]
async fn each_way_to_use_a_column_has_a_stock_plan() {
    let pair = pair().await;
    for sql in [
        "SELECT count(*) FROM a, b",
        "SELECT * FROM a JOIN b USING (k)",
        "SELECT k FROM a FULL JOIN b USING (k) ORDER BY a.price",
        "SELECT count(*) FROM a NATURAL JOIN b",
        "SELECT count(*) FROM (SELECT DISTINCT * FROM a)",
        "SELECT count(*) FROM (SELECT * FROM a EXCEPT SELECT * FROM b)",
        "SELECT z FROM keyed AS t(w, x1, y1, z) WHERE y1 > 0",
        "SELECT DISTINCT ON (k) small FROM a ORDER BY k, day",
        "SELECT rank() OVER (PARTITION BY k ORDER BY day) FROM a WHERE flag",
        "SELECT k, grouping(flag) FROM a GROUP BY ROLLUP (k, flag)",
        "SELECT k FROM a WHERE small > ALL (SELECT small FROM b)",
        "SELECT k FROM a WHERE k IN (SELECT k FROM b WHERE b.small = ANY (SELECT v FROM keyed))",
        "SELECT k FROM a WHERE flag OR EXISTS (SELECT 1 FROM keyed WHERE v = a.small)",
        "SELECT k FROM a WHERE k NOT IN (SELECT v FROM keyed)",
        "SELECT (SELECT max(v) FROM keyed WHERE y = a.i16) FROM a",
        "SELECT n FROM a, LATERAL (SELECT count(*) n FROM keyed WHERE y = a.small)",
        "SELECT s['x'], count(*) FROM nested JOIN a USING (id) WHERE s['y'] > 0 GROUP BY 1",
        "SELECT unnest(list) FROM nested",
        "SELECT DISTINCT x FROM keyed",
        "SELECT a.k FROM a LEFT JOIN keyed ON k = x",
        "SELECT a.k FROM a LEFT JOIN keyed ON k = x AND small = y",
        "SELECT x, y, name FROM keyed GROUP BY x, y",
        "SELECT sum(v) FROM both_sides",
        "WITH RECURSIVE r(n, m) AS (SELECT k, id FROM a UNION ALL \
         SELECT n + 1, b.id FROM r JOIN b ON n = b.k WHERE n < 3) SELECT n FROM r",
        "UPDATE keyed SET v = 1 WHERE x = 2",
        "INSERT INTO keyed (x, y) SELECT small, i32 FROM a",
    ] {
        assert_same_plan(&pair, sql).await;
    }
}

#[tokio::test]
async fn not_in_off_mode_or_before_a_rule_of_the_users_own() {
    let pair = pair().await;
    assert!(narrows(&pair.gpu).await);
    pair.gpu.sql("SET gpu.mode = 'off'").await.unwrap();
    assert!(!narrows(&pair.gpu).await);

    let mut rules = Optimizer::new().rules;
    rules.insert(0, Arc::new(EliminateLimit::new()));
    let builder = SessionStateBuilder::new_from_existing(pair.stock.state());
    let state = builder.with_optimizer_rules(rules).with_gpu(gpu()).build();
    assert!(!narrows(&SessionContext::new_with_state(state)).await);
}
