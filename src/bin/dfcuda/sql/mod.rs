//! `dfcuda sql`.

mod output;

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, bail};
use datafusion::common::TableReference;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer, Word};
use datafusion_cuda::strict::Statement;
use datafusion_cuda::{GpuCacheExt, plan_with_cpu_reasons};

use crate::cluster;
use crate::engine::Engine;
use crate::messages::{cannot_read, note};
use crate::tables::{self, Tables};
use output::Format;

#[derive(clap::Args)]
pub struct Args {
    /// Register a file, a folder of files or a pattern such as 'logs/*.csv' as a table
    #[arg(long, value_name = "NAME=PATH", value_parser = parse_table)]
    table: Vec<(String, PathBuf)>,
    /// Register each data file or folder in DIR under its stem
    #[arg(long)]
    dir: Option<PathBuf>,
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
    #[command(flatten)]
    reading: tables::Options,
}

fn parse_table(argument: &str) -> Result<(String, PathBuf), &'static str> {
    let parts = argument.split_once('=').filter(|(name, _)| !name.is_empty());
    parts.map(|(name, path)| (name.into(), path.into())).ok_or("expected NAME=PATH")
}

pub async fn run(engine: &Engine, mut args: Args) -> Result<()> {
    let text = read_statements(&args)?;
    let text = text.trim_start_matches('\u{feff}');
    let statements = Statement::parse_all(text)?;

    let ctx = engine.session(SessionConfig::new().with_information_schema(true));
    let (mut words, quoted) = names_in(text)?;
    words.extend(args.cache.iter().map(|name| name.to_lowercase()));
    args.reading.quoted_names = quoted;
    let dir = args.dir.as_deref();
    let tables = Tables::register(&ctx, dir, &args.table, &args.reading, &words).await?;
    for name in &args.cache {
        let table = TableReference::bare(name.to_lowercase());
        if !ctx.table_exist(table.clone())? {
            bail!("cannot cache {name}: --table and --dir give no table that name");
        }
        if engine.active_gpu().is_some() {
            tables.blame(ctx.cache_on_gpu(table).await).await?;
        }
    }
    for statement in statements {
        tables.blame(execute(engine, &ctx, statement, args.format).await).await?;
    }
    Ok(())
}

fn read_statements(args: &Args) -> Result<String> {
    match (&args.command, &args.file) {
        (Some(text), _) => Ok(text.clone()),
        (_, Some(path)) => fs::read_to_string(path).map_err(|e| cannot_read(path, e)),
        _ => {
            if io::stdin().is_terminal() {
                note("Type SQL statements, and then Ctrl-D to run them.");
            }
            Ok(io::read_to_string(io::stdin())?)
        }
    }
}

/// All the names in lower case, and those in quotes but for the new names that `AS` gives.
fn names_in(sql: &str) -> Result<(HashSet<String>, HashSet<String>)> {
    let (mut all, mut quoted, mut follows_as) = (HashSet::new(), HashSet::new(), false);
    for token in Tokenizer::new(&GenericDialect, sql).tokenize()? {
        // A table may be named by a string.
        if let Token::Word(Word { value, .. }) | Token::SingleQuotedString(value) = &token {
            all.insert(value.to_lowercase());
        }
        follows_as = match token {
            Token::Whitespace(_) => follows_as,
            Token::Word(word) => {
                quoted.extend((word.quote_style.is_some() && !follows_as).then_some(word.value));
                word.keyword == Keyword::AS
            }
            _ => false,
        };
    }
    Ok((all, quoted))
}

async fn execute(
    engine: &Engine,
    ctx: &SessionContext,
    statement: Statement,
    format: Format,
) -> Result<()> {
    let start = Instant::now();
    let plan = statement.plan(&ctx.state()).await?;
    let explains = matches!(plan, LogicalPlan::Explain(_) | LogicalPlan::Analyze(_));
    let frame = ctx.execute_logical_plan(plan).await?;
    let context = frame.task_ctx().into();
    let (plan, reasons) = plan_with_cpu_reasons(frame).await?;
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
