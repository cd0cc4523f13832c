//! The device that a connection or a hash table runs on.

use std::panic;
use std::sync::Arc;

use datafusion_cuda::connection::{self, DeviceOptions};
use datafusion_cuda::cudarc::driver::{CudaContext, CudaStream, DriverError};
use datafusion_cuda::{Gpu, compile_fixed_kernels};
use pyo3::prelude::*;
use tokio::task::spawn_blocking;

use crate::errors::{invalid, raise};
use crate::runtime::{check_process, wait};

#[pyclass(frozen, module = "datafusion_cuda._native")]
pub struct Device {
    pub options: DeviceOptions,
    pub gpu: Option<Gpu>,
    /// What to tell the user, if there is no GPU.
    #[pyo3(get)]
    notice: Option<String>,
}

impl Device {
    /// One in the card's primary context, which `gpu`, CuPy and PyTorch all use.
    pub fn new_stream(&self) -> Result<Option<Arc<CudaStream>>, DriverError> {
        let ordinal = match self.options.device {
            connection::Device::Auto => 0,
            connection::Device::Cuda(ordinal) => ordinal,
            _ => return Ok(None),
        };
        let context = CudaContext::new(ordinal)?;
        // SAFETY: it has this one stream, so there is nothing to order with events.
        unsafe { context.disable_event_tracking() };
        context.new_stream().map(Some)
    }
}

#[pymethods]
impl Device {
    #[new]
    fn new(
        py: Python,
        device: &str,
        mode: &str,
        kernels: &str,
        gpu_memory: Option<&str>,
    ) -> PyResult<Self> {
        check_process()?;
        let mut options = DeviceOptions::default();
        options.device = device.parse().map_err(|cause| invalid("device", cause))?;
        options.mode = mode.parse().map_err(|cause| invalid("mode", cause))?;
        options.kernels = kernels.parse().map_err(|cause| invalid("kernels", cause))?;
        let limit = gpu_memory.map(str::parse).transpose();
        options.gpu_memory = limit.map_err(|cause| invalid("gpu_memory", cause))?;
        let mut notice = None;
        let gpu = py.detach(|| options.open_if_any(|line| notice = Some(line))).map_err(raise)?;
        Ok(Self { options, gpu, notice })
    }

    /// Ctrl-C ends the wait, but the compiler goes on.
    fn compile_kernels(&self, py: Python) -> PyResult<()> {
        let Some(gpu) = self.gpu.clone() else { return Ok(()) };
        wait(py, async move {
            let compiled = spawn_blocking(move || compile_fixed_kernels(&gpu)).await;
            Ok(compiled.unwrap_or_else(|error| panic::resume_unwind(error.into_panic()))?)
        })
    }

    /// For a process that does nothing else. Returns whether it was the one to compile them.
    #[staticmethod]
    fn fill_cache(device: &str) -> PyResult<bool> {
        let mut options = DeviceOptions::default();
        options.device = device.parse().map_err(|cause| invalid("device", cause))?;
        Ok(options.compile_kernels().is_ok())
    }

    #[getter]
    fn lacks_kernels(&self) -> bool {
        self.gpu.as_ref().is_some_and(|gpu| self.options.lacks_kernels(gpu))
    }

    #[getter]
    fn name(&self) -> Option<&str> {
        self.gpu.as_ref().map(Gpu::name)
    }
}
