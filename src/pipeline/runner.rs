//! Runs a program's stages in order on one stream, blocking the calling thread.

use std::time::{Duration, Instant};

use super::bindings::Bound;
use super::feed::Feed;
use super::generate::{Kernel, generate};
use super::launcher::Launcher;
use super::program::{Program, Sink, Source, Stage, StageId};
use super::sink::{OpenSink, Relation};
use crate::column::{Chunk, HostRows};
use crate::device::{Buffer, Stream};
use crate::{Error, Gpu, Result};

/// The program's surroundings. An error from any of these calls stops it.
pub trait Host {
    type Error: From<Error>;

    /// The next chunk of an input, or `None` at its end.
    fn next_chunk(&mut self, input: usize) -> Result<Option<Chunk>, Self::Error>;
    fn emit(&mut self, rows: HostRows) -> Result<(), Self::Error>;
    /// The least and the greatest value of each key that the join with this number asked about.
    fn bounds(&mut self, join: usize, row: HostRows) -> Result<(), Self::Error>;
    /// Called between launches.
    fn report(&mut self, report: Report) -> Result<(), Self::Error>;
}

pub enum Report {
    Compiled(Duration),
    Launched(Duration),
    /// The time is all that passed from asking for the chunk to having processed it.
    Uploaded {
        arrow_bytes: usize,
        device_bytes: usize,
        time: Duration,
    },
}

impl Program {
    /// In the order that they run, each with its number if later stages can read it.
    fn all_stages(&self) -> impl Iterator<Item = (Option<StageId>, &Stage)> {
        let numbered = self.stages.iter().enumerate().map(|(id, stage)| (Some(id), stage));
        self.prelude.iter().map(|stage| (None, stage)).chain(numbered)
    }

    fn generate(&self, gpu: &Gpu) -> Vec<Vec<Kernel>> {
        let kernels = |(_, stage): (_, &Stage)| {
            stage
                .pipelines
                .iter()
                .map(|pipeline| generate(stage, pipeline, gpu.hashes_collide()))
                .collect()
        };
        self.all_stages().map(kernels).collect()
    }

    fn sources_with(&self, kernels: &[Vec<Kernel>]) -> Vec<String> {
        let own = kernels.iter().flatten().map(|kernel| kernel.source.clone());
        self.stages.iter().flat_map(Stage::sink_sources).chain(own).collect()
    }

    /// Of all the kernels that it may launch.
    pub fn sources(&self, gpu: &Gpu) -> Vec<String> {
        self.sources_with(&self.generate(gpu))
    }

    pub fn run<H: Host>(&self, gpu: &Gpu, host: &mut H) -> Result<(), H::Error> {
        let start = Instant::now();
        let kernels = self.generate(gpu);
        gpu.prepare_modules(&self.sources_with(&kernels))?;
        host.report(Report::Compiled(start.elapsed()))?;

        let mut run = Run {
            stream: Stream::new(gpu)?,
            program: self,
            relations: Vec::new(),
            matches_nothing: Vec::new(),
            scratch: self.scratch.iter().map(|_| None).collect(),
            heaps: Vec::new(),
        };
        for (index, (id, stage)) in self.all_stages().enumerate() {
            let start = Instant::now();
            let relation = run.stage(stage, &kernels[index], host)?;
            if log::log_enabled!(log::Level::Debug) {
                run.stream.synchronize()?;
                log::debug!("{stage} left {} rows in {:?}", relation.len, start.elapsed());
            }
            if id.is_some() {
                run.matches_nothing.push(relation.matches_nothing());
                run.relations.push(Some(relation));
            }
            run.release_unless_read_by(&kernels[index + 1..]);
        }
        Ok(())
    }
}

struct Run<'a> {
    stream: Stream,
    program: &'a Program,
    /// By stage; `None` once nothing more reads it.
    relations: Vec<Option<Relation>>,
    matches_nothing: Vec<bool>,
    scratch: Vec<Option<Buffer>>,
    /// The bytes of stored strings. Later stages point into them too, so they stay to the end.
    heaps: Vec<Buffer>,
}

impl Run<'_> {
    fn relation(&self, stage: StageId) -> &Relation {
        self.relations[stage].as_ref().expect("a relation is kept while a later stage reads it")
    }

    fn stage<H: Host>(
        &mut self,
        stage: &Stage,
        kernels: &[Kernel],
        host: &mut H,
    ) -> Result<Relation, H::Error> {
        let first = self.stream.gpu().module(&kernels[0].source)?;
        let mut attempt = 0;
        loop {
            // SAFETY: the kernels are this stage's.
            let mut sink = unsafe { OpenSink::new(&self.stream, stage, &first, attempt) }?;
            for (pipeline, kernel) in stage.pipelines.iter().zip(kernels) {
                // Even a pipeline that does not run leaves its scratch memory for later ones.
                let bound = self.bind(kernel)?;
                if pipeline.needs.iter().any(|&build| self.matches_nothing[build]) {
                    continue;
                }
                let launcher = Launcher::new(&self.stream, kernel, bound)?;
                let mut feed = Feed::new(&self.stream, host, launcher, &mut sink);
                match pipeline.source {
                    Source::Host(input) => feed.chunks(input, &mut self.heaps)?,
                    Source::Stage(stage) => feed.rows(self.relation(stage).len)?,
                    Source::Table(rows) | Source::Rows(rows) => feed.rows(rows)?,
                }
            }
            if !sink.has_overflowed {
                // There is no row if the probe side, which would use the bounds, is not to run.
                if let (Sink::Bounds(join), 1..) = (&stage.sink, sink.rows.len()) {
                    host.bounds(*join, HostRows::take(&mut sink.rows)?)?;
                }
                return Ok(sink.finish(&mut self.heaps)?);
            }
            attempt += 1;
        }
    }

    fn bind(&mut self, kernel: &Kernel) -> Result<Bound> {
        for &id in &kernel.bindings.scratch {
            if self.scratch[id].is_none() {
                let wanted = &self.program.scratch[id];
                let buffer = self.scratch[id].insert(Buffer::new(&self.stream, wanted.bytes)?);
                wanted.fill.map(|byte| buffer.fill(byte)).transpose()?;
            }
        }
        let scratch = |id: usize| self.scratch[id].as_ref().map_or(0, Buffer::address);
        let (bound, heap) =
            kernel.bindings.bind(&self.stream, |stage| self.relation(stage), scratch)?;
        self.heaps.push(heap);
        Ok(bound)
    }

    fn release_unless_read_by(&mut self, later: &[Vec<Kernel>]) {
        let later = || later.iter().flatten().map(|kernel| &kernel.bindings);
        for (id, relation) in self.relations.iter_mut().enumerate() {
            relation.take_if(|_| !later().any(|bindings| bindings.reads(id)));
        }
        for (id, scratch) in self.scratch.iter_mut().enumerate() {
            scratch.take_if(|_| !later().any(|bindings| bindings.scratch.contains(&id)));
        }
    }
}

/// Resident columns are freed on other streams, so no kernel may outlast the program's hold on them.
impl Drop for Run<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.stream.synchronize() {
            log::debug!("while ending a program: {error}");
        }
    }
}
