//! `dfcuda doctor`: what this machine has, whether it works, and how to mend it.

use std::fmt::Display;
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use bytesize::ByteSize;
use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use datafusion::catalog::MemTable;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_cuda::connection::{Device, DeviceOptions};
use datafusion_cuda::cudarc::driver::{CudaContext, result, sys};
use datafusion_cuda::harness::measure_machine;
use datafusion_cuda::{Error, Gpu, GpuMode, GpuOptions, compile_fixed_kernels};

use crate::engine::Engine;

const NVRTC_UNCHECKED: &str = "NVRTC must fit the driver and the card, so it is looked for after them\n\
    It comes with the CUDA toolkit, or from: pip install nvidia-cuda-nvrtc";

const JOIN_AND_GROUP: &str = "
    SELECT a.value % 7 AS k, count(*), sum(b.value)
    FROM range(1000) a JOIN range(5000) b ON a.value = b.value % 1500 GROUP BY k ORDER BY k";

const UPLOAD_PARTITIONS: u64 = 16;
const ROWS_PER_PARTITION: u64 = 1 << 22;
const EMULATED_ROWS_PER_PARTITION: u64 = 1 << 10;
/// The first also compiles, and pins memory.
const UPLOAD_RUNS: usize = 4;
/// An odd multiplier that spreads values over all 64 bits, so that no upload can narrow them.
const SPREAD: u64 = 0x9E37_79B9_7F4A_7C15;

pub async fn run(args: &DeviceOptions) -> Result<()> {
    let mut report = Report::default();
    let opened = args.open();
    let is_emulated = matches!(args.device, Device::Emulator);
    let failure = opened.as_ref().err();
    if let Some(error @ Error::NoDriver(_)) = failure {
        report.line("missing", "Driver", error)?;
    } else if !is_emulated {
        report.finding("Driver", driver())?;
        for device in devices() {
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
    report.finding("Cache", cache())?;

    let mut required = args.clone();
    required.mode = GpuMode::Require;
    let engine = Engine::new(opened.ok(), required);
    if let Some(gpu) = engine.interpreting_gpu() {
        report.finding("Kernels", kernels(gpu))?;
    }
    if let Some(gpu) = engine.active_gpu() {
        report.finding("Self-check", join_and_group(&engine).await)?;
        report.finding("Upload", upload(&engine, is_emulated).await)?;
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

/// Only once the library has found a driver: cudarc panics without one.
fn driver() -> Result<String> {
    let mut version = 0;
    // SAFETY: it writes one integer.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result()?;
    Ok(format!("for CUDA {}.{}", version / 1000, version % 1000 / 10))
}

/// As for [`driver`]. It opens no context, since others may be using the cards.
fn devices() -> impl Iterator<Item = Result<String>> {
    (0..CudaContext::device_count().unwrap_or(0)).map(|ordinal| {
        let device = result::device::get(ordinal)?;
        // SAFETY: the handle is the driver's own.
        let memory = ByteSize(unsafe { result::device::total_mem(device) }? as u64);
        Ok(format!("cuda:{ordinal} is {}, with {memory}", result::device::get_name(device)?))
    })
}

fn cache() -> Result<String> {
    let advice =
        "Each run compiles its kernels again, until DFCUDA_CACHE_DIR names a usable folder";
    let dir = GpuOptions::default().cache_dir();
    let dir = dir.ok_or_else(|| anyhow!("there is no home folder\n{advice}"))?;
    let size = size_if_writable(&dir);
    let size = size.map_err(|e| anyhow!("cannot write in {}: {e}\n{advice}", dir.display()))?;
    Ok(format!("{} holds {size}", dir.display()))
}

fn size_if_writable(dir: &Path) -> io::Result<ByteSize> {
    // As the library would make it: no one else may write code that will be run.
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    tempfile::tempfile_in(dir)?;
    let files = fs::read_dir(dir)?.filter_map(|entry| entry.ok()?.metadata().ok());
    Ok(ByteSize(files.map(|file| file.len()).sum()))
}

fn kernels(gpu: &Gpu) -> Result<String> {
    let start = Instant::now();
    compile_fixed_kernels(gpu)?;
    let time = start.elapsed();
    // Earlier figures may be those of a busy machine.
    measure_machine(gpu);
    Ok(format!("those that all queries share were ready in {time:.1?}"))
}

async fn join_and_group(engine: &Engine) -> Result<String> {
    let answer = async |ctx: SessionContext| ctx.sql(JOIN_AND_GROUP).await?.to_string().await;
    let found = answer(engine.session(SessionConfig::new())).await?;
    let expected = answer(SessionContext::new()).await?;
    ensure!(found == expected, "the GPU's answer is\n{found}\nand the CPU's\n{expected}");
    Ok("a join and a group-by give stock DataFusion's answer".into())
}

/// Times a whole query that does little but upload.
async fn upload(engine: &Engine, is_emulated: bool) -> Result<String> {
    let rows = if is_emulated { EMULATED_ROWS_PER_PARTITION } else { ROWS_PER_PARTITION };
    let partition = |index: u64| -> Result<_> {
        let values = (index * rows..(index + 1) * rows).map(|row| row.wrapping_mul(SPREAD));
        let column: ArrayRef = Arc::new(UInt64Array::from_iter_values(values));
        Ok(vec![RecordBatch::try_from_iter([("v", column)])?])
    };
    let partitions = (0..UPLOAD_PARTITIONS).map(partition).collect::<Result<Vec<_>>>()?;
    let ctx = engine.session(SessionConfig::new());
    ctx.register_table("t", Arc::new(MemTable::try_new(partitions[0][0].schema(), partitions)?))?;
    let mut best = Duration::MAX;
    for _ in 0..UPLOAD_RUNS {
        let start = Instant::now();
        ctx.sql("SELECT bit_xor(v) FROM t").await?.collect().await?;
        best = best.min(start.elapsed());
    }
    let bytes = UPLOAD_PARTITIONS * rows * size_of::<u64>() as u64;
    let rate = ByteSize((bytes as f64 / best.as_secs_f64()) as u64).display().si();
    Ok(format!("{rate}/s, in a query over {} of host memory", ByteSize(bytes)))
}
