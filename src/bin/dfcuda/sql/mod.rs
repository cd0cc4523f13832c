//! `dfcuda sql`.

mod output;
mod runner;
mod shell;

use std::fs;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use datafusion_cuda::connection::{FileOptions, Statement};

use crate::cluster;
use crate::engine::Engine;
use crate::messages::cannot_read;
use output::Format;
use runner::Runner;

#[derive(clap::Args)]
pub struct Args {
    /// Register a file, a folder of files or a pattern such as 'logs/*.csv' as a table. It may be a URL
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
    /// The statements to run [default: read standard input, or on a terminal start a shell]
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    command: Option<String>,
    /// Read the statements from a file
    #[arg(short, long, conflicts_with = "command")]
    file: Option<PathBuf>,
    #[command(flatten)]
    reading: FileOptions,
}

fn parse_table(argument: &str) -> Result<(String, PathBuf), &'static str> {
    let parts = argument.split_once('=').filter(|(name, _)| !name.is_empty());
    parts.map(|(name, path)| (name.into(), path.into())).ok_or("expected NAME=PATH")
}

pub async fn run(engine: &Engine, args: Args) -> Result<()> {
    let script = read_script(&args)?.as_deref().map(Statement::parse_all).transpose()?;
    let mut runner = Runner {
        db: engine.connect().with_file_options(args.reading.clone()),
        format: args.format,
        shown_rows: usize::MAX,
        has_gpu: engine.active_gpu().is_some(),
    };
    add_tables(&runner, &args).await?;
    match script {
        Some(statements) => runner.run_all(statements).await,
        None => shell::run(&mut runner).await,
    }
}

/// `None` asks for the shell.
fn read_script(args: &Args) -> Result<Option<String>> {
    Ok(match (&args.command, &args.file) {
        (Some(text), _) => Some(text.clone()),
        (_, Some(path)) => Some(fs::read_to_string(path).map_err(|e| cannot_read(path, e))?),
        _ if io::stdin().is_terminal() => None,
        _ => Some(io::read_to_string(io::stdin())?),
    })
}

async fn add_tables(runner: &Runner, args: &Args) -> Result<()> {
    let db = &runner.db;
    let exists = |name: &str| anyhow::Ok(db.table_names()?.contains(&name.to_lowercase()));
    args.dir.iter().try_for_each(|dir| db.register_dir(dir))?;
    for (name, path) in &args.table {
        ensure!(!exists(name)?, "--table would make a second table named {name}");
        runner.wait(&format!("Reading {name}"), db.register_files(name, path)).await?;
    }
    for name in &args.cache {
        ensure!(
            exists(name)?,
            "cannot cache {name}: --table and --dir give no table that name. For one that the \
             statements make, use CACHE TABLE"
        );
        if runner.has_gpu {
            runner.wait(&format!("Caching {name}"), db.cache(name)).await?;
        }
    }
    Ok(())
}
