//! Times group-bys, joins, sorts, windows and scans beside stock DataFusion, as docs/performance.md describes.

mod cases;
mod data;
mod report;
mod values;

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::execution::SessionStateBuilder;
use datafusion::functions_aggregate::min_max::MaxAccumulator;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{AggregateUDF, Volatility, create_udaf};
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::{collect, common};
use datafusion::prelude::SessionContext;
use datafusion_cuda::harness::median;
use datafusion_cuda::{Gpu, GpuCacheExt, GpuExt, compile_fixed_kernels, sql_remembered};
use glob::Pattern;

use cases::{Case, Engine, Operator};
use data::Data;
use report::{Report, Timing};

/// The allocator that DataFusion's own tool uses, so that stock times are at their best.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Flags {
    /// Only the cases whose names match, such as groupby/1000 or 'join/*'. May be repeated.
    #[arg(long, value_name = "PATTERN")]
    case: Vec<Pattern>,
    /// Only this engine, but on every chosen case. May be repeated.
    #[arg(long, value_enum)]
    engine: Vec<Engine>,
    /// Rows to group, sort or probe with. A join builds on a quarter as many.
    #[arg(long, default_value_t = 100_000_000, value_parser = clap::value_parser!(u32).range(4..))]
    rows: u32,
    /// Timed runs after the first, of which the median counts.
    #[arg(long, default_value = "3")]
    runs: NonZero<usize>,
    /// Appends a JSON line for each case and engine.
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Runs the kernels on the CPU, to test the benchmark with few rows.
    #[arg(long)]
    emulator: bool,
    /// Cargo passes this to a benchmark, but not when `cargo test --all-targets` runs one.
    #[arg(long, hide = true)]
    bench: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    env_logger::init();
    let flags = Flags::parse();
    if !flags.bench {
        return Ok(());
    }
    let mut cases = cases::all(flags.rows);
    if !flags.case.is_empty() {
        cases.retain(|case| flags.case.iter().any(|pattern| pattern.matches(&case.name())));
    }
    ensure!(!cases.is_empty(), "no case matches, at {} rows", flags.rows);

    let open = || if flags.emulator { Gpu::emulator() } else { Gpu::open(0) };
    let gpu = (flags.engine != [Engine::Datafusion]).then(open).transpose()?;
    let mut report = Report::start(gpu.as_ref(), &flags)?;
    for case in cases {
        let data = Data::generate(&case)?;
        for &engine in if flags.engine.is_empty() { case.engines } else { &flags.engine } {
            let ctx = session(engine, gpu.as_ref(), &case, &data).await?;
            let timing = measure(&ctx, engine, gpu.as_ref(), &case, &data, flags.runs).await;
            let timing = timing.with_context(|| format!("{} on {engine:?}", case.name()))?;
            report.add(&case, engine, timing, &data.answer)?;
        }
    }
    Ok(())
}

async fn session(
    engine: Engine,
    gpu: Option<&Gpu>,
    case: &Case,
    data: &Data,
) -> Result<SessionContext> {
    let ctx = if engine == Engine::Datafusion {
        SessionContext::new()
    } else {
        gpu.map(compile_fixed_kernels).transpose()?;
        let state = SessionStateBuilder::new().with_default_features().with_gpu(gpu.cloned());
        let ctx = SessionContext::new_with_state(state.build());
        if case.operator != Operator::Scan {
            ctx.sql("SET gpu.mode = 'require'").await?;
        }
        ctx
    };
    ctx.register_udaf(own_max());
    for (name, table) in &data.tables {
        ctx.register_table(*name, table.clone())?;
        if engine == Engine::Gpu {
            ctx.cache_on_gpu(*name).await?;
        }
    }
    Ok(ctx)
}

/// A user's aggregate, as quick as any, so that its query takes as long as the scan does.
fn own_max() -> AggregateUDF {
    let ty = DataType::Int64;
    let start =
        Arc::new(
            |_: AccumulatorArgs| Ok(Box::new(MaxAccumulator::try_new(&DataType::Int64)?) as _),
        );
    create_udaf(
        "own_max",
        vec![ty.clone()],
        ty.clone().into(),
        Volatility::Immutable,
        start,
        vec![ty].into(),
    )
}

/// From the SQL text to the last batch on the host. Every run's answer is checked.
async fn measure(
    ctx: &SessionContext,
    engine: Engine,
    gpu: Option<&Gpu>,
    case: &Case,
    data: &Data,
    warm_runs: NonZero<usize>,
) -> Result<Timing> {
    let (sql, mut times) = (case.sql(), Vec::<Duration>::new());
    for _ in 0..=warm_runs.get() {
        let start = Instant::now();
        let plan = ctx.sql(&sql).await?.create_physical_plan().await?;
        let planned = start.elapsed();
        let batches = collect(plan.clone(), ctx.task_ctx()).await?;
        let time = start.elapsed();
        times.push(time);
        gpu.inspect(|gpu| gpu.wait_for_kernels());

        let profile = DisplayableExecutionPlan::with_metrics(plan.as_ref()).indent(false);
        log::debug!("{} took {time:?}, {planned:?} of it to plan\n{profile}", case.name());
        check(&batches, case, data)?;
    }
    let mut repeated = Vec::new();
    for _ in (0..=warm_runs.get()).filter(|_| engine == Engine::Gpu) {
        let start = Instant::now();
        let batches = common::collect(sql_remembered(ctx, &sql).await?).await?;
        repeated.push(start.elapsed());
        check(&batches, case, data)?;
    }
    let repeated = repeated.get_mut(1..).map(median);
    Ok(Timing { first: times[0], median: median(&mut times[1..]), repeated })
}

fn check(batches: &[RecordBatch], case: &Case, data: &Data) -> Result<()> {
    let answer = if case.wide_columns().is_empty() {
        let columns = batches.iter().flat_map(|batch| batch.columns());
        columns.flat_map(|column| column.as_primitive::<Int64Type>()).flatten().collect()
    } else {
        data::checksums(batches)
    };
    ensure!(answer == data.answer, "the answer is {answer:?}, not {:?}", data.answer);
    Ok(())
}
