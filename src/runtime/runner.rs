//! Runs a program's stages in order on one stream, blocking the calling thread.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::executor::PipelineExecutor;
use super::filling::Filling;
use super::host::{Host, Report};
use super::launcher::Launcher;
use super::relation::Relation;
use super::sink::OpenSink;
use super::sink::SinkLimits;
use super::spill::GroupParts;
use super::spill::{BuildParts, SPARE_SCRATCH};
use super::supply::SourceState;
use crate::codegen::{Kernel, generate};
use crate::column::download;
use crate::device::{Buffer, Module, Stream};
use crate::ir::{Pipeline, Program, Sink, Source, Stage, StageId};
use crate::{Gpu, Result};

impl Program {
    /// In the order that they run, each with its number if later stages can read it.
    fn all_stages(&self) -> impl Iterator<Item = (Option<StageId>, &Stage)> {
        let numbered = self.stages.iter().enumerate().map(|(id, stage)| (Some(id), stage));
        self.prelude.iter().map(|stage| (None, stage)).chain(numbered)
    }

    /// The numbers of the host's inputs, in the order that it reads them.
    pub fn inputs(&self) -> impl Iterator<Item = usize> {
        let pipelines = self.all_stages().flat_map(|(_, stage)| &stage.pipelines);
        pipelines.filter_map(|pipeline| match pipeline.source {
            Source::Host(input) => Some(input),
            _ => None,
        })
    }

    fn generate(&self, gpu: &Gpu) -> Vec<Vec<Kernel>> {
        let kernels = |(_, stage): (_, &Stage)| {
            stage.pipelines.iter().map(|pipeline| generate(stage, pipeline, gpu)).collect()
        };
        self.all_stages().map(kernels).collect()
    }

    fn sources_with(&self, kernels: &[Vec<Kernel>]) -> Vec<String> {
        let own = kernels.iter().flatten().map(|kernel| kernel.source.clone());
        self.stages.iter().flat_map(Stage::sink_sources).chain(own).collect()
    }

    /// Of all the kernels that it launches while memory lasts.
    pub fn sources(&self, gpu: &Gpu) -> Vec<String> {
        self.sources_with(&self.generate(gpu))
    }

    pub fn run<H: Host>(&self, gpu: &Gpu, host: &mut H) -> Result<(), H::Error> {
        let start = Instant::now();
        let kernels = self.generate(gpu);
        let mut sources = self.sources_with(&kernels);
        // One program may wait for another's result, and would then wait for the compiler again.
        if !sources.iter().all(|source| gpu.has_compiled(source)) {
            sources.extend(host.take_query_sources());
        }
        let compile_times = gpu.prepare_modules(&sources)?;
        host.report(Report::Prepared(start.elapsed()));
        host.ensure_wanted()?;
        let stream = Stream::for_query(gpu, host.query(), self.claimed, |time| {
            host.report(Report::Queued(time));
            host.ensure_wanted()
        })?;

        let mut run = Run {
            host,
            stream,
            program: self,
            compile_times,
            outcomes: Vec::new(),
            matches_nothing: Vec::new(),
            scratch: (0..self.scratch.len() + SPARE_SCRATCH).map(|_| None).collect(),
            heaps: Vec::new(),
            may_start_again: false,
            counted: Vec::new(),
        };
        for (index, (id, stage)) in self.all_stages().enumerate() {
            let start = Instant::now();
            let mut outcome = run.stage(stage, &kernels[index])?;
            run.host.report(Report::Held(run.stream.take_peak_memory()));
            run.report_rows(&kernels[index]);
            if let Outcome::Whole(relation) = &mut outcome {
                log::debug!("{stage} left {} rows in {:?}", relation.len, start.elapsed());
                run.heaps.append(&mut relation.heaps);
            }
            if id.is_some() {
                run.matches_nothing.push(outcome.matches_nothing());
                run.outcomes.push(Some(outcome));
            }
            run.release_unless_read_by(&kernels[index + 1..]);
        }
        Ok(())
    }
}

pub(super) struct Run<'a, H: Host> {
    pub host: &'a mut H,
    pub stream: Stream,
    program: &'a Program,
    /// By source, of the kernels that were not ready.
    compile_times: HashMap<&'a str, Duration>,
    /// By stage; `None` once nothing more reads it.
    pub outcomes: Vec<Option<Outcome<H::Error>>>,
    matches_nothing: Vec<bool>,
    pub scratch: Vec<Option<Buffer>>,
    /// The bytes of stored strings. Later stages point into them too, so they stay to the end.
    heaps: Vec<Buffer>,
    /// Of the present stage.
    pub may_start_again: bool,
    /// The present stage's counters, each with its operator.
    counted: Vec<(usize, u64)>,
}

