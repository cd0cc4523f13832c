//! Prints each time as a row of a Markdown table, and appends it as JSON Lines.

use std::time::Duration;

use anyhow::Result;
use datafusion_cuda::Gpu;
use datafusion_cuda::harness::{ResultsFile, cpu_cores};

use crate::Flags;
use crate::cases::{Case, Engine};

pub struct Timing {
    pub first: Duration,
    /// Of the warm runs.
    pub median: Duration,
    /// Through a remembered plan.
    pub repeated: Option<Duration>,
}

pub struct Report {
    json: ResultsFile,
    gpu_engine: &'static str,
    card: String,
}

impl Report {
    pub fn start(gpu: Option<&Gpu>, flags: &Flags) -> Result<Self> {
        let json = ResultsFile::open(flags.json.as_deref(), "operators")?;
        let card = gpu.map_or("no GPU", Gpu::name).to_owned();
        println!("{} rows, {card} and {}.\n", flags.rows, cpu_cores());
        println!("| Case | Engine | First ms | Median ms | Repeated ms | Checked answer |");
        println!("|---|---|--:|--:|--:|---|");
        let gpu_engine = if flags.emulator { "emulator" } else { "gpu" };
        Ok(Self { json, gpu_engine, card })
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
            Engine::Datafusion => (case.name(), "datafusion", cpu_cores()),
        };
        let [first, median] = [timing.first, timing.median].map(|time| time.as_secs_f64() * 1e3);
        let repeated = timing.repeated.map(|time| format!("{:.2}", time.as_secs_f64() * 1e3));
        let repeated = repeated.unwrap_or_default();
        println!("| {name} | {engine} | {first:.2} | {median:.2} | {repeated} | {answer:?} |");
        Ok(self.json.add_with(
            &name,
            engine,
            &device,
            timing.median.as_secs_f64(),
            &[("first", Some(timing.first)), ("repeated", timing.repeated)],
        )?)
    }
}
