//! Runs a query with and without the GPU, and compares.

use std::process::Command;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::catalog::MemTable;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::{ExecutionPlan, collect, displayable};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_cuda::harness::Answer;
use datafusion_cuda::{
    Gpu, GpuCacheExt, GpuConfig, GpuExt, GpuKernels, GpuMode, GpuOptions, HashTable, Sum,
    compile_fixed_kernels,
};

use crate::tables::scattered;

/// `cuda` or `emulator`. `DFCUDA_DEVICE=cuda` makes a missing GPU a failure.
pub static DEVICE: LazyLock<String> = LazyLock::new(|| {
    let found = || if Gpu::open(0).is_ok() { "cuda" } else { "emulator" }.into();
    std::env::var("DFCUDA_DEVICE").unwrap_or_else(|_| found())
});

/// Found at run time, since packed tests run on another machine.
pub fn dfcuda_command() -> Command {
    let mut command =
        Command::new(std::env::var_os("CARGO_BIN_EXE_dfcuda").expect("cargo test sets it"));
    command.env("DFCUDA_KERNELS", kernels().to_string());
    command
}

/// `DFCUDA_KERNELS`. By default `compiled`, since few tests have the rows to compile for in `tiered`.
pub fn kernels() -> GpuKernels {
    std::env::var("DFCUDA_KERNELS").map_or(GpuKernels::Compiled, |tier| tier.parse().unwrap())
}

/// With `DFCUDA_PARTITIONS` partitions, so that no test depends on the machine's cores.
pub fn config() -> SessionConfig {
    let partitions = std::env::var("DFCUDA_PARTITIONS").map_or(2, |count| count.parse().unwrap());
    SessionConfig::new().with_target_partitions(partitions)
}

pub fn open(options: GpuOptions) -> Gpu {
    let seed = std::env::var("DFCUDA_SEED").map_or(7, |seed| seed.parse().unwrap());
    let switches = std::env::var("DFCUDA_TIER_SEED").ok().map(|seed| seed.parse().unwrap());
    let options = switches.into_iter().fold(options, GpuOptions::with_seeded_tiers);
    let gpu = if *DEVICE == "emulator" { options.emulate(seed) } else { options.open(0) }.unwrap();
    if kernels() == GpuKernels::Tiered {
        compile_fixed_kernels(&gpu).unwrap();
    }
    gpu
}

pub fn gpu() -> Gpu {
    static GPU: LazyLock<Gpu> = LazyLock::new(|| open(GpuOptions::default()));
    GPU.clone()
}

/// A few thousand short rows outgrow it.
pub const TINY_BUDGET: usize = 256 << 10;

pub fn tiny_gpu() -> Gpu {
    open(GpuOptions::default().with_memory_limit(TINY_BUDGET))
}

/// Fills a tiny GPU but for one query's share, so that a few dozen rows outgrow it.
pub fn crowd(gpu: &Gpu) -> impl Send + use<> {
    fn fill(gpu: &Gpu) -> Vec<HashTable<u64, i64, Sum>> {
        std::iter::from_fn(|| HashTable::with_capacity(gpu, 64).ok()).collect()
    }
    static SHARE: LazyLock<usize> = LazyLock::new(|| fill(&tiny_gpu()).len() / 4);
    let mut tables = fill(gpu);
    tables.truncate(tables.len().saturating_sub(*SHARE));
    tables
}

/// A row count that spans several chunks on the device in use.
pub fn many_rows() -> usize {
    if *DEVICE == "emulator" { 14_000 } else { 900_000 }
}

/// In `always` mode, since `auto` leaves tables as small as a test's to the CPU.
pub fn session(gpu: Gpu, config: SessionConfig) -> SessionContext {
    let mut settings = config.options().extensions.get::<GpuConfig>().cloned().unwrap_or_default();
    if settings.mode == GpuMode::Auto {
        settings.mode = GpuMode::Always;
    }
    settings.kernels = kernels();
    let config = config.with_option_extension(settings);
    let builder = SessionStateBuilder::new().with_default_features().with_config(config);
    SessionContext::new_with_state(builder.with_gpu(gpu).build())
}

/// A metric's sum over a whole plan.
pub fn metric(plan: &dyn ExecutionPlan, name: &str) -> usize {
    let own = plan.metrics().and_then(|set| set.sum_by_name(name)).map_or(0, |sum| sum.as_usize());
    own + plan.children().iter().map(|child| metric(child.as_ref(), name)).sum::<usize>()
}

