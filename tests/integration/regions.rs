//! A region is planned once, `EXPLAIN` shows that plan, and it stays valid.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties, collect,
};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_cuda::{
    GpuCacheExt, GpuConfig, GpuHashJoinExec, GpuKernels, GpuMode, GpuOptions, GpuRule,
};

use crate::joins::in_written_order;
use crate::support::{Pair, Run, config, crowd, gpu, open, tiny_gpu};

type Plan = Arc<dyn ExecutionPlan>;

/// A scan that claims a size, and counts how often it is asked for it. Planning a region asks once.
#[derive(Debug)]
struct Spy {
    scan: Plan,
    rows: usize,
    asked: Arc<AtomicUsize>,
}

impl DisplayAs for Spy {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Spy")
    }
}

impl ExecutionPlan for Spy {
    fn name(&self) -> &str {
        "Spy"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.scan.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn execute(
        &self,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.scan.execute(partition, task)
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.asked.fetch_add(1, Relaxed);
        let unknown = Statistics::new_unknown(&self.schema());
        Ok(Arc::new(unknown.with_num_rows(Precision::Exact(self.rows))))
    }
}

/// Puts a spy on each scan, which claims the next of these sizes.
fn with_spies(plan: Plan, sizes: &[usize], asked: &Arc<AtomicUsize>) -> Plan {
    let mut sizes = sizes.iter().copied();
    let spy = |scan: Plan| {
        if !scan.children().is_empty() {
            return Ok(Transformed::no(scan));
        }
        let rows = sizes.next().unwrap();
        Ok(Transformed::yes(Arc::new(Spy { scan, rows, asked: Arc::clone(asked) }) as Plan))
    };
    plan.transform_up(spy).unwrap().data
}

async fn plan(ctx: &SessionContext, sql: &str) -> Plan {
    ctx.sql(sql).await.unwrap().create_physical_plan().await.unwrap()
}

async fn run(ctx: &SessionContext, plan: &Plan) -> Run {
    let batches = collect(Arc::clone(plan), ctx.task_ctx()).await.unwrap();
    Run { plan: Arc::clone(plan), batches }
}

async fn add_tables(pair: &Pair, tables: &[(&str, &str, usize)]) {
    for (name, columns, rows) in tables {
        let sql = format!("SELECT {columns} FROM range({rows})");
        pair.register(name, vec![Run::new(&pair.stock, &sql).await.unwrap().batches]);
    }
}

/// Each that the indent format shows.
fn join_orders(explained: &str) -> Vec<&str> {
    let orders = explained.lines().filter_map(|line| line.split_once("join_order="));
    orders.map(|(_, order)| order.trim_end_matches([' ', '|'])).collect()
}

#[tokio::test]
async fn each_region_is_planned_once() {
    let pair = Pair::with_config(SessionConfig::new().with_target_partitions(1));
    add_tables(&pair, &[("t", "value AS k", 9)]).await;
    let sql = "SELECT a.k FROM t a JOIN t b ON a.k = b.k UNION ALL SELECT sum(k) FROM t GROUP BY k";
    let sizes = [1 << 30; 3];
    // The cost rule of `auto` mode asks each scan too.
    for (mode, times) in [(GpuMode::Always, 1), (GpuMode::Auto, 2)] {
        // With no kernel compiled, the first region to run compiles for the other.
        let (dir, asked) = (tempfile::tempdir().unwrap(), Arc::default());
        let rule = GpuRule::new(open(GpuOptions::default().with_cache_dir(dir.path())));
        let mut settings = GpuConfig::default();
        (settings.mode, settings.kernels) = (mode, GpuKernels::Compiled);
        let config = SessionConfig::new().with_option_extension(settings);
        let stock = with_spies(plan(&pair.stock, sql).await, &sizes, &asked);
        asked.store(0, Relaxed);

        let plan = rule.optimize(stock, config.options()).unwrap();
        for plan in [&plan, &plan, &reset_plan_states(Arc::clone(&plan)).unwrap()] {
            let run = run(&pair.stock, plan).await;
            run.assert_on_gpu();
            assert_eq!((run.rows(), join_orders(&run.explained())), (18, vec!["hash(k, k#2)"]));
        }
        assert_eq!(asked.load(Relaxed), times * sizes.len(), "{mode}");
    }
}

#[tokio::test]
async fn explain_shows_the_joins_as_they_will_run() {
    let pair = Pair::with_config(config().with_target_partitions(2));
    let tables = [
        ("regions", "value AS region, value % 10 AS zone", 20),
        ("shops", "value AS shop, value % 20 AS shop_region", 200),
        ("sales", "value % 200 AS sold_in", 3000),
    ];
    add_tables(&pair, &tables).await;
    let sql = "SELECT count(*) FROM shops JOIN sales ON shop = sold_in
               JOIN regions ON shop_region = region WHERE zone = 3";
    let explain = async |ctx: &SessionContext, format: &str| {
        Run::new(ctx, &format!("EXPLAIN {format} {sql}")).await.unwrap().table()
    };
    let check = async |expected: &str, probes: &[&str]| {
        assert_eq!(join_orders(&explain(&pair.gpu, "").await), [expected]);
        let mut tree = explain(&pair.gpu, "FORMAT TREE").await;
        tree.retain(|c| c.is_ascii_graphic() && c != '|');
        assert!(tree.contains(&format!("join_order:{}", expected.replace(' ', ""))), "{tree}");
        let analyzed = explain(&pair.gpu, "ANALYZE").await;
        assert!(analyzed.contains(&format!("join_order={expected},")), "{analyzed}");
        assert!(probes.iter().all(|probe| analyzed.contains(probe)), "{analyzed}");
    };
    // As written, shops meet sales first. Inputs are numbered in the order of the tree.
    let pipelines = ["{input 2 -> hash probe -> hash table", "{input 1 -> hash probe -> one group"];
    check("hash(hash(region, shop), sold_in)", &pipelines).await;
    for (name, ..) in tables {
        pair.gpu.cache_on_gpu(name).await.unwrap();
    }
    let pipelines = ["{3000 cached rows -> direct probe -> direct probe -> one group"];
    check("sorted(region, sorted(shop, sold_in))", &pipelines).await;
}

#[tokio::test]
async fn a_hand_built_region_is_planned_anew_for_other_inputs() {
    let pair = Pair::with_config(in_written_order().with_target_partitions(1));
    add_tables(&pair, &[("a", "value AS x", 5), ("b", "value AS y", 9)]).await;
    let on_gpu = |plan: Plan| match plan.downcast_ref::<HashJoinExec>() {
        Some(join) => Ok(Transformed::yes(Arc::new(GpuHashJoinExec::try_new(&gpu(), join)?) as _)),
        None => Ok(Transformed::no(plan)),
    };
    let stock = plan(&pair.stock, "SELECT * FROM a FULL JOIN b ON x = y").await;
    let built = stock.transform_up(on_gpu).unwrap().data;
    let resized = with_spies(Arc::clone(&built), &[20, 5], &Arc::default());
    for (plan, expected) in [(built, "hash(x, y)"), (resized, "hash(y, x)")] {
        let run = run(&pair.stock, &plan).await;
        assert_eq!((run.rows(), join_orders(&run.explained())), (9, vec![expected]));
    }
}

#[tokio::test]
async fn a_plan_outlasts_its_cached_tables_and_the_memory_that_it_counted_on() {
    let gpu = tiny_gpu();
    let pair = Pair::on(gpu.clone(), SessionConfig::new().with_target_partitions(1));
    let tables =
        [("a", "value * 7 % 3001 AS k, value AS v", 3001), ("b", "value * 5 % 3001 AS j", 9000)];
    add_tables(&pair, &tables).await;
    for (name, ..) in tables {
        pair.gpu.cache_on_gpu(name).await.unwrap();
    }
    let first = pair.check("SELECT sum(v) FROM a JOIN b ON k = j").await;
    assert_eq!(join_orders(&first.explained()), ["direct(k, j)"]);

    for (name, ..) in tables {
        pair.gpu.uncache_from_gpu(name).await.unwrap();
    }
    let _crowd = crowd(&gpu);
    let second = run(&pair.gpu, &first.plan).await;
    assert_eq!((second.table(), second.explained()), (first.table(), first.explained()));
}
