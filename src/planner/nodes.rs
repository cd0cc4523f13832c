//! The kinds of GPU operator, and the constructors for an engine that builds its own plans.

use std::sync::Arc;

use datafusion::common::{Result, plan_datafusion_err};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};

use super::host_columns::Translated;
use super::physical::{check_bounded_inputs, eager_properties};
use super::required_properties::gpu_properties;
use super::{aggregate, cached_scan, join};
use crate::Gpu;
use crate::functions::{Supported, refuse};
use crate::ir::Node;
use crate::operators::{GpuNode, Operator, PlanRef, Region, plan_nodes};

plan_nodes! {
    /// A hash aggregate on the GPU. The rule makes DataFusion's partial, repartition and final
    /// steps into one where it can.
    ///
    /// ```text
    /// input -> find the key's group -> accumulate  ||  groups -> finish -> parent
    /// ```
    GpuAggregateExec for Node::Aggregate(_),

    /// Window functions over one order.
    ///
    /// ```text
    /// input -> store  ||  sort -> find partitions and peers -> reduce frames  ||  functions -> parent
    /// ```
    GpuWindowExec for Node::Window(_),

    /// A cross join, or a join with no equality. One child is stored, and each row of the other is
    /// tried with all of its rows.
    GpuNestedLoopJoinExec for Node::Join(join) if join.is_nested_loop(),

    /// A hash join on the GPU. The first child builds, and the second streams past it, unless the
    /// `join_order` that `EXPLAIN` shows at the top of its region says otherwise.
    ///
    /// ```text
    /// left -> store -> index  ||  right -> probe -> parent  ||  unmatched left rows -> parent
    /// ```
    GpuHashJoinExec for Node::Join(_),

    /// A filter, fused into the kernel of a neighbouring GPU operator.
    GpuFilterExec for Node::Filter(_),

    /// A projection, fused into the kernel of a neighbouring GPU operator.
    GpuProjectionExec for Node::Project(_),

    /// Drops nearly all the rows that a sort with a limit, above it, would drop.
    GpuTopKExec for Node::TopK(_),

    /// A `LIMIT` or an `OFFSET`, into one partition. It stops its input once it has enough rows.
    GpuLimitExec for Node::Sort(sort) if sort.keys.is_empty(),

    /// A radix sort of rows that are on the device, into one partition.
    GpuSortExec for Node::Sort(_),

    /// A `UNION ALL`. Each of its inputs goes on into the kernel of the operator above.
    GpuUnionExec for Node::Union(_),

    => else cached_scan::as_gpu_node
}

pub fn gpu_plan(
    gpu: &Gpu,
    operator: Operator,
    children: Vec<PlanRef>,
    properties: Arc<PlanProperties>,
) -> PlanRef {
    into_plan(GpuNode::new(gpu, operator.into(), children, properties, as_gpu_node))
}

/// The same operator, which spreads its rows over so many partitions, and promises nothing else.
pub fn with_partitions(top: &GpuNode, partitions: usize) -> PlanRef {
    let equivalences = EquivalenceProperties::new(top.properties.eq_properties.schema().clone());
    into_plan(top.with_properties(eager_properties(equivalences, partitions, EmissionType::Both)))
}

/// The region that `plan` is the top of, if an operator above can join it.
pub fn fusable_region(plan: &PlanRef) -> Option<&Region> {
    as_gpu_node(plan.as_ref()).map(|node| &*node.region).filter(|region| region.is_fusable())
}

pub fn region_tops(plan: &PlanRef) -> Vec<&Arc<GpuNode>> {
    let top = as_gpu_node(plan.as_ref());
    let below = top.map_or_else(|| plan.children(), |top| top.region.host_inputs());
    top.into_iter().chain(below.into_iter().flat_map(region_tops)).collect()
}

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
        node(gpu, join, keeps_order, join::translate(join, keeps_order, may_reorder)).map(Self)
    }
}

impl GpuAggregateExec {
    /// The aggregate that `aggregate` describes, in any mode, over the same input. States are
    /// DataFusion's own, so a partial step here can feed a final one on the CPU, and the reverse.
    ///
    /// It groups over all partitions of its input, so `Single` mode needs no exchange below it,
    /// and it promises no order or partitioning. If the GPU cannot run it, the error says why.
    pub fn try_new(gpu: &Gpu, aggregate: &AggregateExec) -> Result<Self> {
        node(gpu, aggregate, false, aggregate::translate(aggregate, aggregate)).map(Self)
    }
}

fn node(
    gpu: &Gpu,
    original: &dyn ExecutionPlan,
    keeps_order: bool,
    translated: Supported<Translated>,
) -> Result<Arc<GpuNode>> {
    let checked = || {
        if original.fetch().is_some() {
            refuse!("it has a fetch. Put a limit above it instead");
        }
        check_bounded_inputs(original).and(translated)
    };
    let (operator, inputs) = checked().map_err(|reason| {
        plan_datafusion_err!("{} cannot run on the GPU: {reason}", original.name())
    })?;
    let inputs = inputs.iter().map(|columns| columns.add_to(Arc::clone(&columns.input)));
    let inputs = inputs.collect::<Result<_>>()?;
    let properties = gpu_properties(original, keeps_order);
    Ok(Arc::new(GpuNode::new(gpu, operator.into(), inputs, properties, as_gpu_node)))
}
