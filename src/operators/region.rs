//! A region: a tree of GPU operators that pass their rows to each other on the device.

use std::sync::Arc;

use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion::{Continue, Stop};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};

use super::operator::Operator;
use super::parquet_scan::GpuParquetScanExec;
use crate::Gpu;
use crate::ir::Node;
use crate::runtime::InputPlan;

pub type PlanRef = Arc<dyn ExecutionPlan>;

/// An operator, with those that are fused below it.
pub struct Region {
    pub gpu: Gpu,
    pub operator: Arc<Operator>,
    pub(super) inputs: Vec<Input>,
    pub(super) metrics: ExecutionPlanMetricsSet,
}

pub(super) enum Input {
    Fused(Arc<Region>),
    /// A plan whose batches or pages are uploaded. It may be the top of another region.
    Host(PlanRef),
}

impl Region {
    /// Whether an operator above it can join it. If not, the CPU finishes its rows.
    pub fn is_fusable(&self) -> bool {
        self.operator.host_filter.is_none()
    }

    pub fn is_rescannable(&self) -> bool {
        let starts_pipeline = |node: &Node| match node {
            Node::Scan(_) | Node::Aggregate(_) | Node::Sort(_) | Node::Window(_) => true,
            Node::Join(join) => !join.kind.layout().has_probe,
            _ => false,
        };
        self.operator.nodes.iter().any(starts_pipeline)
            || matches!(self.inputs.last(), Some(Input::Fused(input)) if input.is_rescannable())
    }

    /// Whether all the operators in its last pipelines [may](Operator::may_stop_early).
    pub fn may_stop_early(&self) -> bool {
        let input_may = |input: &Input| !matches!(input, Input::Fused(it) if !it.may_stop_early());
        match self.operator.main_node() {
            Node::Aggregate(_) | Node::Sort(_) => true,
            Node::Window(_) => self.operator.may_stop_early(),
            _ => self.operator.may_stop_early() && self.inputs.iter().all(input_may),
        }
    }

    /// The plans whose batches it uploads, from left to right.
    pub fn host_inputs(&self) -> Vec<&PlanRef> {
        let inputs = self.inputs.iter().flat_map(|input| match input {
            Input::Fused(below) => below.host_inputs(),
            Input::Host(plan) => vec![plan],
        });
        inputs.collect()
    }

    /// How a run reads each of [`Self::host_inputs`].
    pub(super) fn input_plans(&self) -> Vec<InputPlan> {
        let plans = self.inputs.iter().flat_map(|input| match input {
            Input::Fused(below) => below.input_plans(),
            Input::Host(plan) => vec![match plan.downcast_ref::<GpuParquetScanExec>() {
                Some(exec) => InputPlan::Parquet(Arc::clone(&exec.scan)),
                None => {
                    let terms = Some(&self.operator.host_terms).filter(|terms| {
                        !terms.is_empty() && has_prefilter(table_rows(plan.as_ref()), &self.gpu)
                    });
                    let terms = terms.cloned().unwrap_or_default();
                    InputPlan::Batches { plan: Arc::clone(plan), terms }
                }
            }],
        });
        plans.collect()
    }

    pub(super) fn post_order(&self) -> Vec<&Self> {
        let below = self.inputs.iter().flat_map(|input| match input {
            Input::Fused(below) => below.post_order(),
            Input::Host(_) => Vec::new(),
        });
        below.chain([self]).collect()
    }

    pub(super) fn has_join(&self) -> bool {
        let mut nodes = self.post_order().into_iter().flat_map(|member| &member.operator.nodes);
        nodes.any(|node| matches!(node, Node::Join(_)))
    }

    /// Whether a plan for one is a plan for the other. Their host inputs must have the same types.
    pub(super) fn plans_like(&self, other: &Self) -> bool {
        let are_alike = |inputs: (&Input, &Input)| match inputs {
            (Input::Fused(a), Input::Fused(b)) => Arc::ptr_eq(a, b) || a.plans_like(b),
            (Input::Host(a), Input::Host(b)) => {
                Arc::ptr_eq(a, b) || table_rows(a.as_ref()) == table_rows(b.as_ref())
            }
            _ => false,
        };
        Arc::ptr_eq(&self.operator, &other.operator)
            && self.inputs.iter().zip(&other.inputs).all(are_alike)
    }
}

/// All that a plan relies on of a host input, apart from its schema. `None` unless it is a plain scan
/// of a table that knows its size: anything else may be endless, or fail on rows that DataFusion
/// would not read.
pub(super) fn table_rows(plan: &dyn ExecutionPlan) -> Option<usize> {
    if let Some(parquet) = plan.downcast_ref::<GpuParquetScanExec>() {
        return parquet.table_rows();
    } else if !plan.children().is_empty() {
        return None;
    }
    let is_plain =
        plan.apply_expressions(&mut |expr| Ok(if expr.is::<Column>() { Continue } else { Stop }));
    let statistics = StatisticsContext::new().compute(plan, &StatisticsArgs::new());
    match (is_plain.ok()?, statistics.ok()?.num_rows) {
        (Continue, Precision::Exact(rows)) => Some(rows),
        _ => None,
    }
}

/// Of a host input with these [`table_rows`]. Any other is short, or spends its time making its rows.
pub(super) fn has_prefilter(rows: Option<usize>, gpu: &Gpu) -> bool {
    rows.is_some_and(|rows| rows > gpu.properties().chunk_rows)
}
