//! `dfcuda doctor`: what this machine has, whether it works, and how to mend it.

mod machine;
mod trials;

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Result, bail};
use datafusion_cuda::{Error, GpuMode};

use crate::engine::{self, Device, Engine};

const NVRTC_UNCHECKED: &str = "NVRTC must fit the driver and the card, so it is looked for after them\n\
    It comes with the CUDA toolkit, or from: pip install nvidia-cuda-nvrtc";

pub async fn run(args: &engine::Args) -> Result<()> {
    let mut report = Report::default();
    let opened = args.open_device();
    let is_emulated = matches!(args.device, Device::Emulator);
    let failure = opened.as_ref().err();
    if let Some(error @ Error::NoDriver(_)) = failure {
        report.line("missing", "Driver", error)?;
    } else if !is_emulated {
        report.finding("Driver", machine::driver())?;
        for device in machine::devices() {
            report.finding("Device", device)?;
        }
    }
    match &opened {
        Ok(gpu) => report.line("ok", "Compiler", gpu.compiler())?,
        Err(error @ Error::NoCompiler(_)) => report.finding("Compiler", Err(error))?,
        Err(error) => {
            match error {
                Error::NoDriver(_) => {}
                Error::NoDevice { .. } => {
                    let advice = "Check nvidia-smi, CUDA_VISIBLE_DEVICES and --device";
                    report.line("missing", "Device", format!("{error}\n{advice}"))?;
                }
                _ => report.finding("Device", Err(error))?,
            }
            report.line("skipped", "Compiler", NVRTC_UNCHECKED)?;
        }
    }
    report.finding("Cache", machine::cache())?;

    let engine = Engine::new(opened.ok(), GpuMode::Require);
    if let Some(gpu) = engine.active_gpu() {
        report.finding("Self-check", trials::join_and_group(&engine).await)?;
        report.finding("Upload", trials::upload(&engine, is_emulated).await)?;
        if !report.has_failed {
            return Ok(writeln!(io::stdout(), "\nQueries can run on {}.", gpu.name())?);
        }
    }
    if report.has_failed || args.needs_gpu() {
        bail!("something above needs mending");
    }
    Ok(writeln!(io::stdout(), "\nThere is no GPU, so queries run on stock DataFusion.")?)
}

#[derive(Default)]
struct Report {
    has_failed: bool,
}

impl Report {
    fn finding(&mut self, subject: &str, finding: Result<String, impl Display>) -> Result<()> {
        self.has_failed |= finding.is_err();
        match finding {
            Ok(text) => self.line("ok", subject, text),
            Err(error) => self.line("FAILED", subject, error),
        }
    }

    fn line(&self, verdict: &str, subject: &str, text: impl Display) -> Result<()> {
        let text = text.to_string().replace('\n', &format!("\n{:21}", ""));
        Ok(writeln!(io::stdout(), "{verdict:<9}{subject:<12}{text}")?)
    }
}
