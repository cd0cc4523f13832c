//! The GPU, and timing on it.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use datafusion_cuda::Gpu;
use datafusion_cuda::cudarc::driver::{CudaContext, CudaStream};

pub struct Card {
    pub gpu: Gpu,
    pub stream: Arc<CudaStream>,
    runs: usize,
}

impl Card {
    pub fn open(runs: usize) -> Result<Self> {
        // Opened first for its errors: cudarc panics without a driver.
        let gpu = Gpu::open(0)?;
        Ok(Self { gpu, stream: CudaContext::new(0)?.default_stream(), runs })
    }

    /// Only `work` is timed, by the host's clock, until the card is idle.
    pub fn median_seconds<S>(
        &self,
        state: &mut S,
        prepare: impl Fn(&mut S) -> datafusion_cuda::Result<()>,
        mut work: impl FnMut(&mut S) -> datafusion_cuda::Result<()>,
    ) -> Result<f64> {
        let mut seconds = Vec::new();
        for _ in 0..=self.runs {
            prepare(state)?;
            self.stream.context().synchronize()?;
            let start = Instant::now();
            work(state)?;
            self.stream.context().synchronize()?;
            seconds.push(start.elapsed().as_secs_f64());
        }
        let warm = &mut seconds[1..];
        warm.sort_by(f64::total_cmp);
        Ok(warm[self.runs / 2])
    }

    pub fn time(&self, mut work: impl FnMut() -> datafusion_cuda::Result<()>) -> Result<f64> {
        self.median_seconds(&mut (), |()| Ok(()), |()| work())
    }
}
