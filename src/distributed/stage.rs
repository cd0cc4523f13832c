//! Rewrites a stage for the GPU, behind a tree that has the stage's own shape.
//!
//! The coordinator matches a worker's metrics to its own operators by their places in the tree, and
//! the rule drops exchanges, joins an aggregate's steps and adds operators.

use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
    replace_children_if_necessary,
};
use datafusion_distributed::{
    BroadcastExec, DistributedConfig, WorkerPlanRewriteEvent, WorkerPlanRewriteEventResponse,
    WorkerPlanRewriteHandler,
};

use crate::GpuRule;
use crate::operators::PlanRef;
use crate::planner::{Replacements, as_gpu_node};

pub fn rewriter(rule: Arc<GpuRule>) -> impl WorkerPlanRewriteHandler {
    move |event: WorkerPlanRewriteEvent| {
        let plan = rewrite_below_head(&rule, event.plan, event.session_config.options(), true)?;
        Ok(WorkerPlanRewriteEventResponse::new(plan))
    }
}

/// The worker replaces or starts the operators at a stage's head, so they must stay as they are.
fn rewrite_below_head(
    rule: &GpuRule,
    plan: PlanRef,
    options: &ConfigOptions,
    needs_order: bool,
) -> Result<PlanRef> {
    let is_exchange = plan.is::<RepartitionExec>();
    if is_exchange || plan.is::<BroadcastExec>() || plan.name() == "SamplerExec" {
        let needs_order = needs_order && (!is_exchange || plan.maintains_input_order()[0]);
        let input = rewrite_below_head(rule, Arc::clone(plan.children()[0]), options, needs_order)?;
        return replace_children_if_necessary(plan, vec![input]);
    }
    let needs_order = needs_order && !gives_one_row_each(&plan);
    let counts_rows = DistributedConfig::from_config_options(options)?.collect_metrics;
    let (rewritten, replacements) =
        rule.rewrite(Arc::clone(&plan), options, needs_order, counts_rows)?;
    if Arc::ptr_eq(&rewritten, &plan) {
        return Ok(plan);
    }
    Ok(Arc::new(Facade { executed: rewritten, ..Facade::new(&plan, &replacements)? }))
}

/// Its columns are constant in each partition, whoever makes them.
fn gives_one_row_each(plan: &PlanRef) -> bool {
    plan.downcast_ref::<AggregateExec>().is_some_and(|it| it.group_expr().is_true_no_grouping())
}

/// Looks like one of the coordinator's operators, and has the metrics of the one that does its work.
#[derive(Debug)]
struct Facade {
    /// That operator, over the facades of its inputs.
    shape: PlanRef,
    measured: PlanRef,
    /// Only the top facade is ever executed.
    executed: PlanRef,
}

impl Facade {
    fn new(original: &PlanRef, replacements: &Replacements) -> Result<Self> {
        let facade = |child| Ok(Arc::new(Self::new(child, replacements)?) as PlanRef);
        let children = original.children().into_iter().map(facade).collect::<Result<_>>()?;
        let shape = replace_children_if_necessary(Arc::clone(original), children)?;
        let measured = replacements.of(original);
        Ok(Self { shape, executed: Arc::clone(&measured), measured })
    }
}

impl DisplayAs for Facade {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.shape.fmt_as(format, f)
    }
}

impl ExecutionPlan for Facade {
    fn name(&self) -> &str {
        self.shape.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(self.shape.as_ref())
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.shape.properties()
    }

    fn children(&self) -> Vec<&PlanRef> {
        self.shape.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.shape.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<PlanRef>) -> Result<PlanRef> {
        internal_err!("a stage cannot be rewritten once it is on the GPU")
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.executed.execute(partition, context)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let all = ExecutionPlanMetricsSet::from(self.measured.metrics()?);
        if as_gpu_node(self.measured.as_ref()).is_some() {
            MetricBuilder::new(&all).global_counter("gpu_tasks").add(1);
        }
        Some(all.clone_inner())
    }
}
