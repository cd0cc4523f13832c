//! What every GPU operator is made of.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr, PlanProperties};
use parking_lot::Mutex;

use super::region::Region;
use super::{Detail, PlanRegions};
use crate::Gpu;
use crate::ir::{Node, PrimitiveAggregate};
use crate::runtime::{DynamicFilter, HostFilter};

/// An operator, apart from its inputs.
#[derive(Debug, Default)]
pub struct Operator {
    /// A chain, never empty: the first node reads the operator's inputs, and each other the one before.
    pub nodes: Vec<Node>,
    /// For a join that only lists candidates, what makes its rows of those.
    pub host_filter: Option<Arc<HostFilter>>,
    /// What a join tells the bounds of its build keys.
    pub dynamic_filter: Option<Arc<DynamicFilter>>,
    /// The names and values that `EXPLAIN` shows.
    pub details: Vec<(&'static str, Detail)>,
    /// DataFusion's own form of the expressions, for rules that visit them.
    pub expressions: Vec<Arc<dyn PhysicalExpr>>,
}

impl Operator {
    /// Whether it keeps a group's first or last row, and so sees the order of its input.
    pub fn picks_rows(&self) -> bool {
        let picks = |aggregate: &PrimitiveAggregate| {
            matches!(aggregate, PrimitiveAggregate::FirstOrLast { .. })
        };
        let mut nodes = self.nodes.iter();
        nodes.any(
            |node| matches!(node, Node::Aggregate(group) if group.aggregates.iter().any(picks)),
        )
    }

    /// Whether it tells its input rows apart by their numbers, which only the host's rows have.
    fn numbers_rows(&self) -> bool {
        self.picks_rows() || self.host_filter.is_some()
    }
}

/// Reads all partitions of its inputs, and spreads its rows over its own partitions at will.
pub struct GpuNode {
    pub(super) gpu: Gpu,
    pub(super) operator: Arc<Operator>,
    pub(super) inputs: Vec<Arc<dyn ExecutionPlan>>,
    pub(super) properties: Arc<PlanProperties>,
    pub(super) metrics: ExecutionPlanMetricsSet,
    /// Whether the kernels that it is fused into count its rows.
    pub(super) counts_rows: AtomicBool,
    /// Set on a region's top operator, if the plan has other regions.
    pub(super) plan_regions: OnceLock<Arc<PlanRegions>>,
    /// The partitions of the current run that no one has asked for yet.
    unclaimed: Mutex<Vec<Option<SendableRecordBatchStream>>>,
}

impl GpuNode {
    pub fn new(
        gpu: Gpu,
        operator: Arc<Operator>,
        inputs: Vec<Arc<dyn ExecutionPlan>>,
        properties: Arc<PlanProperties>,
    ) -> Self {
        let (metrics, counts_rows, plan_regions, unclaimed) = Default::default();
        Self { gpu, operator, inputs, properties, metrics, counts_rows, plan_regions, unclaimed }
    }

    /// Has all the GPU operators in `plan` count their rows, which takes other kernels.
    pub fn count_rows_in(plan: &dyn ExecutionPlan) {
        if let Some(node) = Self::of(plan) {
            node.counts_rows.store(true, Relaxed);
        }
        plan.children().into_iter().for_each(|child| Self::count_rows_in(child.as_ref()));
    }

    /// `None` for an operator whose rows are finished on the CPU.
    pub fn fusable(plan: &dyn ExecutionPlan) -> Option<&Self> {
        Self::of(plan).filter(|node| node.operator.host_filter.is_none())
    }

    /// One of its inputs, if that runs in the same region.
    pub(super) fn fused<'a>(&self, input: &'a dyn ExecutionPlan) -> Option<&'a Self> {
        Self::fusable(input).filter(|_| !self.operator.numbers_rows())
    }

    /// The plans whose rows its region uploads.
    pub fn region_inputs(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        let inputs = self.inputs.iter();
        inputs
            .flat_map(|input| self.fused(input.as_ref()).map_or(vec![input], Self::region_inputs))
            .collect()
    }

    /// Whether its last pipelines read nothing from the host, and so can run twice.
    pub fn ends_on_device(&self) -> bool {
        let starts_pipeline = |node: &Node| match node {
            Node::Scan(_) | Node::Aggregate(_) => true,
            Node::Join(join) => !join.kind.layout().has_probe,
            _ => false,
        };
        let input = self.inputs.last().and_then(|input| Self::fusable(input.as_ref()));
        self.operator.nodes.iter().any(starts_pipeline) || input.is_some_and(Self::ends_on_device)
    }

    /// The first partition asked for starts the run for all. Another run starts only once all have
    /// been asked for: any row may go to any partition, so two runs' partitions must never mix.
    pub(super) fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let mut unclaimed = self.unclaimed.lock();
        if unclaimed.iter().all(Option::is_none) {
            *unclaimed = Region::lower(self)?.start(self, context)?.into_iter().map(Some).collect();
        }
        unclaimed.get_mut(partition).and_then(Option::take).ok_or_else(|| {
            exec_datafusion_err!(
                "partition {partition} of a GPU operator is taken or does not exist"
            )
        })
    }
}

impl fmt::Debug for GpuNode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map()
            .entries(self.operator.details.iter().map(|(name, value)| (name, value)))
            .entry(&"inputs", &self.inputs)
            .finish()
    }
}
