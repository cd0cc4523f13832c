//! What a benchmark's record says about where it came from.

use std::num::NonZero;
use std::process::Command;
use std::{env, thread};

/// The device of a CPU engine.
pub fn cores() -> String {
    format!("{} CPU cores", thread::available_parallelism().map_or(1, NonZero::get))
}

/// `DFCUDA_COMMIT`, or else the commit of the checkout that this was built from.
pub fn commit() -> Option<String> {
    env::var("DFCUDA_COMMIT").ok().or_else(|| {
        let args = ["-C", env!("CARGO_MANIFEST_DIR"), "rev-parse", "--short", "HEAD"];
        let git =
            Command::new("git").args(args).output().ok().filter(|git| git.status.success())?;
        Some(String::from_utf8_lossy(&git.stdout).trim().to_owned())
    })
}