#[expect(clippy::large_enum_variant, reason = "a program has a few")]
pub(super) enum Outcome<E> {
    /// For a while, a block stands here for a result that is in parts.
    Whole(Relation),
    Build(BuildParts<E>),
    Groups(GroupParts<E>),
}

impl<E> Outcome<E> {
    fn matches_nothing(&self) -> bool {
        match self {
            Self::Whole(relation) => relation.matches_nothing(),
            Self::Build(parts) => !parts.has_key,
            Self::Groups(_) => false,
        }
    }
}

impl<H: Host> Run<'_, H> {
    fn stage(&mut self, stage: &Stage, kernels: &[Kernel]) -> Result<Outcome<H::Error>, H::Error> {
        self.may_start_again = stage.may_start_again();
        // Even a pipeline that does not run leaves its scratch memory for later ones.
        kernels.iter().try_for_each(|kernel| self.allocate_scratch(kernel))?;
        let is_skipped = matches!(stage.sink, Sink::Discard { is_optional: true })
            && kernels.iter().any(|kernel| self.reads_parts(kernel));
        let terms = SinkLimits::for_stage(&self.stream);
        let mut filling = self.fill(stage, &kernels[0], terms, |run, filling| {
            let mut pipelines = stage.pipelines.iter().zip(kernels).filter(|_| !is_skipped);
            pipelines.try_for_each(|(pipeline, kernel)| run.pipeline(pipeline, kernel, filling))
        })?;
        // There is no row if the probe side, which would use the bounds, is not to run.
        if let (Sink::Bounds(join), 1..) = (&stage.sink, filling.sink.rows.len()) {
            self.host.bounds(*join, download(&mut filling.sink.rows, 0..1)?)?;
        }
        if matches!(stage.sink, Sink::Build) {
            filling.make_way(0, self.host)?;
        }
        match filling.partitioner {
            None => Ok(Outcome::Whole(filling.sink.finish(true)?)),
            Some(_) => self.keep_in_parts(filling),
        }
    }

    /// Opens a sink for `send_all`, and larger ones for as long as it overflows.
    pub fn fill<'s>(
        &mut self,
        stage: &'s Stage,
        kernel: &Kernel,
        mut terms: SinkLimits,
        mut send_all: impl FnMut(&mut Self, &mut Filling<'s, H::Error>) -> Result<(), H::Error>,
    ) -> Result<Filling<'s, H::Error>, H::Error> {
        let counted = self.counted.len();
        loop {
            // SAFETY: the kernel is this stage's.
            let sink = unsafe { OpenSink::new(&self.stream, stage, &kernel.source, terms) }?;
            let mut filling = Filling { sink, partitioner: None };
            send_all(self, &mut filling)?;
            if !filling.sink.has_overflowed {
                return Ok(filling);
            }
            terms.overflows += 1;
            self.counted.truncate(counted);
        }
    }

    fn pipeline(
        &mut self,
        pipeline: &Pipeline,
        kernel: &Kernel,
        filling: &mut Filling<H::Error>,
    ) -> Result<(), H::Error> {
        let stage = filling.sink.stage;
        if pipeline.needs.iter().any(|&build| self.matches_nothing[build]) {
            return Ok(());
        }
        self.host.report(Report::Started(format!("{pipeline} -> {}", stage.sink)));
        let compile_time = self.compile_times.remove(kernel.source.as_str());
        self.host.report(Report::Compiled(compile_time.unwrap_or_default()));
        match stage.sink {
            Sink::Output { order_columns }
                if order_columns + pipeline.order.len() > 0 && self.reads_parts(kernel) =>
            {
                self.emit_in_order(pipeline, order_columns)?;
            }
            _ => self.send(pipeline, kernel, filling)?,
        }
        let start = Instant::now();
        self.stream.synchronize()?;
        self.host.report(Report::Awaited(start.elapsed()));
        self.host.report(Report::Held(self.stream.take_peak_memory()));
        Ok(())
    }

    /// Sends the pipeline's whole source through it.
    pub fn send(
        &mut self,
        pipeline: &Pipeline,
        kernel: &Kernel,
        filling: &mut Filling<H::Error>,
    ) -> Result<(), H::Error> {
        if let Some(split) = pipeline.split_at_probe(|id| self.is_in_parts(id)) {
            return self.probe_parts(&split, filling);
        }
        let supply = match pipeline.source {
            Source::Stage(id) if self.is_in_parts(id) => {
                return self.scan_parts(id, &mut |run| {
                    let supply = SourceState::rows(run.relation(id).len).beside_a_block();
                    run.feed(pipeline, kernel, supply, filling)
                });
            }
            Source::Stage(id) => SourceState::rows(self.relation(id).len),
            Source::Table(rows) | Source::Rows(rows) => SourceState::rows(rows),
            Source::Host(input) => SourceState::input(input),
            Source::Spilled => unreachable!("spilled rows are supplied by who has them"),
        };
        self.feed(pipeline, kernel, supply, filling)
    }

    /// All that the kernel reads must be on the device.
    pub fn feed(
        &mut self,
        pipeline: &Pipeline,
        kernel: &Kernel,
        mut supply: SourceState<H::Error>,
        filling: &mut Filling<H::Error>,
    ) -> Result<(), H::Error> {
        if !filling.sink.is_frozen {
            let launcher = self.launcher(kernel)?;
            let counters = PipelineExecutor::new(&self.stream, self.host, launcher, filling)
                .drain(&mut supply)?;
            self.counted.extend(kernel.counted.iter().copied().zip(counters));
        }
        if filling.sink.is_frozen { self.divert(pipeline, supply, filling) } else { Ok(()) }
    }

    pub fn launcher<'k>(&mut self, kernel: &'k Kernel) -> Result<Launcher<'k>> {
        let start = Instant::now();
        let module = Module::load(self.stream.gpu(), &kernel.source)?;
        self.host.report(Report::Compiled(start.elapsed()));
        let scratch =
            |id: usize| self.scratch[id].as_ref().expect("a planned kernel reads it").address();
        let (bound, heap) = kernel.bindings.bind(&self.stream, |id| self.relation(id), scratch)?;
        self.heaps.push(heap);
        Launcher::new(&self.stream, kernel, module, bound)
    }

    /// Lets `block` stand for a stage's result during `visit`, which must keep none of its strings.
    pub fn with_block(
        &mut self,
        id: StageId,
        block: Relation,
        visit: impl FnOnce(&mut Self) -> Result<(), H::Error>,
    ) -> Result<Relation, H::Error> {
        let lasting_heaps = self.heaps.len();
        self.outcomes[id] = Some(Outcome::Whole(block));
        visit(self)?;
        self.heaps.truncate(lasting_heaps);
        let Some(Outcome::Whole(block)) = self.outcomes[id].take() else {
            unreachable!("nothing is released within a stage")
        };
        Ok(block)
    }

    /// The operators of a pipeline that did not run have 0.
    fn report_rows(&mut self, kernels: &[Kernel]) {
        let none = kernels.iter().flat_map(|kernel| &kernel.counted).map(|&operator| (operator, 0));
        for (operator, rows) in none.chain(self.counted.drain(..)) {
            self.host.report(Report::Counted { operator, rows });
        }
    }

    fn relation(&self, id: StageId) -> &Relation {
        let Some(Outcome::Whole(relation)) = &self.outcomes[id] else {
            unreachable!("what a kernel reads is kept, and on the device")
        };
        relation
    }

    fn is_in_parts(&self, id: StageId) -> bool {
        matches!(self.outcomes[id], Some(Outcome::Build(_) | Outcome::Groups(_)))
    }

    fn reads_parts(&self, kernel: &Kernel) -> bool {
        (0..self.outcomes.len()).any(|id| self.is_in_parts(id) && kernel.bindings.reads(id))
    }

    fn allocate_scratch(&mut self, kernel: &Kernel) -> Result<()> {
        for &id in &kernel.bindings.scratch {
            if self.scratch[id].is_none() {
                let wanted = &self.program.scratch[id];
                let buffer = self.scratch[id].insert(Buffer::new(&self.stream, wanted.bytes)?);
                wanted.fill.map(|byte| buffer.fill(byte)).transpose()?;
            }
        }
        Ok(())
    }

    fn release_unless_read_by(&mut self, later: &[Vec<Kernel>]) {
        let later = || later.iter().flatten().map(|kernel| &kernel.bindings);
        for (id, outcome) in self.outcomes.iter_mut().enumerate() {
            outcome.take_if(|_| !later().any(|bindings| bindings.reads(id)));
        }
        for (id, scratch) in self.scratch.iter_mut().enumerate() {
            scratch.take_if(|_| !later().any(|bindings| bindings.scratch.contains(&id)));
        }
    }
}

/// Resident columns are freed on other streams, so no kernel may outlast the program's hold on them.
impl<H: Host> Drop for Run<'_, H> {
    fn drop(&mut self) {
        self.stream.synchronize_or_log();
        self.host.report(Report::Overflowed(self.stream.overflowed_bytes()));
    }
}
