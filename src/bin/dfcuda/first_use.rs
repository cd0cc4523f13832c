//! Has the kernels that all queries share compiled by another process. This one may end long before
//! they are ready, and would then never have them.

use std::env;
use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use datafusion_cuda::connection::DeviceOptions;
use datafusion_cuda::{GpuOptions, compile_fixed_kernels, has_fixed_kernels};

use crate::engine::Engine;

/// The subcommand of that process.
pub const COMPILE: &str = "compile-kernels";

pub fn start_compiling(args: &DeviceOptions, engine: &Engine) {
    let start = || {
        let mut command = Command::new(env::current_exe()?);
        command.args([COMPILE, "--device", &args.device.to_string()]).process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    };
    if engine.interpreting_gpu().is_some_and(|gpu| !has_fixed_kernels(gpu))
        && let Err(error) = start()
    {
        log::info!("the kernels are not being compiled: {error}");
    }
}

/// Fails if another process is at it, or the kernels could not be kept.
pub fn compile(args: &DeviceOptions) -> Result<()> {
    let dir = GpuOptions::default().cache_dir().context("there is no kernel cache")?;
    DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
    tempfile::tempfile_in(&dir)?;
    let lock = File::open(dir)?;
    lock.try_lock()?;
    Ok(compile_fixed_kernels(&args.open()?)?)
}
