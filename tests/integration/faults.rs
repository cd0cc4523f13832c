//! Whatever call to the device fails, the answer is right or an error, and all memory comes back.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use datafusion::error::{DataFusionError, Result};
use datafusion::physical_plan::{ExecutionPlan, collect, execute_stream};
use datafusion_cuda::cudarc::driver::sys::CUresult;
use datafusion_cuda::harness::Answer;
use datafusion_cuda::{FaultyGpu, GpuCacheExt, GpuOptions};
use futures::StreamExt;

use crate::support::{Pair, Run, TINY_BUDGET, config, crowd, session};
use crate::tables::{mixed, scattered};

const GROUP: &str =
    "SELECT text, count(*), max(viewed), sum(price) FROM b WHERE text <> 'a' GROUP BY text";
const JOIN: &str = "SELECT a.text, b.id FROM a FULL JOIN b ON a.k = b.k AND a.small < b.small";
const JOIN_AND_GROUP: &str = "SELECT b.id, count(DISTINCT a.small) AS n FROM a JOIN b ON a.k = b.k
    WHERE a.id NOT IN (SELECT id * 3 FROM b) GROUP BY b.id ORDER BY n, b.id LIMIT 5";

/// The context survives the first two.
const FAILED: CUresult = CUresult::CUDA_ERROR_INVALID_VALUE;
const FULL: CUresult = CUresult::CUDA_ERROR_OUT_OF_MEMORY;
const FATAL: CUresult = CUresult::CUDA_ERROR_ILLEGAL_ADDRESS;

/// Chooses calls to the device by name.
type Calls = fn(&str) -> bool;

struct Rig {
    device: FaultyGpu,
    pair: Pair,
}

impl Rig {
    fn new(options: GpuOptions) -> Self {
        let device = FaultyGpu::new(options).unwrap();
        let gpu = session(device.gpu.clone(), config());
        let pair = Pair { gpu, ..Pair::new() };
        for (name, batch) in [("a", mixed(1, 30, 9)), ("b", mixed(2, 100, 12))] {
            let columns = ["id", "k", "small", "price", "text", "viewed"];
            let columns = columns.map(|column| batch.schema().index_of(column).unwrap());
            pair.register(name, scattered(&batch.project(&columns).unwrap()));
        }
        Self { device, pair }
    }

    async fn cached() -> Self {
        let rig = Self::new(GpuOptions::default());
        for name in ["a", "b"] {
            rig.pair.gpu.cache_on_gpu(name).await.unwrap();
        }
        rig
    }

    async fn plan(&self, sql: &str) -> Arc<dyn ExecutionPlan> {
        self.pair.gpu.sql(sql).await.unwrap().create_physical_plan().await.unwrap()
    }

    async fn expected(&self, sql: &str) -> Answer {
        Run::new(&self.pair.stock, sql).await.unwrap().answer(Some(&[]))
    }

