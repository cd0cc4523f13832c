//! Prints each time as a row of a Markdown table, and appends it as JSON Lines.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result};
use datafusion_cuda::Gpu;

use crate::Flags;
use crate::cases::{Case, Engine};
use crate::provenance::{commit, cores};

pub struct Timing {
    pub first: Duration,
    /// Of the warm runs.
    pub median: Duration,
}

pub struct Report {
    json: Option<File>,
    gpu_engine: &'static str,
    card: String,
    commit: Option<String>,
}

impl Report {
    pub fn start(gpu: Option<&Gpu>, flags: &Flags) -> Result<Self> {
        let append = |path| File::options().create(true).append(true).open(path);
        let json = flags.json.as_ref().map(append).transpose().context("cannot write the JSON")?;
        let card = gpu.map_or("no GPU", Gpu::name).to_owned();
        println!("{} rows, {card} and {}.\n", flags.rows, cores());
        println!("| Case | Engine | First ms | Median ms | Checked answer |");
        println!("|---|---|--:|--:|---|");
        let gpu_engine = if flags.emulator { "emulator" } else { "gpu" };
        Ok(Self { json, gpu_engine, card, commit: commit() })
    }

    pub fn add(
        &mut self,
        case: &Case,
        engine: Engine,
        timing: Timing,
        answer: &[i64],
    ) -> Result<()> {
        let (name, engine, device) = match engine {
            Engine::Gpu => (case.name(), self.gpu_engine, self.card.clone()),
            Engine::GpuHost => (case.name() + "/host", self.gpu_engine, self.card.clone()),
            Engine::Datafusion => (case.name(), "datafusion", cores()),
        };
        let [first, median] = [timing.first, timing.median].map(|time| time.as_secs_f64() * 1e3);
        println!("| {name} | {engine} | {first:.2} | {median:.2} | {answer:?} |");
        if let Some(file) = &mut self.json {
            let record = serde_json::json!({
                "suite": "operators", "case": name, "engine": engine,
                "seconds": timing.median.as_secs_f64(), "device": device, "commit": self.commit,
            });
            writeln!(file, "{record}")?;
        }
        Ok(())
    }
}
