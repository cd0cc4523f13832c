//! GPU operators for an engine that builds its own plans, without the rule.

use datafusion::common::plan_datafusion_err;
use datafusion::error::Result;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use super::host_columns::HostColumns;
use super::required_properties::gpu_properties;
use super::{aggregate, join};
use crate::functions::{Supported, refuse};
use crate::operators::{GpuNode, Operator};
use crate::{Gpu, GpuAggregateExec, GpuHashJoinExec};

impl GpuHashJoinExec {
    /// The join that `join` describes, over the same inputs. An input that is a GPU operator too
    /// passes its rows on the device.
    ///
    /// It reads all partitions of both inputs, so they need no exchange, and it promises no
    /// partitioning. It keeps the order that `join` promises if there is one output partition.
    /// Where its inputs' sizes are known, it may build on the right one instead. If the GPU cannot
    /// run it, the error says why.
    pub fn try_new(gpu: &Gpu, join: &HashJoinExec) -> Result<Self> {
        let partitions = join.properties().partitioning.partition_count();
        let keeps_order = partitions == 1 && join.maintains_input_order()[1];
        let may_reorder = true;
        node(gpu, join, keeps_order, || join::translate(join, keeps_order, may_reorder)).map(Self)
    }
}

impl GpuAggregateExec {
    /// The aggregate that `aggregate` describes, in any mode, over the same input. States are
    /// DataFusion's own, so a partial step here can feed a final one on the CPU, and the reverse.
    ///
    /// It groups over all partitions of its input, so `Single` mode needs no exchange below it,
    /// and it promises no order or partitioning. If the GPU cannot run it, the error says why.
    pub fn try_new(gpu: &Gpu, aggregate: &AggregateExec) -> Result<Self> {
        let translate = || {
            aggregate::translate(aggregate, aggregate).map(|(operator, input)| (operator, [input]))
        };
        node(gpu, aggregate, false, translate).map(Self)
    }
}

fn node<'p, const INPUTS: usize>(
    gpu: &Gpu,
    original: &dyn ExecutionPlan,
    keeps_order: bool,
    translate: impl FnOnce() -> Supported<(Operator, [HostColumns<'p>; INPUTS])>,
) -> Result<GpuNode> {
    let checked = || {
        if original.fetch().is_some() {
            refuse!("it has a fetch. Put a limit above it instead");
        }
        if original.children().iter().any(|child| child.boundedness().is_unbounded()) {
            refuse!("its input is unbounded");
        }
        translate()
    };
    let (operator, inputs) = checked().map_err(|reason| {
        plan_datafusion_err!("{} cannot run on the GPU: {reason}", original.name())
    })?;
    let inputs = inputs.into_iter().map(|columns| {
        let input = columns.input.clone();
        columns.add_to(input)
    });
    let properties = gpu_properties(original, keeps_order);
    Ok(GpuNode::new(gpu.clone(), operator.into(), inputs.collect::<Result<_>>()?, properties))
}
