//! An emulator whose calls fail when a test says so, and which counts the memory it has given out.

use std::sync::Arc;

use cudarc::driver::sys::CUresult;

use super::backend::emulator::{Emulator, Faults};
use super::compile::HostCompiler;
use super::gpu::{Gpu, GpuOptions};
use crate::error::Result;

/// It is for this crate's tests, and may go.
#[doc(hidden)]
pub struct FaultyGpu {
    pub gpu: Gpu,
    faults: Arc<Faults>,
}

impl FaultyGpu {
    pub fn new(options: GpuOptions) -> Result<Self> {
        let faults = Arc::<Faults>::default();
        let compiler = Arc::new(HostCompiler::find(Arc::clone(&faults))?);
        let emulator = Arc::new(Emulator::new(0, Arc::clone(&faults)));
        Ok(Self { gpu: options.finish(emulator, compiler), faults })
    }

    pub fn set_script(
        &self,
        script: impl FnMut(&'static str) -> Option<CUresult> + Send + 'static,
    ) {
        *self.faults.script.lock() = Some(Box::new(script));
    }

    /// Empties the pools of streams and pinned memory. Returns the bytes that are still allocated,
    /// then those that count against the device's limit and against the pinned one.
    pub fn bytes_held(&self) -> [usize; 3] {
        let device = &self.gpu.0;
        *device.idle_streams.lock() = Default::default();
        let pinned = device.pinned.shrink();
        let in_use = device.budget.in_use();
        [self.faults.live.lock().values().sum(), in_use, pinned]
    }
}