    /// A run's threads may end a little after it does.
    async fn wait_until_it_holds(&self, bytes: [usize; 3]) {
        let start = Instant::now();
        let pool = Arc::clone(&self.pair.gpu.runtime_env().memory_pool);
        while self.device.bytes_held() != bytes || pool.reserved() > 0 {
            let held = self.device.bytes_held();
            assert!(start.elapsed().as_secs() < 60, "it holds {held:?}, and not {bytes:?}");
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    /// Makes the call with this number fail, among those that `is_counted`. The result has its name
    /// once it has been made.
    fn fail_call(
        &self,
        number: usize,
        code: CUresult,
        is_counted: Calls,
    ) -> Arc<Mutex<Option<&'static str>>> {
        let (failed, mut calls) = (Arc::<Mutex<_>>::default(), 0..);
        let name = Arc::clone(&failed);
        self.device.set_script(move |call| {
            (is_counted(call) && calls.next() == Some(number)).then(|| {
                *name.lock().unwrap() = Some(call);
                code
            })
        });
        failed
    }

    /// Repeats `attempt`, which checks its own answer, until no call is left to fail.
    async fn fail_each_call(&self, attempt: impl AsyncFn() -> Result<()>) {
        let before = self.device.bytes_held();
        attempt().await.unwrap();
        self.wait_until_it_holds(before).await;
        let mut names = BTreeSet::new();
        let (any, allocation): (Calls, Calls) = (|_| true, |call| call.starts_with("allocate"));
        for (code, is_counted, cause) in
            [(FAILED, any, "an injected fault"), (FULL, allocation, "out of GPU memory")]
        {
            for number in 0.. {
                let failed = self.fail_call(number, code, is_counted);
                let outcome = attempt().await;
                self.wait_until_it_holds(before).await;
                let Some(call) = *failed.lock().unwrap() else {
                    outcome.unwrap();
                    break;
                };
                names.insert(call);
                if let Err(error) = outcome {
                    assert!(error.to_string().contains(cause), "call {number}, {call}: {error}");
                    let is_full =
                        matches!(error.find_root(), DataFusionError::ResourcesExhausted(_));
                    assert_eq!(is_full, code == FULL, "{error}");
                    assert!(code != FULL || call == "allocate", "pinned memory is optional");
                }
            }
        }
        let usual = ["allocate", "copy", "create_stream", "fill", "launch", "synchronize"];
        assert!(names.is_superset(&usual.into()), "{names:?}");
    }

    async fn fail_each_call_of(&self, sql: &str) {
        self.pair.check(sql).await;
        let expected = self.expected(sql).await;
        let (state, query) = self.pair.gpu.sql(sql).await.unwrap().into_parts();
        let query = state.optimize(&query).unwrap();
        self.fail_each_call(async || {
            let plan = state.query_planner().create_physical_plan(&query, &state).await.unwrap();
            let batches = collect(Arc::clone(&plan), state.task_ctx()).await;
            let batches =
                batches.inspect_err(|error| assert!(!error.to_string().contains("out of GPU")))?;
            Run { plan, batches }.answer(Some(&[])).check(&expected).unwrap();
            Ok(())
        })
        .await;
    }
}

#[tokio::test]
async fn each_call_of_an_aggregate_fails() {
    Rig::new(GpuOptions::default()).fail_each_call_of(GROUP).await;
    Rig::cached().await.fail_each_call_of(GROUP).await;
}

#[tokio::test]
async fn each_call_of_a_join_fails() {
    Rig::new(GpuOptions::default()).fail_each_call_of(JOIN).await;
    Rig::cached().await.fail_each_call_of(JOIN).await;
}

#[tokio::test]
async fn each_call_of_a_region_of_many_stages_fails() {
    Rig::new(GpuOptions::default()).fail_each_call_of(JOIN_AND_GROUP).await;
    Rig::cached().await.fail_each_call_of(JOIN_AND_GROUP).await;
}

#[tokio::test]
async fn each_call_fails_while_groups_grow_over_several_chunks() {
    let sql = "SELECT count(*), sum(n * n) FROM (SELECT count(*) AS n FROM range(8300) GROUP BY value % 4500)";
    Rig::new(GpuOptions::default()).fail_each_call_of(sql).await;
}

#[tokio::test]
async fn each_call_of_a_join_and_an_aggregate_in_parts_fails() {
    for sql in [
        "SELECT x.text FROM b x LEFT ANTI JOIN b y ON x.id % 2 = y.id % 3 AND x.id < y.id",
        "SELECT value % 150, max(CAST(value AS TEXT)) FROM range(200) GROUP BY 1",
    ] {
        let rig = Rig::new(GpuOptions::default().with_memory_limit(TINY_BUDGET));
        let _crowd = crowd(&rig.device.gpu);
        assert!(rig.pair.check(sql).await.parts_spilled() > 1, "{sql}");
        rig.fail_each_call_of(sql).await;
    }
}

#[tokio::test]
async fn each_call_of_caching_a_table_fails() {
    let rig = Rig::new(GpuOptions::default());
    let (ctx, sql) = (&rig.pair.gpu, "SELECT id, price, text FROM b");
    let expected = rig.expected(sql).await;
    let narrow = ctx.sql(sql).await.unwrap().into_view();
    ctx.register_table("c", narrow).unwrap();
    rig.fail_each_call(async || {
        let cached = ctx.cache_on_gpu("c").await.map(drop);
        rig.device.set_script(|_| None);
        let run = Run::new(ctx, "SELECT * FROM c").await.unwrap();
        run.answer(Some(&[])).check(&expected).unwrap();
        assert_eq!(ctx.uncache_from_gpu("c").await.unwrap(), cached.is_ok());
        cached
    })
    .await;
}

/// A kernel that failed to compile or load is tried again by the next query.
#[tokio::test]
async fn each_kernel_fails_to_compile_and_to_load() {
    let dir = tempfile::tempdir().unwrap();
    let rig = Rig::new(GpuOptions::default().with_cache_dir(dir.path()));
    let failures = Arc::new(AtomicUsize::new(0));
    let (count, mut refused) = (Arc::clone(&failures), BTreeSet::new());
    rig.device.set_script(move |call| {
        // Every other call of each kind.
        let fails = ["compile", "load"].contains(&call) && !refused.remove(call);
        fails.then(|| (refused.insert(call), count.fetch_add(1, Relaxed))).map(|_| FAILED)
    });
    let run = loop {
        match Run::new(&rig.pair.gpu, JOIN).await {
            Ok(run) => break run,
            Err(error) => assert!(error.to_string().contains("an injected fault"), "{error}"),
        }
        rig.wait_until_it_holds([0; 3]).await;
        assert!(failures.load(Relaxed) < 100);
    };
    run.answer(Some(&[])).check(&rig.expected(JOIN).await).unwrap();
    assert_eq!(failures.load(Relaxed), 2 * dir.path().read_dir().unwrap().count());
}

/// Counts the warnings of a lost GPU.
struct Warnings(AtomicUsize);

impl log::Log for Warnings {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.level() <= log::Level::Warn
    }

