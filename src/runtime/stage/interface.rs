//! What a program asks of a stage.

use datafusion::error::Result;

use crate::codegen::Kernel;
use crate::device::Gpu;
use crate::ir::StageId;
use crate::runtime::run::{Run, StageResult};

/// Takes the relations of earlier stages, and gives one.
pub trait Stage {
    /// The earlier stages that it reads, besides those that its generated kernels bind.
    fn inputs(&self) -> Vec<StageId> {
        Vec::new()
    }

    fn generate(&self, _gpu: &Gpu) -> Vec<Kernel> {
        Vec::new()
    }

    /// The CUDA code of the fixed kernels that it launches, so that all can compile at once.
    fn static_kernels(&self) -> Vec<String> {
        Vec::new()
    }

    /// `kernels` are those from [`Self::generate`].
    fn run(&self, run: &mut Run, kernels: &[Kernel]) -> Result<StageResult>;
}
