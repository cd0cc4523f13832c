//! Finishes a join or aggregate that outgrows the device.
//!
//! Its rows go to the host, cut into parts by their keys' hash. A pipeline that reads its result
//! then runs once for each block that comes back, with only that block on the device.

mod groups;
mod join;
mod order;
mod part;
mod split;
mod spool;

use arrow::datatypes::DataType;

use super::filling::Filling;
use super::generate::{Kernel, generate};
use super::host::Host;
use super::program::{Pipeline, Sink, Source, Stage, StageId};
use super::runner::{Outcome, Run};
use super::sink::Terms;
use super::supply::Supply;
use super::{Expr, Op};
use crate::Gpu;
pub use groups::GroupParts;
pub use join::{BuildParts, SPARE_SCRATCH};
use part::Part;
pub use spool::{Rule, Spool};

/// The most parts that rows are cut into at a time.
pub const FAN_OUT: usize = 16;

/// Called with each block on the device.
type Visit<'v, 'a, H> = &'v mut dyn FnMut(&mut Run<'a, H>) -> Result<(), <H as Host>::Error>;

/// Fills a stage's sink from the rows that it spilled.
struct Loader {
    stage: Stage,
    kernel: Kernel,
    types: Vec<DataType>,
}

impl Loader {
    fn new(gpu: &Gpu, stage: &Stage) -> Self {
        let Pipeline { columns, inputs, .. } =
            stage.pipelines.last().expect("a stage has a pipeline");
        let uploaded =
            (0..).zip(columns).map(|(at, column)| Expr::leaf(column.ty, Op::Uploaded(at)));
        let pipeline = Pipeline::new(Source::Spilled, u64::MAX, uploaded.collect());
        let pipelines = vec![Pipeline { inputs: inputs.clone(), ..pipeline }];
        let stage = Stage { pipelines, columns: stage.columns.clone(), sink: stage.sink.clone() };
        let kernel = generate(&stage, &stage.pipelines[0], gpu);
        Self { stage, kernel, types: data_types(columns) }
    }
}

fn data_types(columns: &[Expr]) -> Vec<DataType> {
    columns.iter().map(|column| column.ty.data_type()).collect()
}

impl<'a, H: Host> Run<'a, H> {
    /// For a stage that has spilled.
    pub(super) fn keep_in_parts(
        &mut self,
        filling: Filling<H::Error>,
    ) -> Result<Outcome<H::Error>, H::Error> {
        let loader = Loader::new(self.stream.gpu(), filling.sink.stage);
        Ok(match loader.stage.sink {
            Sink::Build => Outcome::Build(self.keep_build_parts(filling, loader)?),
            _ => Outcome::Groups(self.keep_group_parts(filling, loader)?),
        })
    }

    pub(super) fn scan_parts(
        &mut self,
        id: StageId,
        visit: Visit<'_, 'a, H>,
    ) -> Result<(), H::Error> {
        self.outcomes[id] = match self.outcomes[id].take() {
            Some(Outcome::Build(mut build)) => {
                self.scan_build_parts(id, &mut build, visit)?;
                Some(Outcome::Build(build))
            }
            Some(Outcome::Groups(groups)) => {
                self.scan_group_parts(id, groups, visit)?.map(Outcome::Groups)
            }
            _ => unreachable!("the stage is in parts"),
        };
        Ok(())
    }

    /// Adds the rows of `pipeline` to `spool`: of its whole source, or of `supply`.
    fn spill(
        &mut self,
        pipeline: Pipeline,
        supply: Option<Supply<H::Error>>,
        spool: Spool<H::Error>,
    ) -> Result<Spool<H::Error>, H::Error> {
        let columns = pipeline.columns.iter().map(|column| (column.ty, column.facts)).collect();
        let stage = Stage { pipelines: vec![pipeline], columns, sink: Sink::Spill };
        let pipeline = &stage.pipelines[0];
        let kernel = generate(&stage, pipeline, self.stream.gpu());
        let (mut supply, mut spool) = (supply, Some(spool));
        let filling = self.fill(&stage, &kernel, Terms::UNLIMITED, |run, filling| {
            filling.spool = spool.take();
            match supply.take() {
                Some(supply) => run.feed(pipeline, &kernel, supply, filling),
                None => run.send(pipeline, &kernel, filling),
            }
        })?;
        Ok(filling.spool.expect("it was given one"))
    }

    fn spool(&self, parts: usize, rule: Rule) -> Spool<H::Error> {
        Spool::new(self.stream.gpu(), self.host, parts, rule)
    }

    fn split(
        &mut self,
        part: Part<H::Error>,
        parts: usize,
        rule: Rule,
    ) -> Result<Vec<Part<H::Error>>, H::Error> {
        let mut spool = self.spool(parts, rule);
        for batch in part.batches()? {
            self.host.ensure_wanted()?;
            spool.push(batch?)?;
        }
        spool.finish(self.host)
    }
}
