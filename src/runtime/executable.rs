//! A program with its generated kernels.

use std::time::Instant;

use datafusion::error::Result;

use super::host::ExecutionContext;
use super::run::{Run, StageResult};
use super::stage;
use crate::codegen::Kernel;
use crate::device::{Gpu, Stream};
use crate::ir::Program;
use crate::parquet::DECODE_SOURCE;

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
        let kernels = program.all_stages().map(|stage| stage::of(stage).generate(gpu)).collect();
        Self { gpu: gpu.clone(), program, kernels, reads_parquet }
    }

    /// The source of every kernel that it launches, unless it spills.
    pub fn sources(&self) -> Vec<String> {
        let fixed = self.program.all_stages().flat_map(|stage| stage::of(stage).static_kernels());
        let fixed = fixed.chain(self.reads_parquet.then(|| DECODE_SOURCE.into()));
        fixed.chain(self.kernels.iter().flatten().map(|kernel| kernel.source.clone())).collect()
    }

    /// Compiles, waits for admission, and runs the stages. It blocks the calling thread.
    pub(super) fn run(
        &self,
        context: &mut ExecutionContext,
        other_sources: impl FnOnce() -> Vec<String>,
    ) -> Result<()> {
        let (start, mut sources) = (Instant::now(), self.sources());
        // One region may wait for another's result, and would then wait for the compiler again.
        if !sources.iter().all(|source| self.gpu.has_compiled(source)) {
            sources.extend(other_sources());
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
        run.compile_times = compile_times;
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
