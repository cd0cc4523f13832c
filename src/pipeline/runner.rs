//! Runs a program's stages in order on one stream, blocking the calling thread.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::generate::{Kernel, generate};
use super::launcher::{Bound, Launcher, Work};
use super::literal;
use super::program::{Pipeline, Program, Source, Stage, StageId, Step};
use super::sink::{OpenSink, Relation};
use crate::column::{Chunk, HostRows};
use crate::device::{Buffer, Stream};
use crate::{Error, Gpu, Result};

/// Rows that are already on the device go through in launches this many chunks long.
const CHUNKS_PER_SLICE: usize = 16;

/// The program's surroundings. An error from any of these calls stops it.
pub trait Host {
    type Error: From<Error>;

    /// The next chunk of an input, in any order, or `None` at its end.
    fn next_chunk(&mut self, input: usize) -> Result<Option<Chunk>, Self::Error>;
    fn emit(&mut self, rows: HostRows) -> Result<(), Self::Error>;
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
    pub fn run<H: Host>(&self, gpu: &Gpu, host: &mut H) -> Result<(), H::Error> {
        let start = Instant::now();
        let kernels: Vec<Vec<Kernel>> = (self.stages.iter())
            .map(|stage| stage.pipelines.iter().map(|pipeline| generate(stage, pipeline)).collect())
            .collect();
        let helpers: Vec<String> = self.stages.iter().flat_map(OpenSink::sources).collect();
        let sources = kernels.iter().flatten().map(|kernel| &kernel.source).chain(&helpers);
        gpu.prepare_modules(&sources.map(String::as_str).collect::<Vec<_>>())?;
        host.report(Report::Compiled(start.elapsed()))?;

        let stream = Stream::new(gpu)?;
        let mut run = Run { stream, host, relations: Vec::new(), heaps: Vec::new() };
        for (index, stage) in self.stages.iter().enumerate() {
            let relation = run.stage(stage, &kernels[index])?;
            run.relations.push(Some(relation));
            for (id, relation) in run.relations.iter_mut().enumerate() {
                let later = self.stages.iter().zip(&kernels).skip(index + 1);
                let mut later =
                    later.flat_map(|(stage, kernels)| stage.pipelines.iter().zip(kernels));
                if !later.any(|(pipeline, kernel)| reads(pipeline, kernel, id)) {
                    *relation = None;
                }
            }
        }
        Ok(())
    }
}

fn reads(pipeline: &Pipeline, kernel: &Kernel, stage: StageId) -> bool {
    matches!(pipeline.source, Source::Stage(source) if source == stage)
        || kernel.bindings.joins.contains(&stage)
}

struct Run<'a, H> {
    stream: Stream,
    host: &'a mut H,
    /// By stage; `None` once nothing more reads it.
    relations: Vec<Option<Relation>>,
    /// The bytes of stored strings. Later stages point into them too, so they stay to the end.
    heaps: Vec<Buffer>,
}

impl<H: Host> Run<'_, H> {
    fn relation(&self, stage: StageId) -> &Relation {
        self.relations[stage].as_ref().expect("a relation is kept while a later stage reads it")
    }

    fn stage(&mut self, stage: &Stage, kernels: &[Kernel]) -> Result<Relation, H::Error> {
        let first = self.stream.gpu().module(&kernels[0].source)?;
        // SAFETY: the kernels are this stage's.
        let mut sink = unsafe { OpenSink::new(&self.stream, stage, &first) }?;
        for (pipeline, kernel) in stage.pipelines.iter().zip(kernels) {
            if !self.is_blocked(pipeline) {
                let launcher = Launcher::new(&self.stream.clone(), kernel, self.bind(kernel)?)?;
                self.pipeline(pipeline.source, launcher, &mut sink)?;
            }
        }
        Ok(sink.finish()?)
    }

    /// No row passes an inner probe of an empty build side, so the source need not be read.
    fn is_blocked(&self, pipeline: &Pipeline) -> bool {
        pipeline.steps.iter().any(|step| {
            matches!(step, Step::Probe { build, outer: false, .. } if self.relation(*build).len == 0)
        })
    }

    fn bind(&mut self, kernel: &Kernel) -> Result<Bound> {
        let bindings = &kernel.bindings;
        let stored = bindings.stored.iter().map(|&(stage, at)| self.relation(stage).columns[at]);
        let stored = Buffer::from_slice(&self.stream, &stored.collect::<Vec<_>>())?;
        let joins = bindings.joins.iter().map(|&stage| self.relation(stage).join);
        let joins = Buffer::from_slice(&self.stream, &joins.collect::<Vec<_>>())?;
        let (literals, heap) = literal::upload(&self.stream, &bindings.literals)?;
        self.heaps.push(heap);
        Ok(Bound { stored, joins, literals })
    }

    fn pipeline(
        &mut self,
        source: Source,
        mut launcher: Launcher,
        sink: &mut OpenSink,
    ) -> Result<(), H::Error> {
        match source {
            Source::Stage(stage) => {
                let len = self.relation(stage).len;
                let slice = CHUNKS_PER_SLICE * self.stream.gpu().shape().chunk_rows;
                for first in (0..len).step_by(slice) {
                    self.process(&mut launcher, sink, 0, first..len.min(first + slice))?;
                }
            }
            Source::Host(input) => loop {
                let start = Instant::now();
                let Some(Chunk { mut memory, rows, arrow_bytes }) = self.host.next_chunk(input)?
                else {
                    break;
                };
                memory.move_to(&self.stream);
                let (address, device_bytes) = (memory.address(), memory.len());
                let first_new = sink.rows.len();
                self.process(&mut launcher, sink, address, 0..rows)?;
                // The chunk is about to go, and the rows just stored may point into it.
                let (new_rows, chunk) =
                    (first_new..sink.rows.len(), address..address + device_bytes as u64);
                self.heaps.push(sink.rows.move_text(new_rows, chunk)?);
                self.host.report(Report::Uploaded {
                    arrow_bytes,
                    device_bytes,
                    time: start.elapsed(),
                })?;
            },
        }
        Ok(())
    }

    fn process(
        &mut self,
        launcher: &mut Launcher,
        sink: &mut OpenSink,
        chunk: u64,
        rows: Range<usize>,
    ) -> Result<(), H::Error> {
        let mut left = Some(Work::new(chunk, rows));
        while let Some(work) = left {
            let start = Instant::now();
            // SAFETY: launcher and sink belong to one stage, whose relations and chunk are alive.
            left = unsafe { launcher.launch(sink, work) }?;
            self.host.report(Report::Launched(start.elapsed()))?;
            if let Some(rows) = sink.take_output()? {
                self.host.emit(rows)?;
            }
        }
        Ok(())
    }
}
