//! The command-line tool. It uses the library's public API alone.

mod cluster;
mod doctor;
mod engine;
mod sql;
mod tables;
mod tpch;
mod worker;

use std::fmt::Display;
use std::io::{self, Write};
use std::process;

use clap::{Parser, Subcommand};

/// The allocator that DataFusion's own tool uses, so that stock times are at their best.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// SQL joins and group-by on an NVIDIA GPU, through DataFusion.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    engine: engine::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Run SQL over Parquet, CSV, JSON Lines and Arrow files.
    Sql(sql::Args),
    /// Run the 22 TPC-H queries, check their answers and time them.
    Tpch(tpch::Args),
    /// Check the driver, the cards and the compiler, and say how to mend what is missing.
    Doctor,
    /// Serve one GPU to `--workers`. It trusts whoever can reach it.
    ///
    /// There is no authentication or encryption: a client can run any plan, and read and write any
    /// file that this process can. With `--mode off`, the worker uses no GPU; otherwise each query
    /// brings its own mode.
    Worker(worker::Args),
}

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic on a closed pipe.
fn note(line: impl Display) {
    writeln!(io::stderr(), "{line}").ok();
}

async fn run(cli: Cli) -> anyhow::Result<()> {
    let engine = async |workers| engine::Engine::open(&cli.engine, workers).await;
    match cli.command {
        Command::Sql(args) => sql::run(&engine(args.cluster.workers.clone()).await?, args).await,
        Command::Tpch(args) => tpch::run(&engine(args.cluster.workers.clone()).await?, args).await,
        Command::Doctor => doctor::run(&cli.engine).await,
        Command::Worker(args) => worker::run(&engine(Vec::new()).await?, args).await,
    }
}

#[tokio::main]
async fn main() {
    env_logger::init();
    let is_closed_pipe = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match run(Cli::parse()).await {
        Err(error) if !error.downcast_ref().is_some_and(is_closed_pipe) => {
            note(format!("error: {}", tables::with_advice(error)));
            // Shutting the runtime down would make a failed query's tasks panic.
            process::exit(1);
        }
        _ => {}
    }
}
