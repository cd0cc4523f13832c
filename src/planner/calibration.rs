//! Measures how this machine differs from the one that `auto` mode's costs were found on.

use std::io::Write;
use std::sync::Arc;
use std::time::Instant;
use std::{panic, thread};

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::common::{JoinType, Result};
use datafusion::execution::SessionStateBuilder;
use datafusion::functions_aggregate::expr_fn::sum;
use datafusion::physical_plan::collect;
use datafusion::prelude::{SessionConfig, SessionContext, col};

use super::rule::GpuRule;
use crate::device::{Buffer, Gpu, Slowness, Staging, Stream};
use crate::operators::{GpuConfig, GpuMode};
use crate::runtime::{GpuKernels, fixed_kernels};

/// The seconds that [`measure`] finds on the reference machine.
const REFERENCE: Slowness = Slowness { compute: 11e-3, copy: 8e-3, bus: 0.75e-3, latency: 1.1e-3 };
/// A larger difference says more of the machine's load than of its speed.
const MAX_FACTOR: f64 = 4.0;
const RUNS: usize = 5;
const BYTES_PER_ROW: usize = 128;
const TINY_ROWS: usize = 16;
/// With less, the measurements would not get their device memory.
const MIN_SPARE_BYTES: usize = 256 << 20;

/// Compiles the kernels that all queries share, unless the kernel cache has them, and loads them. It also
/// measures the machine for `auto` mode, unless the cache has those figures.
///
/// It blocks for about a minute the first time on each card. After it, no query waits for a compiler
/// in the default settings, or stays on the CPU for want of kernels.
pub fn compile_fixed_kernels(gpu: &Gpu) -> crate::Result<()> {
    gpu.prepare_modules(&fixed_kernels(gpu))?;
    if gpu.slowness().is_none() {
        measure_machine(gpu);
    }
    Ok(())
}

/// Replaces any earlier figures. The emulator's times would mean nothing.
pub fn measure_machine(gpu: &Gpu) {
    if gpu.name() != "emulator" && gpu.budget().unreserved() >= MIN_SPARE_BYTES {
        calibrate(gpu).unwrap_or_else(|error| log::warn!("cannot measure this machine: {error}"));
    }
}

fn calibrate(gpu: &Gpu) -> Result<()> {
    // The caller's thread may be in a runtime already.
    let outcome = thread::scope(|scope| scope.spawn(|| measure(gpu)).join());
    let seconds = outcome.unwrap_or_else(|cause| panic::resume_unwind(cause))?;
    log::info!("this machine's seconds are {seconds:?}");
    let factor = |of: fn(Slowness) -> f64| {
        (of(seconds) / of(REFERENCE)).clamp(MAX_FACTOR.recip(), MAX_FACTOR)
    };
    gpu.keep_slowness(Slowness {
        compute: factor(|it| it.compute),
        copy: factor(|it| it.copy),
        bus: factor(|it| it.bus),
        latency: factor(|it| it.latency),
    });
    Ok(())
}

fn measure(gpu: &Gpu) -> Result<Slowness> {
    let rows = gpu.full_chunk_rows();
    let (bytes, stream) = (vec![1; rows * BYTES_PER_ROW], Stream::new(gpu)?);
    let (mut staging, mut buffer) = (Staging::empty(gpu), Buffer::new(&stream, bytes.len())?);
    let pinned = staging.extend(bytes.len())?;
    Ok(Slowness {
        copy: fastest(|| timed(|| Ok((&mut *pinned).write_all(&bytes)?)))?,
        bus: fastest(|| timed(|| Ok(buffer.write(pinned)?)))?,
        compute: join_and_group(None, rows)?,
        latency: join_and_group(Some(gpu.clone()), TINY_ROWS)?,
    })
}

/// On one core, or on the GPU. Planning is not timed.
fn join_and_group(gpu: Option<Gpu>, rows: usize) -> Result<f64> {
    let (mode, kernels) = (GpuMode::Always, GpuKernels::Interpreted);
    let settings = GpuConfig { mode, kernels, ..GpuConfig::default() };
    let config = SessionConfig::new().with_target_partitions(1).with_option_extension(settings);
    let state = SessionStateBuilder::new().with_default_features().with_config(config);
    let state = state.with_physical_optimizer_rule(Arc::new(GpuRule::new(gpu))).build();
    let ctx = SessionContext::new_with_state(state);
    let table = |name, rows: usize, keys: usize| {
        let scattered = (0..rows).map(|row| ((row % keys) as i64).wrapping_mul(0x9e37_79b9_7f4a));
        let column: ArrayRef = Arc::new(Int64Array::from_iter_values(scattered));
        ctx.read_batch(RecordBatch::try_from_iter([(name, column)])?)
    };
    let keys = rows / 4;
    let query = table("a", keys, keys)?
        .join(table("b", rows, keys)?, JoinType::Inner, &["a"], &["b"], None)?
        .aggregate(vec![col("a")], vec![sum(col("b"))])?;
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    fastest(|| {
        let plan = runtime.block_on(query.clone().create_physical_plan())?;
        timed(|| runtime.block_on(collect(plan, ctx.task_ctx())).map(drop))
    })
}

fn fastest(mut run: impl FnMut() -> Result<f64>) -> Result<f64> {
    (0..RUNS).try_fold(f64::INFINITY, |least, _| Ok(least.min(run()?)))
}

fn timed(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work().map(|()| start.elapsed().as_secs_f64())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::GpuOptions;

    #[test]
    fn the_next_process_finds_what_was_measured() {
        let dir = tempfile::tempdir().unwrap();
        let open = || GpuOptions::default().with_cache_dir(dir.path()).open_for_tests(0);
        let gpu = open();
        assert_eq!(gpu.slowness(), None);
        calibrate(&gpu).unwrap();
        assert!(
            gpu.peak_memory() > 0 && gpu.slowness().is_some_and(|it| it != Slowness::REFERENCE)
        );
        assert_eq!(open().slowness(), gpu.slowness());
    }
}
