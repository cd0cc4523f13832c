//! The command-line tool. It uses the library's public API and its `harness`.

mod cluster;
mod doctor;
mod engine;
mod first_use;
mod messages;
mod sql;
mod tpch;

use std::io::{self, Write};
use std::{panic, thread};

use clap::{Parser, Subcommand};
use datafusion_cuda::connection::DeviceOptions;
use datafusion_cuda::strict::STACK_BYTES;
use tokio::runtime;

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
    engine: DeviceOptions,
}

#[derive(Subcommand)]
enum Command {
    /// Run SQL over Parquet, CSV, JSON and Arrow files, from a script or in a shell.
    Sql(sql::Args),
    /// Run the 22 TPC-H queries, check their answers and time them.
    Tpch(tpch::Args),
    /// Check the driver, the cards and the compiler, and say how to mend what is missing.
    Doctor,
    /// Serve one GPU to `--workers`.
    ///
    /// A client can read and write any file that this process can. So beyond loopback, the workers
    /// and their coordinator need the same secret in DFCUDA_WORKER_SECRET, or in the file at
    /// DFCUDA_WORKER_SECRET_FILE. With `--mode off`, the worker uses no GPU; otherwise each query
    /// brings its own mode.
    Worker(cluster::WorkerArgs),
    #[command(name = first_use::COMPILE, hide = true)]
    CompileKernels,
}

async fn run(cli: Cli) -> anyhow::Result<()> {
    let engine = async |workers| engine::Engine::open(&cli.engine, workers).await;
    match cli.command {
        Command::Sql(args) => {
            let engine = engine(args.cluster.workers.clone()).await?;
            first_use::start_compiling(&cli.engine, &engine);
            sql::run(&engine, args).await
        }
        Command::CompileKernels => cli.engine.compile_kernels(),
        Command::Tpch(args) => tpch::run(&engine(args.cluster.workers.clone()).await?, args).await,
        Command::Doctor => doctor::run(&cli.engine).await,
        Command::Worker(args) => cluster::serve(engine(Vec::new()).await?.active_gpu(), args).await,
    }
}

fn main() -> io::Result<()> {
    env_logger::init();
    let cli = Cli::parse();
    let runtime =
        runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build()?;
    let is_closed_pipe = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    // The main thread's stack is whatever the shell allows.
    let command = thread::Builder::new().stack_size(STACK_BYTES);
    let command = command.spawn(move || match runtime.block_on(run(cli)) {
        Err(error) if !error.downcast_ref().is_some_and(is_closed_pipe) => {
            messages::report(error);
            exit(1)
        }
        _ => exit(0),
    })?;
    command.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
}

/// An ordinary exit would wait for a cancelled query's kernel, and shutting the runtime down would make
/// a failed query's tasks panic.
fn exit(status: i32) -> ! {
    io::stdout().flush().ok();
    // SAFETY: it has no precondition.
    unsafe { libc::_exit(status) }
}
