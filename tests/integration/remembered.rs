//! A remembered plan gives the answer of a new one.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use datafusion::arrow::datatypes::DataType::Int64;
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionStateBuilder};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::common::collect;
use datafusion::prelude::SessionContext;
use datafusion_cuda::harness::Answer;
use datafusion_cuda::{GpuCacheExt, GpuExt, GpuOptions, execute_remembered, sql_remembered};
use futures::StreamExt;

use crate::promises::run_all;
use crate::random::Dice;
use crate::support::{Run, config, gpu, kernels, open, tiny_gpu};

#[derive(Debug, Default)]
struct CountPlans(AtomicUsize);

impl PhysicalOptimizerRule for CountPlans {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.0.fetch_add(1, Relaxed);
        Ok(plan)
    }

    fn name(&self) -> &str {
        "count"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

struct Session {
    ctx: SessionContext,
    plans: Arc<CountPlans>,
}

impl Session {
    async fn new(gpu: datafusion_cuda::Gpu) -> Self {
        let (builder, plans) =
            (SessionStateBuilder::new().with_default_features(), Arc::<CountPlans>::default());
        let mut rules = PhysicalOptimizer::new().rules;
        rules.insert(0, plans.clone());
        let builder =
            builder.with_config(config().with_batch_size(8)).with_physical_optimizer_rules(rules);
        let ctx = SessionContext::new_with_state(builder.with_gpu(gpu).build());
        run_all(&ctx, &format!("SET gpu.kernels = '{}'; SET gpu.mode = 'always'", kernels())).await;
        run_all(&ctx, "CREATE TABLE t AS SELECT value % 5 AS k, value AS v FROM range(40)").await;
        ctx.cache_on_gpu("t").await.unwrap();
        Self { ctx, plans }
    }

    /// The answer, and whether its plan was a remembered one.
    async fn run(&self, sql: &str) -> (Answer, bool) {
        let before = self.plans.0.load(Relaxed);
        let batches = sql_remembered(&self.ctx, sql).await.unwrap();
        let (schema, batches) = (batches.schema(), collect(batches).await.unwrap());
        (Answer::new(&schema, &batches, Some(&[])).unwrap(), self.plans.0.load(Relaxed) == before)
    }
}

const QUERIES: [&str; 6] = [
    "SELECT k, sum(v) FROM t GROUP BY k",
    "SELECT k, sum(v) FROM t WHERE v > (SELECT max(k) FROM t) GROUP BY k ORDER BY 2 DESC, 1 LIMIT 2",
    "SELECT v FROM t WHERE md5(v::TEXT) < '8' ORDER BY v DESC LIMIT 3",
    "SELECT sum(v) + 0.5, arrow_typeof(0.5) FROM t",
    "SELECT count(*), sum(v) FROM seen",
    "SELECT count(*), sum(v) FROM t JOIN file USING (k)",
];

#[tokio::test]
async fn no_change_leaves_a_stale_answer() {
    let (session, dir, dice) =
        (Session::new(gpu()).await, tempfile::tempdir().unwrap(), &mut Dice(1));
    let (ctx, path) = (&session.ctx, dir.path().join("f.parquet"));
    let write =
        |rows| format!("COPY (SELECT value AS k FROM range({rows})) TO '{}'", path.display());
    run_all(ctx, &format!("{}; CREATE VIEW seen AS SELECT v FROM t", write(1))).await;
    ctx.register_parquet("file", path.to_str().unwrap(), Default::default()).await.unwrap();
    let mut remembered = 0;
    for _ in 0..60 {
        let number = dice.below(9);
        match dice.below(10) {
            0 => {
                run_all(
                    ctx,
                    &format!("SET datafusion.sql_parser.parse_float_as_decimal = {}", number > 4),
                )
                .await
            }
            1 => {
                ctx.uncache_from_gpu("t").await.unwrap();
                run_all(ctx, &format!("INSERT INTO t VALUES ({number}, {})", 50 + number)).await;
            }
            2 => {
                let create = format!(
                    "CREATE TABLE t AS SELECT value % 5 AS k, value AS v FROM range(3{number})"
                );
                run_all(ctx, &format!("DROP TABLE t; {create}")).await;
            }
            3 => {
                run_all(
                    ctx,
                    &format!("CREATE OR REPLACE VIEW seen AS SELECT v FROM t WHERE v > {number}"),
                )
                .await
            }
            4 => run_all(ctx, &write(1 + number)).await,
            5..=7 => drop(ctx.cache_on_gpu("t").await.unwrap()),
            _ => {}
        }
        for sql in [dice.pick(&QUERIES); 2].into_iter().chain([dice.pick(&QUERIES)]) {
            let (answer, was_remembered) = session.run(sql).await;
            let expected = Run::new(ctx, sql).await.unwrap().answer(Some(&[]));
            answer.check(&expected).unwrap_or_else(|difference| panic!("{sql}\n{difference}"));
            assert!(!(was_remembered && sql.contains("file")));
            remembered += usize::from(was_remembered);
        }
    }
    assert!(remembered > 20, "{remembered}");
}

#[tokio::test]
async fn a_prepared_statement_has_a_plan_for_each_parameter_and_kernels_for_all() {
    let dir = tempfile::tempdir().unwrap();
    let session = Session::new(open(GpuOptions::default().with_cache_dir(dir.path()))).await;
    let query = |bound: &str| format!("SELECT k, sum(v) FROM t WHERE v < {bound} GROUP BY k");
    let prepare = format!("SET gpu.kernels = 'compiled'; PREPARE q(BIGINT) AS {}", query("$1"));
    run_all(&session.ctx, &prepare).await;
    let mut kernels = Vec::new();
    for (bound, has_come) in [(7, false), (30, false), (7, true), (i64::MAX, false), (30, true)] {
        let (answer, was_remembered) = session.run(&format!("EXECUTE q({bound})")).await;
        kernels.push(dir.path().read_dir().unwrap().count());
        let expected = Run::new(&session.ctx, &query(&bound.to_string())).await.unwrap();
        expected.assert_on_gpu();
        answer.check(&expected.answer(Some(&[]))).unwrap();
        assert_eq!(was_remembered, has_come);
    }
    assert_eq!(kernels[0], kernels[2]);
}

#[derive(Debug, Default)]
struct CountOperators(AtomicUsize);

impl ExprPlanner for CountOperators {
    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        _: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        self.0.fetch_add(1, Relaxed);
        Ok(PlannerResult::Original(expr))
    }
}

