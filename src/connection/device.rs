//! Which device a user asks for, and how it is to be used.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::str::FromStr;

use anyhow::Context;
use bytesize::ByteSize;

use crate::device::{Gpu, GpuOptions};
use crate::error::Result;
use crate::operators::{GpuConfig, GpuMode};
use crate::planner::compile_fixed_kernels;
use crate::runtime::{GpuKernels, has_fixed_kernels};

const MIN_GPU_MEMORY: ByteSize = ByteSize::mb(1);

/// A device, as a user names it: `auto`, `cuda`, `cuda:N` or `emulator`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, derive_more::Display)]
#[display(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Device {
    /// The first GPU, or else the CPU.
    #[default]
    Auto,
    /// The GPU of that number.
    #[display("cuda:{_0}")]
    Cuda(usize),
    /// The kernels run on the CPU, slowly. It is for tests.
    #[cfg(feature = "emulator")]
    Emulator,
}

impl FromStr for Device {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "auto" => Ok(Self::Auto),
            "cuda" => Ok(Self::Cuda(0)),
            #[cfg(feature = "emulator")]
            "emulator" => Ok(Self::Emulator),
            _ => (name.strip_prefix("cuda:").and_then(|ordinal| ordinal.parse().ok()))
                .map(Self::Cuda)
                .ok_or("expected auto, cuda, cuda:N or emulator"),
        }
    }
}

/// A size of at least 1 MB, parsed from text such as `8GiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryLimit(u64);

impl FromStr for MemoryLimit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse::<ByteSize>() {
            Ok(size) if size >= MIN_GPU_MEMORY => Ok(Self(size.as_u64())),
            Ok(ByteSize(bytes)) => {
                Err(format!("{bytes} bytes cannot run a query. Give at least 1MB, such as 8GiB"))
            }
            Err(_) => Err("expected a size with its unit, such as 8GiB or 512MiB".into()),
        }
    }
}

/// Which device to open, and when to use it.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(next_help_heading = "GPU"))]
#[non_exhaustive]
pub struct DeviceOptions {
    /// auto (the first GPU, else the CPU), cuda, cuda:N, or emulator (slow; for tests)
    #[cfg_attr(feature = "cli", arg(long, global = true, default_value_t))]
    pub device: Device,
    /// auto, always, require (a join or aggregate left on the CPU is an error) or off
    #[cfg_attr(feature = "cli", arg(long, global = true, default_value_t))]
    pub mode: GpuMode,
    /// tiered (interpret, and compile in the background), interpreted or compiled
    #[cfg_attr(feature = "cli", arg(long, global = true, env = "DFCUDA_KERNELS", default_value_t))]
    pub kernels: GpuKernels,
    /// The most GPU memory to use, such as 8GiB. By default, all that is free
    #[cfg_attr(feature = "cli", arg(long, global = true, value_name = "SIZE"))]
    pub gpu_memory: Option<MemoryLimit>,
}

impl DeviceOptions {
    /// Opens the device, or says why it cannot.
    pub fn open(&self) -> Result<Gpu> {
        let mut options = GpuOptions::default();
        if let Some(MemoryLimit(bytes)) = self.gpu_memory {
            options = options.with_memory_limit(bytes.try_into().unwrap_or(usize::MAX));
        }
        match self.device {
            Device::Auto => options.open(0),
            Device::Cuda(ordinal) => options.open(ordinal),
            #[cfg(feature = "emulator")]
            Device::Emulator => options.emulate(0),
        }
    }

    /// As [`open`](Self::open), but gives `None` if there is no GPU and the CPU will do. `tell`
    /// then gets a line for the user, unless the mode is off.
    pub fn open_if_any(&self, tell: impl FnOnce(String)) -> Result<Option<Gpu>> {
        match self.open() {
            Err(error) if !self.needs_gpu() => {
                let cause = error.to_string().replace('\n', " ");
                if self.mode != GpuMode::Off {
                    tell(format!("No GPU, so running stock DataFusion: {cause}"));
                }
                Ok(None)
            }
            opened => opened.map(Some),
        }
    }

    /// Whether the CPU will not do instead.
    pub fn needs_gpu(&self) -> bool {
        self.device != Device::Auto || self.mode == GpuMode::Require
    }

    /// Whether queries will need fixed kernels that `gpu` has yet to compile. A process that may end
    /// before they are ready can start another, which calls [`compile_kernels`](Self::compile_kernels).
    pub fn lacks_kernels(&self, gpu: &Gpu) -> bool {
        self.mode != GpuMode::Off && self.kernels != GpuKernels::Compiled && !has_fixed_kernels(gpu)
    }

    /// Opens the device, and fills the kernel cache with the fixed kernels. It fails at once if another
    /// process is in this call, or the cache cannot keep them.
    pub fn compile_kernels(&self) -> anyhow::Result<()> {
        let dir = GpuOptions::default().cache_dir().context("there is no kernel cache")?;
        DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
        tempfile::tempfile_in(&dir)?;
        let lock = File::open(dir)?;
        lock.try_lock()?;
        Ok(compile_fixed_kernels(&self.open()?)?)
    }

    /// For `SessionConfig::with_option_extension`.
    pub fn settings(&self) -> GpuConfig {
        GpuConfig { mode: self.mode, kernels: self.kernels, ..GpuConfig::default() }
    }
}
