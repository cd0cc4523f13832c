//! Times TPC-DS beside stock DataFusion, on what `generate_tpcds.py` wrote, and checks each answer.

use std::collections::BTreeSet;
use std::fs;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use datafusion::arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_cuda::harness::{Answer, ResultsFile, cpu_cores, median};
use datafusion_cuda::{Gpu, GpuCacheExt, GpuExt, compile_fixed_kernels};

/// The allocator that DataFusion's own tool uses, so that stock times are at their best.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Flags {
    #[arg(long, default_value = "sf10")]
    dir: PathBuf,
    /// Where the GPU finds the tables. May be repeated. Stock DataFusion has them in memory.
    #[arg(long, value_enum, default_values_t = [Data::Resident, Data::Parquet])]
    data: Vec<Data>,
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

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, derive_more::Display)]
#[display(rename_all = "lowercase")]
enum Data {
    Resident,
    Parquet,
    /// Stock DataFusion's.
    #[value(skip)]
    Host,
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
    compile_fixed_kernels(&gpu)?;
    let mut sessions = Vec::new();
    for &data in &flags.data {
        sessions.push((data, gpu_session(&gpu, data, &flags).await?));
    }
    if !flags.alone {
        sessions.push((Data::Host, stock_session(&flags).await?));
    }
    let mut json = ResultsFile::open(flags.json.as_deref(), "tpcds")?;
    let scale = flags.dir.canonicalize()?.file_name().unwrap_or_default().display().to_string();
    let ours = (if flags.emulator { "emulator" } else { "gpu" }, gpu.name());

    println!("{} and {}.\n", gpu.name(), cpu_cores());
    println!("| Query | Data | Rows | First ms | Median ms | Left on the CPU |");
    println!("|---|---|--:|--:|--:|---|");
    let (mut totals, mut wrong) = (vec![[Duration::ZERO; 2]; sessions.len()], Vec::new());
    for number in &flags.query {
        let sql = fs::read_to_string(flags.dir.join(format!("q{number}.sql")))?;
        let mut answers = Vec::new();
        for ((data, ctx), total) in sessions.iter().zip(&mut totals) {
            let is_stock = *data == Data::Host;
            let runs = if is_stock { flags.stock_runs } else { flags.runs.get() };
            let Measured { first, median, answer, plan } =
                measure(ctx, &gpu, &sql, runs).await.with_context(|| format!("q{number}"))?;
            *total = [total[0] + first, total[1] + median];
            let on_cpu = cpu_operators(plan.as_ref()).into_iter().filter(|_| !is_stock);
            let (rows, on_cpu) = (answer.num_rows(), Vec::from_iter(on_cpu).join(", "));
            println!("| q{number} | {data} | {rows} | {} | {on_cpu} |", cells([first, median]));

            let (engine, device) = if is_stock { ("datafusion", &*cpu_cores()) } else { ours };
            let (case, first) = (format!("{scale}/{data}/q{number}"), [("first", Some(first))]);
            json.add_with(&case, engine, device, median.as_secs_f64(), &first)?;
            answers.push(answer);
        }
        if let Some(stock) = answers.pop().filter(|_| !flags.alone) {
            for difference in answers.iter().filter_map(|answer| answer.check(&stock).err()) {
                eprintln!("q{number}: {difference}");
                wrong.push(number);
            }
        }
    }
    for ((data, _), total) in sessions.iter().zip(totals) {
        println!("| total | {data} | | {} | |", cells(total));
    }
    ensure!(wrong.is_empty(), "the answers of {wrong:?} are not stock DataFusion's");
    Ok(())
}

async fn gpu_session(gpu: &Gpu, data: Data, flags: &Flags) -> Result<SessionContext> {
    let state = SessionStateBuilder::new().with_default_features().with_gpu(gpu.clone());
    let ctx = SessionContext::new_with_state(state.build());
    for setting in &flags.set {
        ctx.sql(&format!("SET {setting}")).await?;
    }
    for (table, path) in tables(flags)? {
        ctx.register_parquet(&table, path, Default::default()).await?;
        if data == Data::Resident {
            ctx.cache_on_gpu(table).await?;
        }
    }
    Ok(ctx)
}

async fn stock_session(flags: &Flags) -> Result<SessionContext> {
    // With string views, its joins multiply their lists of buffers, and Q62 runs out of memory.
    let views = "datafusion.execution.parquet.schema_force_view_types";
    let ctx = SessionContext::new_with_config(SessionConfig::new().set_bool(views, false));
    for (table, path) in tables(flags)? {
        let rows = ctx.read_parquet(path, Default::default()).await?.cache().await?;
        ctx.register_table(table, rows.into_view())?;
    }
    Ok(ctx)
}

/// Each one's name and path.
fn tables(flags: &Flags) -> Result<Vec<(String, String)>> {
    let mut tables = Vec::new();
    for file in fs::read_dir(&flags.dir).with_context(|| flags.dir.display().to_string())? {
        let file = file?;
        if let Some(table) = file.file_name().display().to_string().strip_suffix(".parquet") {
            tables.push((table.into(), file.path().display().to_string()));
        }
    }
    Ok(tables)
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
        Ok((time, Answer::new(&with_plain_strings(&plan.schema()), &batches, Some(&[]))?, plan))
    };
    let ((first, answer, plan), mut times) = (run().await?, Vec::new());
    for _ in 0..runs {
        let (time, again, _) = run().await?;
        again.check(&answer)?;
        times.push(time);
    }
    Ok(Measured { first, median: if runs == 0 { first } else { median(&mut times) }, answer, plan })
}

/// The sessions hold strings in different types.
fn with_plain_strings(schema: &Schema) -> Schema {
    let plain = |field: &FieldRef| match field.data_type().is_string() {
        true => field.as_ref().clone().with_data_type(DataType::Utf8),
        false => field.as_ref().clone(),
    };
    Schema::new(Vec::from_iter(schema.fields().iter().map(plain)))
}

fn cells(times: [Duration; 2]) -> String {
    times.map(|time| format!("{:.2}", time.as_secs_f64() * 1e3)).join(" | ")
}

/// Those that do more than pass rows on.
fn cpu_operators(plan: &dyn ExecutionPlan) -> BTreeSet<&str> {
    let idle = ["Gpu", "Coalesce", "Cooperative", "Repartition", "ScalarSubquery"];
    let own = Some(plan.name()).filter(|name| !idle.iter().any(|start| name.starts_with(start)));
    plan.children().into_iter().flat_map(|child| cpu_operators(child.as_ref())).chain(own).collect()
}