    fn log(&self, record: &log::Record) {
        self.0.fetch_add(record.args().to_string().contains("GPU is lost").into(), Relaxed);
    }

    fn flush(&self) {}
}

#[tokio::test]
async fn once_the_context_is_dead_queries_run_on_the_cpu_with_one_warning() {
    static WARNINGS: Warnings = Warnings(AtomicUsize::new(0));
    log::set_logger(&WARNINGS).unwrap();
    log::set_max_level(log::LevelFilter::Warn);
    let rig = Rig::new(GpuOptions::default());
    let ctx = &rig.pair.gpu;
    let error = async |sql| Run::new(ctx, sql).await.err().unwrap().to_string();
    ctx.cache_on_gpu("a").await.unwrap();
    ctx.sql("SET gpu.mode = 'auto'").await.unwrap();
    // Enough work for the GPU, even before its kernels are compiled.
    let large = "SELECT value % 7, count(*) FROM generate_series(1, 100000000000) GROUP BY 1";
    let uses_gpu = async || Run { plan: rig.plan(large).await, batches: Vec::new() }.has("Gpu");

    rig.fail_call(0, FAILED, |call| call == "launch");
    assert!(error(JOIN).await.contains("CUDA_ERROR_INVALID_VALUE"));
    assert!(uses_gpu().await && WARNINGS.0.load(Relaxed) == 0);

    let planned_before = rig.plan(JOIN).await;
    rig.fail_call(1, FATAL, |call| call == "launch");
    assert!(error(JOIN).await.contains("CUDA_ERROR_ILLEGAL_ADDRESS"));
    assert!(collect(planned_before, ctx.task_ctx()).await.is_err());
    assert!(!uses_gpu().await);
    assert!(error(JOIN).await.contains("must be loaded again"));
    assert!(ctx.cache_on_gpu("b").await.is_err());
    assert!(ctx.uncache_from_gpu("a").await.unwrap());
    for mode in ["auto", "always"] {
        ctx.sql(&format!("SET gpu.mode = '{mode}'")).await.unwrap();
        assert!(!rig.pair.compare(JOIN, Some(&[])).await.has("Gpu"));
    }
    ctx.sql("SET gpu.mode = 'require'").await.unwrap();
    assert!(error(GROUP).await.contains("stays on the CPU: the GPU is lost"));
    assert_eq!(WARNINGS.0.load(Relaxed), 1);
    rig.wait_until_it_holds([0; 3]).await;
}

/// On this test's runtime, which has one thread. The first two queries would never end, and the
/// third has more rows than its output holds.
#[tokio::test]
async fn dropping_a_stream_stops_its_work_and_frees_its_memory() {
    const ENDLESS: &str = "generate_series(0, 1000000000000)";
    let rig = Rig::cached().await;
    let before = rig.device.bytes_held();
    let launches = Arc::new(AtomicUsize::new(0));
    let count = Arc::clone(&launches);
    rig.device.set_script(move |call| {
        count.fetch_add((call == "launch").into(), Relaxed);
        None
    });
    for sql in [
        format!("SELECT a.text, value FROM a JOIN {ENDLESS} ON a.k = value % 50"),
        format!("SELECT value % 50, count(*) FROM {ENDLESS} GROUP BY 1"),
        "SELECT x.id FROM b JOIN b x ON b.id / 100 = x.id / 100 JOIN b y ON b.id / 100 = y.id / 100".into(),
    ] {
        let plan = rig.plan(&sql).await;
        launches.store(0, Relaxed);
        let mut stream = execute_stream(plan, rig.pair.gpu.task_ctx()).unwrap();
        loop {
            let next = tokio::time::timeout(Duration::from_millis(5), stream.next()).await;
            if next.is_ok_and(|batch| batch.unwrap().is_ok()) || launches.load(Relaxed) > 60 {
                break;
            }
        }
        assert_ne!(rig.device.bytes_held(), before);
        drop(stream);
        rig.wait_until_it_holds(before).await;
        let stopped_at = launches.load(Relaxed);
        tokio::time::sleep(Duration::from_millis(100)).await;
        assert_eq!(launches.load(Relaxed), stopped_at);
    }
}

#[tokio::test]
async fn dropping_the_loading_of_a_table_frees_its_memory() {
    let rig = Rig::new(GpuOptions::default());
    let frame = rig.pair.gpu.sql("SELECT value * 7 FROM range(4000000000)").await.unwrap();
    let has_begun = async {
        while rig.device.bytes_held()[1] < 100_000 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::select! {
        ended = rig.pair.gpu.cache_dataframe_on_gpu("c", frame) => panic!("{ended:?}"),
        () = has_begun => rig.wait_until_it_holds([0; 3]).await,
    }
    assert!(!rig.pair.gpu.table_exist("c").unwrap());
}
