//! The flags that every command takes, and the sessions that they lead to.

use std::str::FromStr;

use anyhow::Result;
use bytesize::ByteSize;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_cuda::{Gpu, GpuConfig, GpuExt, GpuMode, GpuOptions};

use crate::note;

#[derive(clap::Args)]
#[group(id = "engine")]
#[command(next_help_heading = "GPU")]
pub struct Args {
    /// auto (the first GPU, else the CPU), cuda, cuda:N, or emulator (slow; for tests)
    #[arg(long, global = true, default_value = "auto")]
    pub device: Device,
    /// auto, always, require (a join or aggregate left on the CPU is an error) or off
    #[arg(long, global = true, default_value = "auto")]
    mode: GpuMode,
    /// The most GPU memory to use, such as 8GiB [default: all that is free]
    #[arg(long, global = true, value_name = "SIZE")]
    gpu_memory: Option<ByteSize>,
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

#[derive(Clone, Copy)]
pub enum Device {
    Auto,
    Cuda(usize),
    Emulator,
}

impl FromStr for Device {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "auto" => Ok(Self::Auto),
            "cuda" => Ok(Self::Cuda(0)),
            "emulator" => Ok(Self::Emulator),
            _ => (name.strip_prefix("cuda:").and_then(|ordinal| ordinal.parse().ok()))
                .map(Self::Cuda)
                .ok_or("expected auto, cuda, cuda:N or emulator"),
        }
    }
}

pub struct Engine {
    gpu: Option<Gpu>,
    mode: GpuMode,
}

impl Engine {
    pub fn new(gpu: Option<Gpu>, mode: GpuMode) -> Self {
        Self { gpu, mode }
    }

    pub fn open(args: &Args) -> Result<Self> {
        let gpu = match args.open_device() {
            Err(error) if !args.needs_gpu() => {
                let cause = error.to_string().replace('\n', " ");
                note(format!("No GPU, so running stock DataFusion: {cause}"));
                None
            }
            opened => Some(opened?),
        };
        Ok(Self::new(gpu, args.mode))
    }

    /// The device that queries will run on, if any.
    pub fn active_gpu(&self) -> Option<&Gpu> {
        self.gpu.as_ref().filter(|_| self.mode != GpuMode::Off)
    }

    pub fn session(&self, config: SessionConfig) -> SessionContext {
        let mut settings = GpuConfig::default();
        settings.mode = self.mode;
        let builder = SessionStateBuilder::new().with_default_features();
        let builder = builder.with_config(config.with_option_extension(settings));
        SessionContext::new_with_state(builder.with_gpu(self.gpu.clone()).build())
    }
}