#[tokio::test]
async fn the_same_text_is_not_parsed_again_until_one_of_its_names_means_something_else() {
    let (mut session, operators) = (Session::new(gpu()).await, Arc::<CountOperators>::default());
    session.ctx.register_expr_planner(operators.clone()).unwrap();
    let (ctx, sql) = (&session.ctx, "SELECT sum(own(v)) FROM t WHERE k < 3");
    let define = |function: fn(&[ColumnarValue]) -> Result<ColumnarValue>| {
        let own = create_udf("own", vec![Int64], Int64, Volatility::Immutable, Arc::new(function));
        ctx.register_udf(own);
    };
    let is_parsed = async || {
        let before = operators.0.load(Relaxed);
        let (answer, _) = session.run(sql).await;
        let is_parsed = operators.0.load(Relaxed) > before;
        answer.check(&Run::new(ctx, sql).await.unwrap().answer(Some(&[]))).unwrap();
        is_parsed
    };
    define(|arguments| Ok(arguments[0].clone()));
    assert_eq!([is_parsed().await, is_parsed().await], [true, false]);
    define(|_| Ok(ScalarValue::from(1i64).into()));
    assert_eq!([is_parsed().await, is_parsed().await], [true, false]);

    // The view scans the snapshot under its own name.
    let snapshot = ctx.table_provider("t").await.unwrap();
    run_all(ctx, "CREATE OR REPLACE VIEW t AS SELECT * FROM t WHERE v > 20").await;
    assert_eq!([is_parsed().await, is_parsed().await], [true, true]);
    ctx.deregister_table("t").unwrap();
    ctx.register_table("t", snapshot).unwrap();
    assert_eq!([is_parsed().await, is_parsed().await], [true, false]);
}

#[derive(Debug)]
struct Give(Arc<dyn TableProvider>);

impl TableFunctionImpl for Give {
    fn call_with_args(&self, _: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        Ok(self.0.clone())
    }
}

#[tokio::test]
async fn a_table_function_is_called_each_time() {
    let session = Session::new(gpu()).await;
    let (ctx, sql) = (&session.ctx, "SELECT count(*) FROM t, LATERAL least() f WHERE k > f.bound");
    for bound in [1, 1, 3] {
        let view = ctx.sql(&format!("SELECT {bound} AS bound")).await.unwrap().into_view();
        ctx.register_udtf("least", Arc::new(Give(view)));
        let expected = Run::new(ctx, sql).await.unwrap().answer(Some(&[]));
        session.run(sql).await.0.check(&expected).unwrap();
    }
}

#[tokio::test]
async fn only_a_finished_query_of_immutable_functions_is_remembered() {
    let session = Session::new(gpu()).await;
    for (sql, expected) in [
        (QUERIES[1], true),
        ("SELECT max(v), now() FROM t", false),
        ("SELECT k FROM t WHERE v IN (SELECT v FROM t WHERE random() < 2)", false),
    ] {
        assert_eq!(
            [session.run(sql).await.1, session.run(sql).await.1],
            [false, expected],
            "{sql}"
        );
    }
    let mut unfinished =
        execute_remembered(session.ctx.sql(QUERIES[1]).await.unwrap()).await.unwrap();
    unfinished.next().await.unwrap().unwrap();
    assert!(!session.run(QUERIES[1]).await.1);
}

#[tokio::test]
async fn a_remembered_plan_holds_nothing_in_the_memory_pool() {
    let session = Session::new(gpu()).await;
    let sql = "SELECT count(*) FROM t a JOIN t b ON a.v < b.k + 3";
    assert_eq!([session.run(sql).await.1, session.run(sql).await.1], [false, true]);
    let pool = Arc::clone(&session.ctx.runtime_env().memory_pool);
    let is_freed = async {
        while pool.reserved() > 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(10), is_freed).await.unwrap();
}

#[tokio::test]
async fn a_remembered_plan_keeps_no_dropped_table_on_the_device() {
    let session = Session::new(tiny_gpu()).await;
    // Each takes over a tenth of the device.
    for round in 0..12 {
        let create =
            format!("CREATE TABLE wide AS SELECT sqrt(value + {round}) AS x FROM range(4000)");
        run_all(&session.ctx, &create).await;
        session.ctx.cache_on_gpu("wide").await.unwrap();
        let sql = "SELECT sum(x * v) FROM wide JOIN t ON x = v";
        assert_eq!([session.run(sql).await.1, session.run(sql).await.1], [false, true]);
        run_all(&session.ctx, "DROP TABLE wide").await;
    }
}
