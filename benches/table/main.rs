//! Times the hash table beside cuCollections. docs/performance.md says how to run it.

mod capacities;
mod card;
mod cases;
mod ceilings;
mod cuco;
mod report;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

use card::Card;
use report::Report;

#[derive(Parser)]
struct Flags {
    /// The program built from cuco.cu. Without it, only this table is timed.
    #[arg(long)]
    cuco: Option<PathBuf>,
    /// A table has 2^N slots, and a sum 2^N rows.
    #[arg(long, value_name = "N", default_value_t = 27, value_parser = 16..=29)]
    log2_slots: i64,
    /// Timed runs after the first, of which the median counts.
    #[arg(long, default_value_t = 7, value_parser = 1..)]
    runs: i64,
    /// Instead of the table's default.
    #[arg(long)]
    bucket_bytes: Option<usize>,
    /// Only the cases whose names contain this.
    #[arg(long, default_value = "")]
    case: String,
    /// Appends a JSON line for each case and engine.
    #[arg(long)]
    json: Option<PathBuf>,
    /// Cargo passes this to a benchmark, but not when `cargo test --all-targets` runs one.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let flags = Flags::parse();
    if !flags.bench {
        return Ok(());
    }
    let peer = flags.cuco.as_ref().map(|program| cuco::run(program, &flags)).transpose()?;
    let card = Card::open(flags.runs as usize)?;
    let mut report = Report::start(&card, &flags, peer.unwrap_or_default())?;
    cases::run::<u32>(&card, &flags, &mut report)?;
    cases::run::<u64>(&card, &flags, &mut report)?;
    if flags.case.is_empty() {
        ceilings::print(&card)?;
        capacities::print(&card)?;
    }
    Ok(())
}
