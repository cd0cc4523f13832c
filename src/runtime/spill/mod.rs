//! Finishes a join or aggregate that outgrows the device.
//!
//! Its rows go to the host, cut into parts by their keys' hash. A pipeline that reads its result
//! then runs once for each block that comes back, with only that block on the device.

mod groups;
mod join;
mod order;
mod partition;
mod partitioner;
mod split;

use arrow::datatypes::DataType;

use super::filling::Filling;
use super::host::Host;
use super::runner::{Outcome, Run};
use super::sink::SinkLimits;
use super::supply::SourceState;
use crate::Gpu;
use crate::codegen::{Kernel, generate};
use crate::ir::{Expr, Op, Pipeline, Sink, Source, Stage, StageId};
pub use groups::GroupParts;
pub use join::{BuildParts, SPARE_SCRATCH};
use partition::SpillPartition;
use partition::supply;
pub use partitioner::{Partitioner, Rule};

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

    /// Adds the rows of `pipeline` to `partitioner`: of its whole source, or of `supply`.
    fn spill(
        &mut self,
        pipeline: Pipeline,
        supply: Option<SourceState<H::Error>>,
        partitioner: Partitioner<H::Error>,
    ) -> Result<Partitioner<H::Error>, H::Error> {
        let columns =
            pipeline.columns.iter().map(|column| (column.ty, column.properties)).collect();
        let stage = Stage { pipelines: vec![pipeline], columns, sink: Sink::Spill };
        let pipeline = &stage.pipelines[0];
        let kernel = generate(&stage, pipeline, self.stream.gpu());
        let (mut supply, mut partitioner) = (supply, Some(partitioner));
        let filling = self.fill(&stage, &kernel, SinkLimits::UNLIMITED, |run, filling| {
            filling.partitioner = partitioner.take();
            match supply.take() {
                Some(supply) => run.feed(pipeline, &kernel, supply, filling),
                None => run.send(pipeline, &kernel, filling),
            }
        })?;
        Ok(filling.partitioner.expect("it was given one"))
    }

    fn partitioner(&self, parts: usize, rule: Rule) -> Partitioner<H::Error> {
        Partitioner::new(self.stream.gpu(), self.host, parts, rule)
    }

    fn split(
        &mut self,
        part: SpillPartition<H::Error>,
        parts: usize,
        rule: Rule,
    ) -> Result<Vec<SpillPartition<H::Error>>, H::Error> {
        let mut partitioner = self.partitioner(parts, rule);
        for batch in part.batches()? {
            self.host.ensure_wanted()?;
            partitioner.push(batch?)?;
        }
        partitioner.finish(self.host)
    }
}
