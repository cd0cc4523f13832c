//! `dfcuda sql`.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, bail};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::json::writer::LineDelimited;
use datafusion::arrow::util::pretty::pretty_format_batches_with_schema;
use datafusion::arrow::{csv, json};
use datafusion::common::TableReference;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::prelude::SessionConfig;
use datafusion::sql::parser::DFParser;
use datafusion_cuda::GpuCacheExt;
use futures::{StreamExt, TryStreamExt, stream};

use crate::engine::Engine;
use crate::tables;

#[derive(clap::Args)]
pub struct Args {
    /// Register a file, or a folder of files, as a table
    #[arg(long, value_name = "NAME=PATH", value_parser = parse_table)]
    table: Vec<(String, PathBuf)>,
    /// Register each data file or folder in DIR under its stem
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Keep this table on the GPU, as a read-only snapshot; may be repeated
    #[arg(long, value_name = "NAME")]
    cache: Vec<String>,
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

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
}

fn parse_table(argument: &str) -> Result<(String, PathBuf), &'static str> {
    let parts = argument.split_once('=').filter(|(name, _)| !name.is_empty());
    parts.map(|(name, path)| (name.into(), path.into())).ok_or("expected NAME=PATH")
}

pub async fn run(engine: &Engine, args: Args) -> Result<()> {
    let text = match (args.command, &args.file) {
        (Some(text), _) => text,
        (_, Some(path)) => fs::read_to_string(path).map_err(|e| tables::cannot_read(path, e))?,
        _ => io::read_to_string(io::stdin())?,
    };
    let statements = DFParser::parse_sql(text.trim_start_matches('\u{feff}'))?;

    let ctx = engine.session(SessionConfig::new().with_information_schema(true));
    if let Some(dir) = &args.dir {
        tables::register_dir(&ctx, dir).await?;
    }
    for (name, path) in &args.table {
        tables::register(&ctx, name, path).await?;
    }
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
        let plan = ctx.state().statement_to_plan(statement).await?;
        print(ctx.execute_logical_plan(plan).await?.execute_stream().await?, args.format).await?;
    }
    Ok(())
}

async fn print(rows: SendableRecordBatchStream, format: Format) -> Result<()> {
    let schema = rows.schema();
    if schema.fields().is_empty() {
        return Ok(rows.try_for_each(async |_| Ok(())).await?);
    }
    if let Format::Table = format {
        let table =
            pretty_format_batches_with_schema(schema, &rows.try_collect::<Vec<_>>().await?)?;
        return Ok(writeln!(io::stdout(), "{table}")?);
    }
    // The empty batch gives a result with no rows its header.
    let mut batches = rows.chain(stream::iter([Ok(RecordBatch::new_empty(schema))]));
    let mut is_first = true;
    while let Some(batch) = batches.try_next().await? {
        let mut text = Vec::new();
        if let Format::Csv = format {
            csv::WriterBuilder::new().with_header(is_first).build(&mut text).write(&batch)?;
        } else {
            let builder = json::WriterBuilder::new().with_explicit_nulls(true);
            builder.build::<_, LineDelimited>(&mut text).write(&batch)?;
        }
        io::stdout().write_all(&text)?;
        is_first = false;
    }
    Ok(())
}
