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
    device: Device,
    /// auto, always, require (a join or aggregate left on the CPU is an error) or off
    #[arg(long, global = true, default_value = "auto")]
    mode: GpuMode,
    /// The most GPU memory to use, such as 8GiB [default: all that is free]
    #[arg(long, global = true, value_name = "SIZE")]
    gpu_memory: Option<ByteSize>,
}

#[derive(Clone, Copy)]
enum Device {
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
    pub fn open(args: &Args) -> Result<Self> {
        let mut options = GpuOptions::default();
        if let Some(ByteSize(bytes)) = args.gpu_memory {
            options = options.with_memory_limit(bytes.try_into()?);
        }
        let gpu = match args.device {
            Device::Cuda(ordinal) => Some(options.open(ordinal)?),
            Device::Emulator => Some(options.emulate(0)?),
            Device::Auto if args.mode == GpuMode::Require => Some(options.open(0)?),
            Device::Auto => {
                let say = |error: &datafusion_cuda::Error| {
                    let cause = error.to_string().replace('\n', " ");
                    note(format!("No GPU, so running stock DataFusion: {cause}"));
                };
                options.open(0).inspect_err(say).ok()
            }
        };
        Ok(Self { gpu, mode: args.mode })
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
