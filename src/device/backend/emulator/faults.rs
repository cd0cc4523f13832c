//! Fails the emulator's calls when a test says so, and keeps track of what they allocate.

use std::collections::HashMap;

use cudarc::driver::sys::CUresult;
use parking_lot::Mutex;

use crate::device::backend::cuda::driver::Code;
use crate::device::backend::cuda::sticky_error::{StickyError, is_sticky};
use crate::error::{Error, Result};

/// Given a call's name, the error that the driver gives for it, if any.
type Script = Box<dyn FnMut(&'static str) -> Option<CUresult> + Send>;

#[derive(Default)]
pub struct Faults {
    pub script: Mutex<Option<Script>>,
    pub sticky_error: StickyError,
    /// The size of each device or pinned allocation, by address.
    pub live: Mutex<HashMap<u64, usize>>,
}

impl Faults {
    pub fn check(&self, call: &'static str) -> Result<()> {
        self.fault(call).map_or(Ok(()), |code| Err(self.error(call, code)))
    }

    /// `None` if the script or `allocate` says that there is no memory.
    pub fn allocate(
        &self,
        call: &'static str,
        bytes: usize,
        allocate: impl FnOnce() -> Option<u64>,
    ) -> Result<Option<u64>> {
        match self.fault(call) {
            None => Ok(allocate().inspect(|&address| _ = self.live.lock().insert(address, bytes))),
            Some(CUresult::CUDA_ERROR_OUT_OF_MEMORY) => Ok(None),
            Some(code) => Err(self.error(call, code)),
        }
    }

    pub fn free(&self, address: u64) {
        self.live.lock().remove(&address).expect("memory is freed once");
    }

    fn fault(&self, call: &'static str) -> Option<CUresult> {
        match self.sticky_error.get() {
            Some(_) => Some(CUresult::CUDA_ERROR_LAUNCH_FAILED),
            None => self.script.lock().as_mut()?(call),
        }
    }

    fn error(&self, call: &str, code: CUresult) -> Error {
        let description = format!("an injected fault in {call} ({code:?})");
        if is_sticky(Code(code as u32)) {
            self.sticky_error.set(&description);
        }
        Error::Device(description)
    }
}
