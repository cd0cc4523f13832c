//! A program with its generated kernels.

use std::time::Instant;

use datafusion::error::Result;
use rayon::prelude::*;

use super::fixed_kernels::fixed_kernels;
use super::gpu_kernels::GpuKernels;
use super::host::ExecutionContext;
use super::run::{Run, StageResult};
use super::stage;
use crate::codegen::{Kernel, interpreter_source};
use crate::device::{Gpu, Stream, THREAD_POOL};
use crate::ir::{Program, Stage};
use crate::parquet::DECODE_SOURCE;

/// Fewer are generated before other threads would have woken.
const MIN_STAGES_FOR_THREADS: usize = 8;

/// It holds no state of a run, so it can run any number of times, also at once.
pub struct Executable {
    pub gpu: Gpu,
    pub program: Program,
    /// For each of [`Program::all_stages`].
    kernels: Vec<Vec<Kernel>>,
    reads_parquet: bool,
}

impl Executable {
    pub fn new(gpu: &Gpu, program: Program, reads_parquet: bool) -> Self {
        let stages = Vec::from_iter(program.all_stages());
        let generate = |stage: &&Stage| stage::of(stage).generate(gpu);
        // A rayon worker would run its other jobs meanwhile, which may wait for this plan.
        let is_worker = rayon::current_thread_index().is_some();
        let kernels = match is_worker || stages.len() < MIN_STAGES_FOR_THREADS {
            true => stages.iter().map(generate).collect(),
            false => THREAD_POOL.install(|| stages.par_iter().map(generate).collect()),
        };
        Self { gpu: gpu.clone(), program, kernels, reads_parquet }
    }

    /// The source of every kernel that a run must wait for, unless it spills.
    pub fn sources(&self, kernels: GpuKernels) -> Vec<String> {
        let fixed = self.program.all_stages().flat_map(|stage| stage::of(stage).static_kernels());
        let fixed = fixed.chain(self.reads_parquet.then(|| DECODE_SOURCE.into()));
        let (own, interpreted): (Vec<_>, Vec<_>) = (self.kernels.iter().flatten())
            .partition(|kernel| kernels == GpuKernels::Compiled && kernel.is_compilable());
        let interpreter = (!interpreted.is_empty()).then(|| interpreter_source(&self.gpu).into());
        fixed.chain(interpreter).chain(own.iter().map(|kernel| kernel.source.clone())).collect()
    }

    /// Compiles, waits for admission, and runs the stages. It blocks the calling thread.
    pub(super) fn run(
        &self,
        context: &mut ExecutionContext,
        mut kernels: GpuKernels,
        other_sources: impl FnOnce(GpuKernels) -> Vec<String>,
    ) -> Result<()> {
        let start = Instant::now();
        // The query must wait for something, and its own kernels take less time.
        if kernels == GpuKernels::Tiered && !self.gpu.has_compiled(interpreter_source(&self.gpu)) {
            self.gpu.prepare_modules_in_background(fixed_kernels(&self.gpu));
            kernels = GpuKernels::Compiled;
        }
        let mut sources = self.sources(kernels);
        // One region may wait for another's result, and would then wait for the compiler again.
        if !sources.iter().all(|source| self.gpu.has_compiled(source)) {
            sources.extend(other_sources(kernels));
        }
        let compile_times = self.gpu.prepare_modules(&sources)?;
        context.metrics.compile_time.add_elapsed(start);
        context.check_cancelled()?;
        let stream = Stream::for_query(
            &self.gpu,
            context.query_id(),
            self.program.reserved_bytes,
            |time| {
                context.metrics.queue_time.add_duration(time);
                context.check_cancelled()
            },
        )?;

        let mut run = Run::new(context, stream, &self.program);
        (run.kernels, run.compile_times) = (kernels, compile_times);
        let stages = Vec::from_iter(self.program.all_stages().map(stage::of).zip(&self.kernels));
        for (index, (stage, kernels)) in stages.iter().enumerate() {
            let start = Instant::now();
            let result = stage.run(&mut run, kernels)?;
            run.record_peak_memory();
            if let StageResult::OnDevice(relation) = &result {
                log::debug!("stage {index} left {} rows in {:?}", relation.len, start.elapsed());
            }
            if index > 0 || self.program.dictionary_filters.is_none() {
                run.push_result(result);
            }

            let (mut read, mut scratch) = (Vec::new(), Vec::new());
            for (later, kernels) in &stages[index + 1..] {
                read.extend(later.inputs());
                read.extend(kernels.iter().flat_map(|kernel| kernel.bindings.stages()));
                scratch.extend(kernels.iter().flat_map(|kernel| &kernel.bindings.scratch));
            }
            run.retain(&read, &scratch);
        }
        Ok(())
    }
}
