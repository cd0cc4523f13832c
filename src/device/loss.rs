//! Some errors leave a CUDA context unusable until the process ends, and its memory with it.

use std::sync::OnceLock;

use cudarc::driver::sys::CUresult;

/// The first such error, if there has been one.
#[derive(Default)]
pub struct Loss(OnceLock<String>);

impl Loss {
    pub fn cause(&self) -> Option<&str> {
        self.0.get().map(String::as_str)
    }

    /// Takes note of any failed call.
    pub fn note(&self, code: CUresult, description: &str) {
        if kills_context(code) && self.0.set(description.into()).is_ok() {
            log::warn!(
                "the GPU is lost: {description}. Until the process restarts, queries run on the \
                 CPU, and tables cached on the GPU cannot be read"
            );
        }
    }
}

fn kills_context(code: CUresult) -> bool {
    use CUresult::*;
    matches!(
        code,
        CUDA_ERROR_ASSERT
            | CUDA_ERROR_CONTEXT_IS_DESTROYED
            | CUDA_ERROR_ECC_UNCORRECTABLE
            | CUDA_ERROR_EXTERNAL_DEVICE
            | CUDA_ERROR_HARDWARE_STACK_ERROR
            | CUDA_ERROR_ILLEGAL_ADDRESS
            | CUDA_ERROR_ILLEGAL_INSTRUCTION
            | CUDA_ERROR_INVALID_ADDRESS_SPACE
            | CUDA_ERROR_INVALID_PC
            | CUDA_ERROR_LAUNCH_FAILED
            | CUDA_ERROR_LAUNCH_TIMEOUT
            | CUDA_ERROR_MISALIGNED_ADDRESS
            | CUDA_ERROR_NVLINK_UNCORRECTABLE
            | CUDA_ERROR_UNKNOWN
    )
}
