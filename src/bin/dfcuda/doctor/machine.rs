//! Describes the driver, the cards and the kernel cache.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Result, anyhow};
use bytesize::ByteSize;
use datafusion_cuda::GpuOptions;
use datafusion_cuda::cudarc::driver::{CudaContext, result, sys};

/// Only once the library has found a driver: cudarc panics without one.
pub fn driver() -> Result<String> {
    let mut version = 0;
    // SAFETY: it writes one integer.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result()?;
    Ok(format!("for CUDA {}.{}", version / 1000, version % 1000 / 10))
}

/// As for [`driver`]. It opens no context, since others may be using the cards.
pub fn devices() -> impl Iterator<Item = Result<String>> {
    (0..CudaContext::device_count().unwrap_or(0)).map(|ordinal| {
        let device = result::device::get(ordinal)?;
        // SAFETY: the handle is the driver's own.
        let memory = ByteSize(unsafe { result::device::total_mem(device) }? as u64);
        Ok(format!("cuda:{ordinal} is {}, with {memory}", result::device::get_name(device)?))
    })
}

pub fn cache() -> Result<String> {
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
