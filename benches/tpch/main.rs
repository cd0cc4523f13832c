//! `cargo bench --features cli --bench tpch [-- FLAGS]` is `dfcuda tpch FLAGS`. With no flags it
//! compares the GPU with stock DataFusion at scale 10, from memory.

use std::process::{Command, ExitCode};
use std::{env, io};

const DEFAULT_FLAGS: &str = "--scale 10 --data host --device cuda --mode require --compare";

fn main() -> io::Result<ExitCode> {
    let mut flags: Vec<String> = env::args().skip(1).collect();
    // Cargo passes this to a benchmark, but not when `cargo test --all-targets` runs one.
    let Some(marker) = flags.iter().position(|flag| flag == "--bench") else {
        return Ok(ExitCode::SUCCESS);
    };
    flags.remove(marker);
    if flags.is_empty() {
        flags = DEFAULT_FLAGS.split(' ').map(String::from).collect();
    }
    let status = Command::new(env!("CARGO_BIN_EXE_dfcuda")).arg("tpch").args(flags).status()?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
