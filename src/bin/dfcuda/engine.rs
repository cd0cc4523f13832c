//! The flags that every command takes, and the sessions that they lead to.

use anyhow::Result;
use bytesize::ByteSize;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_cuda::{Gpu, GpuConfig, GpuExt, GpuKernels, GpuMode, GpuOptions, strict};
use url::Url;

use crate::cluster;
use crate::messages::note;

const MIN_GPU_MEMORY: ByteSize = ByteSize::mb(1);

#[derive(clap::Args)]
#[group(id = "engine")]
#[command(next_help_heading = "GPU")]
pub struct Args {
    /// auto (the first GPU, else the CPU), cuda, cuda:N, or emulator (slow; for tests)
    #[arg(long, global = true, default_value = "auto", value_parser = parse_device)]
    pub device: Device,
    /// auto, always, require (a join or aggregate left on the CPU is an error) or off
    #[arg(long, global = true, default_value = "auto")]
    mode: GpuMode,
    /// tiered (interpret, and compile in the background), interpreted or compiled
    #[arg(long, global = true, env = "DFCUDA_KERNELS", default_value = "tiered")]
    pub kernels: GpuKernels,
    /// The most GPU memory to use, such as 8GiB [default: all that is free]
    #[arg(long, global = true, value_name = "SIZE", value_parser = parse_gpu_memory)]
    gpu_memory: Option<ByteSize>,
}

fn parse_gpu_memory(text: &str) -> Result<ByteSize, String> {
    match text.parse() {
        Ok(size) if size >= MIN_GPU_MEMORY => Ok(size),
        Ok(ByteSize(bytes)) => {
            Err(format!("{bytes} bytes cannot run a query. Give at least 1MB, such as 8GiB"))
        }
        Err(_) => Err("expected a size with its unit, such as 8GiB or 512MiB".into()),
    }
}

impl Args {
    pub fn open_device(&self) -> datafusion_cuda::Result<Gpu> {
        let mut options = GpuOptions::default();
        if let Some(ByteSize(bytes)) = self.gpu_memory {
            options = options.with_memory_limit(bytes.try_into().unwrap_or(usize::MAX));
        }
        match self.device {
            Device::Auto => options.open(0),
            Device::Cuda(ordinal) => options.open(ordinal),
            Device::Emulator => options.emulate(0),
        }
    }

    /// Whether stock DataFusion will not do instead.
    pub fn needs_gpu(&self) -> bool {
        !matches!(self.device, Device::Auto) || self.mode == GpuMode::Require
    }
}

#[derive(Clone, Copy, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub enum Device {
    Auto,
    #[display("cuda:{_0}")]
    Cuda(usize),
    Emulator,
}

fn parse_device(name: &str) -> Result<Device, &'static str> {
    match name {
        "auto" => Ok(Device::Auto),
        "cuda" => Ok(Device::Cuda(0)),
        "emulator" => Ok(Device::Emulator),
        _ => (name.strip_prefix("cuda:").and_then(|ordinal| ordinal.parse().ok()))
            .map(Device::Cuda)
            .ok_or("expected auto, cuda, cuda:N or emulator"),
    }
}

pub struct Engine {
    gpu: Option<Gpu>,
    mode: GpuMode,
    pub kernels: GpuKernels,
    pub workers: Vec<Url>,
    /// The names of its own, or of its workers'.
    devices: Vec<String>,
}

impl Engine {
    pub fn new(gpu: Option<Gpu>, mode: GpuMode, kernels: GpuKernels) -> Self {
        let devices = gpu.iter().map(|gpu| gpu.name().into()).collect();
        Self { gpu, mode, kernels, workers: Vec::new(), devices }
    }

    /// With workers, it opens no device.
    pub async fn open(args: &Args, workers: Vec<Url>) -> Result<Self> {
        if !workers.is_empty() {
            let engine = Self { workers, ..Self::new(None, args.mode, args.kernels) };
            let coordinator = engine.session(SessionConfig::new());
            let devices = cluster::devices(&coordinator, &engine.workers).await?;
            return Ok(Self { devices, ..engine });
        }
        let gpu = match args.open_device() {
            Err(error) if !args.needs_gpu() => {
                let cause = error.to_string().replace('\n', " ");
                if args.mode != GpuMode::Off {
                    note(format!("No GPU, so running stock DataFusion: {cause}"));
                }
                None
            }
            opened => Some(opened?),
        };
        Ok(Self::new(gpu, args.mode, args.kernels))
    }

    /// The names of the devices that queries will run on, here or on workers.
    pub fn active_devices(&self) -> &[String] {
        if self.mode == GpuMode::Off { &[] } else { &self.devices }
    }

    /// This process's device, if queries will use the kernels that all of them share.
    pub fn interpreting_gpu(&self) -> Option<&Gpu> {
        self.active_gpu().filter(|_| self.kernels != GpuKernels::Compiled)
    }

    /// Whether it is more than one process of stock DataFusion.
    pub fn differs_from_stock(&self) -> bool {
        self.active_gpu().is_some() || !self.workers.is_empty()
    }

    /// This process's device, if queries will run on it.
    pub fn active_gpu(&self) -> Option<&Gpu> {
        self.gpu.as_ref().filter(|_| self.mode != GpuMode::Off)
    }

    pub fn session(&self, config: SessionConfig) -> SessionContext {
        let mut settings = GpuConfig::default();
        (settings.mode, settings.kernels) = (self.mode, self.kernels);
        let config = config.with_option_extension(settings);
        let builder = strict::configure(SessionStateBuilder::new().with_default_features());
        let builder = if self.workers.is_empty() {
            builder.with_config(config).with_gpu(self.gpu.clone())
        } else {
            let config = cluster::with_larger_broadcasts(config);
            builder.with_config(config).with_gpu_workers(self.workers.clone())
        };
        SessionContext::new_with_state(builder.build())
    }
}
