//! `dfcuda sql`.

mod names;
mod output;

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, anyhow, bail};
use datafusion::common::TableReference;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::parser::{DFParser, Statement};
use datafusion_cuda::{GpuCacheExt, plan_with_cpu_reasons};

use crate::engine::Engine;
use crate::tables::{self, CsvOptions};
use crate::{cluster, note};
use names::Names;
use output::Format;

#[derive(clap::Args)]
pub struct Args {
    /// Register a file, or a folder of files, as a table
    #[arg(long, value_name = "NAME=PATH", value_parser = parse_table)]
    table: Vec<(String, PathBuf)>,
    /// Register each data file or folder in DIR under its stem
    #[arg(long)]
    dir: Option<PathBuf>,
    /// What separates the fields of .csv files: one character, or \t for a tab [default: ,]
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    delimiter: Option<u8>,
    /// Keep this table on the GPU, as a read-only snapshot; may be repeated
    #[arg(long, value_name = "NAME", conflicts_with = "workers")]
    cache: Vec<String>,
    #[command(flatten)]
    pub cluster: cluster::Args,
    /// How to print results; json is one object a line
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// The statements to run [default: read standard input]
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    command: Option<String>,
    /// Read the statements from a file
    #[arg(short, long, conflicts_with = "command")]
    file: Option<PathBuf>,
}

fn parse_table(argument: &str) -> Result<(String, PathBuf), &'static str> {
    let parts = argument.split_once('=').filter(|(name, _)| !name.is_empty());
    parts.map(|(name, path)| (name.into(), path.into())).ok_or("expected NAME=PATH")
}

fn parse_delimiter(argument: &str) -> Result<u8, &'static str> {
    match argument.as_bytes() {
        br"\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err(r"expected one ASCII character other than a quote, or \t"),
    }
}

pub async fn run(engine: &Engine, args: Args) -> Result<()> {
    let text = read_statements(&args)?;
    let text = text.trim_start_matches('\u{feff}');
    let statements = DFParser::parse_sql(text)?;

    let ctx = engine.session(SessionConfig::new().with_information_schema(true));
    register_tables(&ctx, &args, Names::in_sql(text)?).await?;
    for name in &args.cache {
        let table = TableReference::bare(name.to_lowercase());
        if !ctx.table_exist(table.clone())? {
            bail!("cannot cache {name}: --table and --dir give no table that name");
        }
        if engine.active_gpu().is_some() {
            ctx.cache_on_gpu(table).await?;
        }
    }
    for statement in statements {
        execute(engine, &ctx, statement, args.format).await?;
    }
    Ok(())
}

fn read_statements(args: &Args) -> Result<String> {
    match (&args.command, &args.file) {
        (Some(text), _) => Ok(text.clone()),
        (_, Some(path)) => fs::read_to_string(path).map_err(|e| tables::cannot_read(path, e)),
        _ => {
            if io::stdin().is_terminal() {
                note("Type SQL statements, and then Ctrl-D to run them.");
            }
            Ok(io::read_to_string(io::stdin())?)
        }
    }
}

/// A stray file in `--dir` matters only if the statements name it.
async fn register_tables(ctx: &SessionContext, args: &Args, names: Names) -> Result<()> {
    let csv = CsvOptions { delimiter: args.delimiter, quoted_names: names.quoted };
    let found = args.dir.as_deref().map(tables::in_dir).transpose()?.unwrap_or_default();
    for (index, (name, path)) in found.iter().chain(&args.table).enumerate() {
        // SQL folds an unquoted name to lower case.
        let name = name.to_lowercase();
        let is_wanted = index >= found.len() || names.all.contains(&name);
        let opened = match ctx.table_exist(TableReference::bare(&*name))? {
            true => Err(anyhow!("{} would be a second table named {name}", path.display())),
            false => tables::open(&ctx.state(), &name, path, &csv).await,
        };
        match opened {
            Ok(table) => {
                ctx.register_table(TableReference::bare(name), table.provider)?;
                if is_wanted {
                    table.warnings.iter().for_each(|warning| note(format!("warning: {warning}")));
                }
            }
            Err(error) if is_wanted => return Err(error),
            Err(error) => note(format!("warning: {error}")),
        }
    }
    Ok(())
}

async fn execute(
    engine: &Engine,
    ctx: &SessionContext,
    statement: Statement,
    format: Format,
) -> Result<()> {
    let start = Instant::now();
    let plan = ctx.state().statement_to_plan(statement).await?;
    let explains = matches!(plan, LogicalPlan::Explain(_) | LogicalPlan::Analyze(_));
    let frame = ctx.execute_logical_plan(plan).await?;
    let context = frame.task_ctx().into();
    let (plan, reasons) = match engine.workers() {
        0 => plan_with_cpu_reasons(frame).await?,
        _ => (frame.create_physical_plan().await?, Vec::new()),
    };
    let rows = output::print(execute_stream(plan, context)?, format).await?;
    let is_watched = io::stderr().is_terminal();
    if explains {
        reasons.iter().for_each(note);
    } else if is_watched && engine.active_gpu().is_some() {
        let distinct: BTreeSet<_> = reasons.into_iter().map(|on_cpu| on_cpu.reason).collect();
        distinct.iter().for_each(|reason| note(format!("On the CPU: {reason}")));
    }
    if is_watched {
        let plural = if rows == 1 { "" } else { "s" };
        note(format!("{rows} row{plural} in {:.3} s", start.elapsed().as_secs_f64()));
    }
    Ok(())
}
