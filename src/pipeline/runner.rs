//! Runs a program's stages in order on one stream, blocking the calling thread.

use std::mem;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::generate::{Kernel, generate};
use super::launcher::{Bound, Launcher, SourceChunk, Work};
use super::program::{Pipeline, Program, Sink, Source, Stage, StageId, Step};
use super::sink::{OpenSink, Relation};
use super::{Expr, Op, literal};
use crate::column::{Chunk, HostRows};
use crate::device::{Buffer, Stream};
use crate::{Error, Gpu, Result};

/// A slice is the most rows that one launch reads from a stage, or that wait to be sorted.
const CHUNKS_PER_SLICE: usize = 16;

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
    pub fn run<H: Host>(&self, gpu: &Gpu, host: &mut H) -> Result<(), H::Error> {
        let start = Instant::now();
        let kernels: Vec<Vec<Kernel>> = (self.stages.iter())
            .map(|stage| {
                stage
                    .pipelines
                    .iter()
                    .map(|pipeline| generate(stage, pipeline, gpu.hashes_collide()))
                    .collect()
            })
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
                let bound = self.bind(kernel)?;
                let mut launcher = Launcher::new(&self.stream, kernel, bound)?;
                match pipeline.source {
                    Source::Stage(stage) => {
                        self.read_rows(self.relation(stage).len, &mut launcher, &mut sink)?
                    }
                    Source::Host(input) => self.read_input(input, &mut launcher, &mut sink)?,
                    Source::Rows(len) => self.read_rows(len, &mut launcher, &mut sink)?,
                }
            }
        }
        if let Sink::Bounds(join) = stage.sink {
            self.host.bounds(join, HostRows::take(&mut sink.rows)?)?;
        }
        Ok(sink.finish(&mut self.heaps)?)
    }

    /// Whether a join lets no row through, so that the source need not be read. As on the CPU,
    /// its expressions then cannot fail.
    fn is_blocked(&self, pipeline: &Pipeline) -> bool {
        // NOT IN must learn whether its probe side has rows, even if none can match.
        let steps = pipeline.steps.iter();
        steps.take_while(|step| !matches!(step, Step::NoteProbe { .. })).any(|step| match step {
            Step::Probe { build, outer: false, .. }
            | Step::Filter(Expr { op: Op::HasMatch(build), .. }) => {
                self.relation(*build).matches_nothing()
            }
            _ => false,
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

    fn read_rows(
        &mut self,
        len: usize,
        launcher: &mut Launcher,
        sink: &mut OpenSink,
    ) -> Result<(), H::Error> {
        let slice = self.slice_rows();
        for first in (0..len).step_by(slice) {
            self.process(launcher, sink, SourceChunk::default(), first..len.min(first + slice))?;
        }
        Ok(())
    }

    fn read_input(
        &mut self,
        input: usize,
        launcher: &mut Launcher,
        sink: &mut OpenSink,
    ) -> Result<(), H::Error> {
        let (mut rows_before, mut start) = (0, Instant::now());
        while !sink.has_enough()
            && let Some(Chunk { mut memory, rows, arrow_bytes }) = self.host.next_chunk(input)?
        {
            memory.move_to(&self.stream);
            let (address, device_bytes) = (memory.address(), memory.len());
            let first_new = sink.rows.len();
            self.process(launcher, sink, SourceChunk { address, rows_before }, 0..rows)?;
            rows_before += rows as u64;

            let heap = sink.release_chunk(memory, first_new)?;
            self.heaps.extend((heap.len() > 0).then_some(heap));

            let time = mem::replace(&mut start, Instant::now()).elapsed();
            self.host.report(Report::Uploaded { arrow_bytes, device_bytes, time })?;
        }
        Ok(())
    }

    fn process(
        &mut self,
        launcher: &mut Launcher,
        sink: &mut OpenSink,
        chunk: SourceChunk,
        rows: Range<usize>,
    ) -> Result<(), H::Error> {
        if sink.is_ordered() {
            return self.process_in_order(launcher, sink, chunk, rows);
        }
        let mut left = match self.try_launch(launcher, sink, Work::new(chunk, rows.clone()))? {
            Err(_) if sink.is_output() => {
                sink.rows.clear();
                return self.process_in_order(launcher, sink, chunk, rows);
            }
            left => left?,
        };
        self.emit(sink)?;
        while let Some(work) = left {
            left = self.try_launch(launcher, sink, work)??;
            self.emit(sink)?;
        }
        Ok(())
    }

    /// Output can be sorted only once all that comes from a range of source rows is there. If
    /// fan-out makes that too much, it is dropped and made again from shorter ranges.
    ///
    /// So it is if an expression fails. The rows before the one at fault then go out first, and a
    /// LIMIT that they satisfy never sees the error.
    fn process_in_order(
        &mut self,
        launcher: &mut Launcher,
        sink: &mut OpenSink,
        chunk: SourceChunk,
        mut rows: Range<usize>,
    ) -> Result<(), H::Error> {
        let mut step = rows.len();
        while !rows.is_empty() {
            let end = rows.end.min(rows.start + step);
            let mut left = Ok(Some(Work::new(chunk, rows.start..end)));
            while let Ok(unfinished) = &mut left
                && let Some(work) =
                    unfinished.take_if(|_| step == 1 || sink.rows.len() < self.slice_rows())
            {
                left = self.try_launch(launcher, sink, work)?;
            }
            match left {
                Ok(None) => {
                    self.emit(sink)?;
                    rows.start = end;
                }
                Err(fault) if step == 1 => return Err(fault.into()),
                _ => {
                    sink.rows.clear();
                    step = step.div_ceil(4);
                }
            }
        }
        Ok(())
    }

    /// The inner error is an expression's, after which the device is still fit to go on.
    fn try_launch(
        &mut self,
        launcher: &mut Launcher,
        sink: &mut OpenSink,
        work: Work,
    ) -> Result<Result<Option<Work>>, H::Error> {
        let start = Instant::now();
        // SAFETY: launcher and sink belong to one stage, whose relations and chunk are alive.
        let left = unsafe { launcher.launch(sink, work) };
        self.host.report(Report::Launched(start.elapsed()))?;
        match left {
            Err(fault @ Error::Data(_)) => Ok(Err(fault)),
            left => Ok(Ok(left?)),
        }
    }

    fn emit(&mut self, sink: &mut OpenSink) -> Result<(), H::Error> {
        sink.take_output()?.map_or(Ok(()), |rows| self.host.emit(rows))
    }

    fn slice_rows(&self) -> usize {
        CHUNKS_PER_SLICE * self.stream.gpu().shape().chunk_rows
    }
}
