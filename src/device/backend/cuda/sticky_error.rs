//! A sticky error leaves a CUDA context, and its memory, unusable until the process ends.

use std::sync::OnceLock;

use super::driver::Code;

#[derive(Default)]
pub struct StickyError(OnceLock<String>);

impl StickyError {
    pub fn get(&self) -> Option<&str> {
        self.0.get().map(String::as_str)
    }

    pub fn set(&self, description: &str) {
        if self.0.set(description.into()).is_ok() {
            log::warn!(
                "the GPU is lost: {description}. Until the process restarts, queries run on the \
                 CPU, and tables cached on the GPU cannot be read"
            );
        }
    }
}

/// The sticky errors of CUDA 13.0's cuda.h, by number, since cudarc lacks some.
pub fn is_sticky(code: Code) -> bool {
    matches!(
        code.0,
        214 // ECC_UNCORRECTABLE
            | 220 // NVLINK_UNCORRECTABLE
            | 226 // CONTAINED
            | 700 // ILLEGAL_ADDRESS
            | 702 // LAUNCH_TIMEOUT
            | 709 // CONTEXT_IS_DESTROYED
            | 710 // ASSERT
            | 714 // HARDWARE_STACK_ERROR
            | 715 // ILLEGAL_INSTRUCTION
            | 716 // MISALIGNED_ADDRESS
            | 717 // INVALID_ADDRESS_SPACE
            | 718 // INVALID_PC
            | 719 // LAUNCH_FAILED
            | 721 // TENSOR_MEMORY_LEAK
            | 810 // MPS_CLIENT_TERMINATED
            | 911 // EXTERNAL_DEVICE
            | 999 // UNKNOWN
    )
}
