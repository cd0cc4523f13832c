//! Runs pipelines into one sink, one after another.

use std::time::Instant;

use datafusion::error::Result;

use super::interface::Stage;
use crate::codegen::Kernel;
use crate::device::Gpu;
use crate::ir::{Pipeline, PipelineStage, Source};
use crate::runtime::executor::{execute, fill};
use crate::runtime::partition::{FAN_OUT, Partitioner, Partitioning, SpillPartition};
use crate::runtime::run::{Run, StageResult};
use crate::runtime::sink::{self, PartitionWriter, Sink, SinkLimits, SinkState, SpilledInput};
use crate::runtime::source;
use crate::runtime::spill::{Split, emit_sorted, probe_build, scan_build, scan_groups};

impl Stage for PipelineStage {
    fn generate(&self, gpu: &Gpu) -> Vec<Kernel> {
        let sink = sink::of(self);
        self.pipelines.iter().map(|pipeline| sink.kernel(gpu, pipeline)).collect()
    }

    fn static_kernels(&self) -> Vec<String> {
        sink::of(self).static_kernels()
    }

    fn run(&self, run: &mut Run, kernels: &[Kernel]) -> Result<StageResult> {
        let sink = sink::of(self);
        run.may_restart = sink.may_restart();
        // Even a pipeline that does not run leaves its scratch memory for later ones.
        for kernel in kernels {
            kernel.bindings.scratch.iter().try_for_each(|&id| run.allocate_scratch(id))?;
        }
        let is_skipped = sink.spilled_input() == SpilledInput::Skipped
            && kernels.iter().any(|kernel| reads_spilled(run, kernel));
        let limits = SinkLimits::for_stage(&run.stream);
        let state = fill(run, sink.as_ref(), &kernels[0], limits, |run, state| {
            for (pipeline, kernel) in self.pipelines.iter().zip(kernels) {
                if !is_skipped
                    && !pipeline.required_builds.iter().any(|&build| run.matches_nothing[build])
                {
                    run_pipeline(run, pipeline, kernel, sink.as_ref(), state)?;
                }
            }
            Ok(())
        })?;
        // The operators of a pipeline that did not run have 0 rows.
        let zeros = kernels
            .iter()
            .flat_map(|kernel| &kernel.counted_operators)
            .map(|&operator| (operator, 0));
        for (operator, rows) in zeros.chain(run.row_counts.drain(..)) {
            run.context.metrics.add_output_rows(operator, rows);
        }
        state.finish(run)
    }
}

fn reads_spilled(run: &Run, kernel: &Kernel) -> bool {
    kernel.bindings.stages().any(|id| run.is_spilled(id))
}

fn run_pipeline(
    run: &mut Run,
    pipeline: &Pipeline,
    kernel: &Kernel,
    sink: &dyn Sink,
    state: &mut dyn SinkState,
) -> Result<()> {
    run.context.metrics.start_pipeline(format!("{pipeline} -> {}", sink.name()));
    let compile_time = run.compile_times.remove(kernel.source.as_str());
    run.context.metrics.record_compilation(compile_time.unwrap_or_default());
    match sink.spilled_input() {
        SpilledInput::SortedOnHost(last)
            if last + pipeline.order.len() > 0 && reads_spilled(run, kernel) =>
        {
            let columns = [&pipeline.columns[..], &pipeline.order].concat();
            let (first, count) = (pipeline.columns.len() - last, last + pipeline.order.len());
            let all = partition(run, &Pipeline { columns, ..pipeline.clone() }, 1)?.remove(0);
            emit_sorted(run, all, first, count)?;
        }
        _ => {
            let gpu = run.stream.gpu().clone();
            send_all(run, pipeline, kernel, &|pipeline| sink.kernel(&gpu, pipeline), state)?;
        }
    }
    let start = Instant::now();
    run.stream.synchronize()?;
    run.context.metrics.record_kernels(0, start.elapsed());
    run.record_peak_memory();
    Ok(())
}

/// Sends the pipeline's whole source through it, whichever of the stages that it reads have
/// spilled. `generate` makes a kernel for the sink, and made `kernel`.
fn send_all(
    run: &mut Run,
    pipeline: &Pipeline,
    kernel: &Kernel,
    generate: &dyn Fn(&Pipeline) -> Kernel,
    sink: &mut dyn SinkState,
) -> Result<()> {
    if let Some(split) = Split::at_probe(pipeline, |id| run.is_spilled(id)) {
        let probes = partition(run, &split.before, FAN_OUT)?;
        return probe_build(run, &split, probes, generate, sink);
    }
    let mut scan = |run: &mut Run| {
        let mut source = source::open(pipeline, run);
        execute(run, pipeline, kernel, source.as_mut(), sink)
    };
    let id = match pipeline.source {
        Source::Stage(id) if run.is_spilled(id) => id,
        _ => return scan(run),
    };
    run.results[id] = match run.results[id].take() {
        Some(StageResult::SpilledBuild(mut build)) => {
            scan_build(run, id, &mut build, &mut scan)?;
            Some(StageResult::SpilledBuild(build))
        }
        Some(StageResult::SpilledGroups(groups)) => {
            scan_groups(run, id, groups, &mut scan)?.map(StageResult::SpilledGroups)
        }
        _ => unreachable!("the stage has spilled"),
    };
    Ok(())
}

/// Spills all the pipeline's rows, by the hash of their last column.
fn partition(run: &mut Run, pipeline: &Pipeline, count: usize) -> Result<Vec<SpillPartition>> {
    let gpu = run.stream.gpu().clone();
    let generate = |pipeline: &Pipeline| PartitionWriter::kernel(&gpu, pipeline);
    let mut partitioner = Partitioner::new(run.context, count, Partitioning::Hash { level: 0 });
    let mut writer = PartitionWriter::new(&run.stream, pipeline, &mut partitioner)?;
    send_all(run, pipeline, &generate(pipeline), &generate, &mut writer)?;
    partitioner.finish(run.context)
}
