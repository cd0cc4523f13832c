//! Has the kernels that all queries share compiled by another process. This one may end long before
//! they are ready, and would then never have them.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use datafusion_cuda::connection::DeviceOptions;

use crate::engine::Engine;

/// The subcommand of that process.
pub const COMPILE: &str = "compile-kernels";

pub fn start_compiling(args: &DeviceOptions, engine: &Engine) {
    let start = || {
        let mut command = Command::new(env::current_exe()?);
        command.args([COMPILE, "--device", &args.device.to_string()]).process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    };
    if engine.active_gpu().is_some_and(|gpu| args.lacks_kernels(gpu))
        && let Err(error) = start()
    {
        log::info!("the kernels are not being compiled: {error}");
    }
}
