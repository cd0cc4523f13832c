//! Runs a program's stages in order on one stream, blocking the calling thread.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::feed::Feed;
use super::filling::Filling;
use super::generate::{Kernel, generate};
use super::host::{Host, Report};
use super::launcher::Launcher;
use super::program::{Pipeline, Program, Sink, Source, Stage, StageId};
use super::relation::Relation;
use super::sink::{OpenSink, Terms};
use super::spill::{Parts, SPARE_SCRATCH};
use super::supply::Supply;
use crate::column::HostRows;
use crate::device::{Buffer, Stream};
use crate::{Gpu, Result};

impl Program {
    /// In the order that they run, each with its number if later stages can read it.
    fn all_stages(&self) -> impl Iterator<Item = (Option<StageId>, &Stage)> {
        let numbered = self.stages.iter().enumerate().map(|(id, stage)| (Some(id), stage));
        self.prelude.iter().map(|stage| (None, stage)).chain(numbered)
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
        let sources = self.sources_with(&kernels);
        let compile_times = gpu.prepare_modules(&sources)?;
        host.report(Report::Prepared(start.elapsed()));
        host.ensure_wanted()?;
        let stream = Stream::for_query(gpu, host.query(), |time| {
            host.report(Report::Queued(time));
            host.ensure_wanted()
        })?;

        let mut run = Run {
            host,
            stream,
            program: self,
            compile_times,
            relations: Vec::new(),
            parts: Vec::new(),
            matches_nothing: Vec::new(),
            scratch: (0..self.scratch.len() + SPARE_SCRATCH).map(|_| None).collect(),
            heaps: Vec::new(),
            may_start_again: false,
        };
        for (index, (id, stage)) in self.all_stages().enumerate() {
            let start = Instant::now();
            let (mut relation, parts) = run.stage(stage, &kernels[index])?;
            run.host.report(Report::Held(run.stream.take_peak_memory()));
            let rows = relation.as_ref().map_or(0, |relation| relation.len);
            log::debug!("{stage} left {rows} rows in {:?}", start.elapsed());
            if id.is_some() {
                run.matches_nothing.push(
                    relation.as_ref().is_some_and(Relation::matches_nothing)
                        || parts.as_ref().is_some_and(Parts::matches_nothing),
                );
                run.heaps.extend(relation.iter_mut().flat_map(|whole| whole.heaps.drain(..)));
                run.relations.push(relation);
                run.parts.push(parts);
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
    /// By stage: its whole result or, for a while, one block of it.
    relations: Vec<Option<Relation>>,
    /// By stage: its result, if that outgrew the device.
    pub parts: Vec<Option<Parts<H::Error>>>,
    matches_nothing: Vec<bool>,
    pub scratch: Vec<Option<Buffer>>,
    /// The bytes of stored strings. Later stages point into them too, so they stay to the end.
    heaps: Vec<Buffer>,
    /// Of the present stage.
    pub may_start_again: bool,
}

/// A stage's result is one or the other.
type Outcome<E> = (Option<Relation>, Option<Parts<E>>);

impl<H: Host> Run<'_, H> {
    fn stage(&mut self, stage: &Stage, kernels: &[Kernel]) -> Result<Outcome<H::Error>, H::Error> {
        self.may_start_again = stage.may_start_again();
        let terms = Terms::for_stage(&self.stream);
        let mut filling = self.fill(stage, &kernels[0], terms, |run, filling| {
            let mut pipelines = stage.pipelines.iter().zip(kernels);
            pipelines.try_for_each(|(pipeline, kernel)| run.pipeline(pipeline, kernel, filling))
        })?;
        // There is no row if the probe side, which would use the bounds, is not to run.
        if let (Sink::Bounds(join), 1..) = (&stage.sink, filling.sink.rows.len()) {
            self.host.bounds(*join, HostRows::take(&mut filling.sink.rows, 0..1)?)?;
        }
        filling.make_way(0, self.host)?;
        Ok(match filling.spool {
            None => (Some(filling.sink.finish(true)?), None),
            Some(_) => (None, Some(self.keep_in_parts(filling)?)),
        })
    }

    /// Opens a sink for `send_all`, and larger ones for as long as it overflows.
    pub fn fill<'s>(
        &mut self,
        stage: &'s Stage,
        kernel: &Kernel,
        mut terms: Terms,
        mut send_all: impl FnMut(&mut Self, &mut Filling<'s, H::Error>) -> Result<(), H::Error>,
    ) -> Result<Filling<'s, H::Error>, H::Error> {
        loop {
            // SAFETY: the kernel is this stage's.
            let sink = unsafe { OpenSink::new(&self.stream, stage, &kernel.source, terms) }?;
            let mut filling = Filling { sink, spool: None };
            send_all(self, &mut filling)?;
            if !filling.sink.has_overflowed {
                return Ok(filling);
            }
            terms.overflows += 1;
        }
    }

    fn pipeline(
        &mut self,
        pipeline: &Pipeline,
        kernel: &Kernel,
        filling: &mut Filling<H::Error>,
    ) -> Result<(), H::Error> {
        // Even a pipeline that does not run leaves its scratch memory for later ones.
        self.allocate_scratch(kernel)?;
        let stage = filling.sink.stage;
        let reads_parts =
            (0..self.parts.len()).any(|id| self.is_in_parts(id) && kernel.bindings.reads(id));
        if pipeline.needs.iter().any(|&build| self.matches_nothing[build])
            || reads_parts && matches!(stage.sink, Sink::Discard { is_optional: true })
        {
            return Ok(());
        }
        self.host.report(Report::Started(format!("{pipeline} -> {}", stage.sink)));
        let compile_time = self.compile_times.remove(kernel.source.as_str());
        self.host.report(Report::Compiled(compile_time.unwrap_or_default()));
        match stage.sink {
            Sink::Output { order_columns: count @ 1.. } if reads_parts => {
                self.emit_in_order(pipeline, count)?;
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
                    let supply = Supply::rows(run.relation(id).len).beside_a_block();
                    run.feed(pipeline, kernel, supply, filling)
                });
            }
            Source::Stage(id) => Supply::rows(self.relation(id).len),
            Source::Table(rows) | Source::Rows(rows) => Supply::rows(rows),
            Source::Host(input) => Supply::input(input),
            Source::Spilled => unreachable!("spilled rows are supplied by who has them"),
        };
        self.feed(pipeline, kernel, supply, filling)
    }

    /// All that the kernel reads must be on the device.
    pub fn feed(
        &mut self,
        pipeline: &Pipeline,
        kernel: &Kernel,
        mut supply: Supply<H::Error>,
        filling: &mut Filling<H::Error>,
    ) -> Result<(), H::Error> {
        if !filling.sink.is_frozen {
            let launcher = self.launcher(kernel)?;
            Feed::new(&self.stream, self.host, launcher, filling).drain(&mut supply)?;
        }
        if filling.sink.is_frozen { self.divert(pipeline, supply, filling) } else { Ok(()) }
    }

    pub fn launcher<'k>(&mut self, kernel: &'k Kernel) -> Result<Launcher<'k>> {
        let start = Instant::now();
        let module = self.stream.gpu().module(&kernel.source)?;
        self.host.report(Report::Compiled(start.elapsed()));
        let scratch = |id: usize| self.scratch[id].as_ref().map_or(0, Buffer::address);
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
        self.relations[id] = Some(block);
        visit(self)?;
        self.heaps.truncate(lasting_heaps);
        Ok(self.relations[id].take().expect("nothing is released within a stage"))
    }

    fn relation(&self, id: StageId) -> &Relation {
        self.relations[id].as_ref().expect("a relation is kept while a later stage reads it")
    }

    fn is_in_parts(&self, id: StageId) -> bool {
        self.parts[id].is_some()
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
        for (id, (relation, parts)) in self.relations.iter_mut().zip(&mut self.parts).enumerate() {
            if !later().any(|bindings| bindings.reads(id)) {
                (*relation, *parts) = (None, None);
            }
        }
        for (id, scratch) in self.scratch.iter_mut().enumerate() {
            scratch.take_if(|_| !later().any(|bindings| bindings.scratch.contains(&id)));
        }
    }
}

/// Resident columns are freed on other streams, so no kernel may outlast the program's hold on them.
impl<H: Host> Drop for Run<'_, H> {
    fn drop(&mut self) {
        if let Err(error) = self.stream.synchronize() {
            log::debug!("while ending a program: {error}");
        }
    }
}
