//! Times TPC-DS beside stock DataFusion, on what `generate_tpcds.py` wrote, and checks each answer.

use std::collections::BTreeSet;
use std::fs;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::SessionContext;
use datafusion_cuda::harness::{Answer, ResultsFile, cpu_cores, median};
use datafusion_cuda::{Gpu, GpuCacheExt, GpuExt, compile_fixed_kernels};

/// The allocator that DataFusion's own tool uses, so that stock times are at their best.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Flags {
    #[arg(long, default_value = "sf10")]
    dir: PathBuf,
    /// Reads the files for each query. Otherwise the GPU caches them, and stock DataFusion has them in memory.
    #[arg(long)]
    parquet: bool,
    /// Only this query. May be repeated.
    #[arg(long, value_name = "N", default_values_t = 1..=99, hide_default_value = true)]
    query: Vec<u32>,
    /// Timed runs after the first, of which the median counts.
    #[arg(long, default_value = "3")]
    runs: NonZero<usize>,
    /// Stock DataFusion's, which is slow. The first is timed if there is no other.
    #[arg(long, default_value = "0")]
    stock_runs: usize,
    /// Leaves stock DataFusion out, and so checks no answer. For a profile.
    #[arg(long)]
    alone: bool,
    /// A setting of the GPU's session, such as "gpu.mode = 'always'". May be repeated.
    #[arg(long, value_name = "SETTING")]
    set: Vec<String>,
    /// Appends a JSON line for each query and engine.
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Runs the kernels on the CPU, to check the answers at a small scale.
    #[arg(long)]
    emulator: bool,
    /// Cargo passes this to a benchmark, but not when `cargo test --all-targets` runs one.
    #[arg(long, hide = true)]
    bench: bool,
}

struct Measured {
    first: Duration,
    median: Duration,
    answer: Answer,
    plan: Arc<dyn ExecutionPlan>,
}

#[tokio::main]
async fn main() -> Result<()> {
    env_logger::init();
    let flags = Flags::parse();
    if !flags.bench {
        return Ok(());
    }
    let gpu = if flags.emulator { Gpu::emulator() } else { Gpu::open(0) }?;
    let [ours, stock] = sessions(&gpu, &flags).await?;
    let mut json = ResultsFile::open(flags.json.as_deref(), "tpcds")?;
    let scale = flags.dir.canonicalize()?.file_name().unwrap_or_default().display().to_string();
    let engine = if flags.emulator { "emulator" } else { "gpu" };
    let data = if flags.parquet { ["parquet"; 2] } else { ["resident", "host"] };

    println!("{} and {}.\n", gpu.name(), cpu_cores());
    println!(
        "| Query | Rows | First ms | Median ms | Stock ms | Left on the CPU |\n|---|--:|--:|--:|--:|---|"
    );
    let (mut totals, mut wrong) = ([Duration::ZERO; 3], Vec::new());
    for number in &flags.query {
        let sql = fs::read_to_string(flags.dir.join(format!("q{number}.sql")))?;
        let run = async |ctx, runs| {
            measure(ctx, &gpu, &sql, runs).await.with_context(|| format!("q{number}"))
        };
        let ours = run(&ours, flags.runs.get()).await?;
        let (rows, on_cpu) = (ours.answer.num_rows(), cpu_operators(ours.plan.as_ref()));
        let on_cpu = Vec::from_iter(on_cpu).join(", ");
        if flags.alone {
            println!("| q{number} | {rows} | {} | | {on_cpu} |", cells(&[ours.first, ours.median]));
            continue;
        }
        let stock = run(&stock, flags.stock_runs).await?;
        wrong.extend(ours.answer.check(&stock.answer).err().map(|why| format!("q{number}: {why}")));

        let times = [ours.first, ours.median, stock.median];
        totals.iter_mut().zip(times).for_each(|(total, time)| *total += time);
        println!("| q{number} | {rows} | {} | {on_cpu} |", cells(&times));
        for (it, data, engine, device) in
            [(ours, data[0], engine, gpu.name()), (stock, data[1], "datafusion", &cpu_cores())]
        {
            let case = format!("{scale}/{data}/q{number}");
            json.add_with(
                &case,
                engine,
                device,
                it.median.as_secs_f64(),
                &[("first", Some(it.first))],
            )?;
        }
    }
    println!("| total | | {} | |", cells(&totals));
    ensure!(wrong.is_empty(), "some answers are not stock DataFusion's:\n{}", wrong.join("\n"));
    Ok(())
}

/// The GPU's, and stock DataFusion's.
async fn sessions(gpu: &Gpu, flags: &Flags) -> Result<[SessionContext; 2]> {
    compile_fixed_kernels(gpu)?;
    let state = SessionStateBuilder::new().with_default_features().with_gpu(gpu.clone());
    let (ours, stock) = (SessionContext::new_with_state(state.build()), SessionContext::new());
    for setting in &flags.set {
        ours.sql(&format!("SET {setting}")).await?;
    }
    for file in fs::read_dir(&flags.dir).with_context(|| flags.dir.display().to_string())? {
        let file = file?;
        let (name, path) =
            (file.file_name().display().to_string(), file.path().display().to_string());
        let Some(table) = name.strip_suffix(".parquet") else { continue };
        ours.register_parquet(table, &path, Default::default()).await?;
        if !flags.parquet {
            ours.cache_on_gpu(table).await?;
        }
        if flags.parquet || flags.alone {
            stock.register_parquet(table, &path, Default::default()).await?;
        } else {
            let rows = stock.read_parquet(&path, Default::default()).await?.cache().await?;
            stock.register_table(table, rows.into_view())?;
        }
    }
    Ok([ours, stock])
}

/// From the SQL text to the last batch on the host. Every run must give the first one's rows.
async fn measure(ctx: &SessionContext, gpu: &Gpu, sql: &str, runs: usize) -> Result<Measured> {
    let run = async || -> Result<_> {
        let start = Instant::now();
        let plan = ctx.sql(sql).await?.create_physical_plan().await?;
        let planned = start.elapsed();
        let (batches, time) = (collect(Arc::clone(&plan), ctx.task_ctx()).await?, start.elapsed());
        gpu.wait_for_kernels();
        let profile = DisplayableExecutionPlan::with_metrics(plan.as_ref());
        log::debug!("took {time:?}, {planned:?} of it to plan\n{}", profile.indent(false));
        // Most of the queries' orders have ties.
        Ok((time, Answer::new(&plan.schema(), &batches, Some(&[]))?, plan))
    };
    let ((first, answer, plan), mut times) = (run().await?, Vec::new());
    for _ in 0..runs {
        let (time, again, _) = run().await?;
        again.check(&answer)?;
        times.push(time);
    }
    Ok(Measured { first, median: if runs == 0 { first } else { median(&mut times) }, answer, plan })
}

fn cells(times: &[Duration]) -> String {
    Vec::from_iter(times.iter().map(|time| format!("{:.2}", time.as_secs_f64() * 1e3))).join(" | ")
}

/// Those that do more than pass rows on.
fn cpu_operators(plan: &dyn ExecutionPlan) -> BTreeSet<&str> {
    let idle = ["Gpu", "Coalesce", "Cooperative", "Repartition", "ScalarSubquery"];
    let own = Some(plan.name()).filter(|name| !idle.iter().any(|start| name.starts_with(start)));
    plan.children().into_iter().flat_map(|child| cpu_operators(child.as_ref())).chain(own).collect()
}