pub struct Run {
    pub plan: Arc<dyn ExecutionPlan>,
    pub batches: Vec<RecordBatch>,
}

impl Run {
    pub async fn new(ctx: &SessionContext, sql: &str) -> Result<Self> {
        let plan = ctx.sql(sql).await?.create_physical_plan().await?;
        Ok(Self { batches: collect(Arc::clone(&plan), ctx.task_ctx()).await?, plan })
    }

    pub fn explained(&self) -> String {
        displayable(self.plan.as_ref()).indent(false).to_string()
    }

    /// Whether the plan has an operator with this name.
    pub fn has(&self, operator: &str) -> bool {
        self.explained().lines().any(|line| line.trim_start().starts_with(operator))
    }

    pub fn rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    pub fn table(&self) -> String {
        pretty_format_batches(&self.batches).unwrap().to_string()
    }

    pub fn assert_on_gpu(&self) {
        let plan = self.explained();
        let operators = ["HashJoinExec", "AggregateExec", "WindowAggExec", "BoundedWindowAggExec"];
        assert!(!operators.iter().any(|name| self.has(name)), "on the CPU:\n{plan}");
        assert!(metric(self.plan.as_ref(), "kernel_launches") > 0, "no kernel ran:\n{plan}");
    }

    /// How many of the pipelines and sorts that ran have this in their description.
    pub fn pipelines(&self, word: &str) -> usize {
        let plan = DisplayableExecutionPlan::with_metrics(self.plan.as_ref()).indent(false);
        let plan = plan.to_string();
        let descriptions = plan.split("pipeline_").skip(1).filter_map(|it| it.split(':').next());
        descriptions.filter(|description| description.contains(word)).count()
    }

    pub fn parts_spilled(&self) -> usize {
        metric(self.plan.as_ref(), "parts_spilled")
    }

    pub fn answer(&self, sorted_by: Option<&[usize]>) -> Answer {
        Answer::new(&self.plan.schema(), &self.batches, sorted_by).unwrap()
    }
}

/// Two sessions over the same tables.
pub struct Pair {
    pub stock: SessionContext,
    pub gpu: SessionContext,
}

impl Pair {
    pub fn new() -> Self {
        Self::with_config(config())
    }

    pub fn with_config(config: SessionConfig) -> Self {
        Self::on(gpu(), config)
    }

    pub fn on(gpu: Gpu, config: SessionConfig) -> Self {
        Self { stock: SessionContext::new_with_config(config.clone()), gpu: session(gpu, config) }
    }

    /// For a test of many queries, which would spend its time compiling them.
    pub async fn use_kernels(&self, kernels: &str) {
        self.gpu.sql(&format!("SET gpu.kernels = '{kernels}'")).await.unwrap();
    }

    /// `cached` is on the device, and `host` has the same rows in memory.
    pub async fn with_twin_tables(self, rows: &RecordBatch) -> Self {
        for name in ["cached", "host"] {
            self.register(name, scattered(rows));
        }
        self.gpu.cache_on_gpu("cached").await.unwrap();
        self
    }

    pub fn register(&self, name: &str, partitions: Vec<Vec<RecordBatch>>) {
        let schema = partitions.iter().flatten().next().unwrap().schema();
        let table = Arc::new(MemTable::try_new(schema, partitions).unwrap());
        for ctx in [&self.stock, &self.gpu] {
            ctx.register_table(name, table.clone()).unwrap();
        }
    }

    /// The same rows as stock DataFusion, with `sorted_by` as for [`Answer::new`].
    pub async fn compare(&self, sql: &str, sorted_by: Option<&[usize]>) -> Run {
        let expected =
            Run::new(&self.stock, sql).await.unwrap_or_else(|e| panic!("stock: {sql}: {e}"));
        let run = Run::new(&self.gpu, sql).await.unwrap_or_else(|e| panic!("{sql}: {e}"));
        if let Err(difference) = run.answer(sorted_by).check(&expected.answer(sorted_by)) {
            panic!("{sql}\n{difference}\n{}", run.explained());
        }
        run
    }

    /// The same rows in any order, with every hash join, aggregate and window on the GPU.
    pub async fn check(&self, sql: &str) -> Run {
        let run = self.compare(sql, Some(&[])).await;
        run.assert_on_gpu();
        run
    }
}
