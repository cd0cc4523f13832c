//! Walks a plan, and replaces what the GPU can run.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, replace_children_if_necessary,
};

use super::host_columns::HostColumns;
use super::kernel_size::LeftOver;
use super::limits::StoppedEarly;
use super::may_fail::plan_may_fail;
use super::reasons::{decline, decline_untried};
use super::replacements::Replacements;
use super::required_properties::{
    RequiredProperties, gpu_properties, skip_exchanges, skip_round_robin,
};
use super::{
    GpuConfig, GpuMode, aggregate, join, offload_cost, row_operators, short_circuit, top_k,
};
use crate::Gpu;
use crate::functions::{Refusal, Supported, refuse};
use crate::operators::{GpuNode, Operator, PlanRegions};

pub(super) type Plan = Arc<dyn ExecutionPlan>;

/// Moves hash joins and aggregates to the GPU, with the filters and projections beside them.
///
/// [`with_gpu`](crate::GpuExt::with_gpu) adds it. In a rule list of your own it must come last;
/// it reads [`GpuConfig`] from the session, if that is registered.
#[derive(Debug)]
pub struct GpuRule {
    gpu: Option<Gpu>,
}

impl GpuRule {
    /// With `None`, the rule changes no plan.
    pub fn new(gpu: impl Into<Option<Gpu>>) -> Self {
        Self { gpu: gpu.into() }
    }

    /// For a plan whose reader relies on no partitioning. The replacements mean nothing if the plan
    /// comes back as it was.
    #[cfg(feature = "distributed")]
    pub(crate) fn rewrite(
        &self,
        plan: Plan,
        options: &ConfigOptions,
        needs_order: bool,
    ) -> Result<(Plan, Replacements)> {
        let replacements = Replacements::default();
        let plan =
            self.decide(plan, options, RequiredProperties::order_if(needs_order), &replacements)?;
        Ok((plan, replacements))
    }

    fn decide(
        &self,
        plan: Plan,
        options: &ConfigOptions,
        required: RequiredProperties,
        replacements: &Replacements,
    ) -> Result<Plan> {
        let config = options.extensions.get::<GpuConfig>().cloned().unwrap_or_default();
        decline_untried(&plan, &config)?;
        if config.mode == GpuMode::Off {
            return Ok(plan);
        }
        let Some(gpu) = &self.gpu else {
            return decline_all(plan, &config, &Refusal("the session has no GPU".into()));
        };
        if let Some(cause) = gpu.sticky_error() {
            return decline_all(plan, &config, &Refusal(format!("the GPU is lost: {cause}")));
        }
        let (stopped_early, left_over) = (StoppedEarly::find(&plan), LeftOver::find(&plan));
        let may_reorder = options.optimizer.join_reordering;
        let rewriter =
            Rewriter { gpu, config: &config, may_reorder, stopped_early, left_over, replacements };
        let rewritten = rewriter.rewrite(&plan, required)?;
        if Arc::ptr_eq(&rewritten, &plan) {
            return Ok(plan);
        }
        if config.mode == GpuMode::Auto
            && let Err(reason) = offload_cost::check(gpu, &plan, &rewritten)
        {
            return decline_all(plan, &config, &reason);
        }
        PlanRegions::link(&rewritten);
        // DataFusion's own check has already run by now.
        SanityCheckPlan::new().optimize(rewritten, options).or_else(|error| {
            decline_all(
                plan,
                &config,
                &Refusal(format!("the plan needs what it promises ({error})")),
            )
        })
    }
}

impl PhysicalOptimizerRule for GpuRule {
    fn optimize(&self, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        let required = RequiredProperties::of_root(&plan);
        self.decide(plan, options, required, &Replacements::default())
    }

    fn name(&self) -> &str {
        "GpuRule"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

pub(super) fn is_join_or_aggregate(plan: &Plan) -> bool {
    plan.is::<HashJoinExec>() || plan.is::<AggregateExec>()
}

fn decline_all(plan: Plan, config: &GpuConfig, reason: &Refusal) -> Result<Plan> {
    plan.apply(|node| {
        if is_join_or_aggregate(node) {
            decline(node, config, reason)?;
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(plan)
}

struct Rewriter<'a> {
    gpu: &'a Gpu,
    config: &'a GpuConfig,
    may_reorder: bool,
    stopped_early: StoppedEarly,
    left_over: LeftOver,
    replacements: &'a Replacements,
}

impl Rewriter<'_> {
    fn rewrite(&self, plan: &Plan, required: RequiredProperties) -> Result<Plan> {
        if is_join_or_aggregate(plan) {
            let keeps_order = required.keeps_order(plan);
            match self.translate(plan, required) {
                Ok((operator, inputs)) => {
                    let picks_rows = operator.operation.picks_rows();
                    let inputs = inputs.into_iter().map(|columns| {
                        let input = match columns.input {
                            input if picks_rows || columns.needs_order => {
                                let input = skip_round_robin(input);
                                self.rewrite(input, RequiredProperties::of_root(input))?
                            }
                            // The CPU has work to do there, and needs its partitions.
                            input if !columns.is_empty() => {
                                self.rewrite(input, RequiredProperties::order_if(keeps_order))?
                            }
                            input => self.rewrite_input(input, keeps_order)?,
                        };
                        columns.add_to(input)
                    });
                    let node =
                        self.replace(plan, operator, inputs.collect::<Result<_>>()?, keeps_order);
                    return required.restore(node, plan);
                }
                Err(reason) => decline(plan, self.config, &reason)?,
            }
        }
        let children = plan.children().into_iter();
        let children = children.map(|child| self.rewrite(child, required.on_children_of(plan)));
        let mut children: Vec<_> = children.collect::<Result<_>>()?;
        if let [child] = &mut children[..]
            && GpuNode::fusable(child.as_ref()).is_some_and(GpuNode::ends_on_device)
            && let Some(operator) = top_k::translate(plan)
        {
            *child = self.replace(
                child,
                operator,
                vec![Arc::clone(child)],
                child.output_ordering().is_some(),
            );
        }
        if let [child] = &children[..]
            && let child = skip_round_robin(child)
            && GpuNode::fusable(child.as_ref()).is_some()
            && let Some(operator) = row_operators::translate(plan, &self.left_over)
        {
            let keeps_order = child.output_ordering().is_some();
            return Ok(self.replace(plan, operator, vec![Arc::clone(child)], keeps_order));
        }
        let rewritten = replace_children_if_necessary(Arc::clone(plan), children)?;
        if Arc::ptr_eq(&rewritten, plan) {
            return Ok(rewritten);
        }
        match short_circuit::operator(rewritten) {
            Ok(operator) => Ok(self.replacements.add(plan, operator)),
            Err(reason) => decline_all(Arc::clone(plan), self.config, &reason),
        }
    }

    /// For a plan whose parent is on the GPU.
    fn rewrite_input(&self, plan: &Plan, keeps_order: bool) -> Result<Plan> {
        let keeps_order = keeps_order && !plan.is::<CoalescePartitionsExec>();
        let plan = if keeps_order { plan } else { skip_exchanges(plan) };
        if self.config.mode == GpuMode::Auto && offload_cost::is_better_on_cpu(plan) {
            return self.rewrite(plan, RequiredProperties::order_if(keeps_order));
        }
        match row_operators::translate(plan, &self.left_over) {
            Some(operator) => {
                let input = self.rewrite_input(plan.children()[0], keeps_order)?;
                Ok(self.replace(plan, operator, vec![input], keeps_order))
            }
            None => self.rewrite(plan, RequiredProperties::order_if(keeps_order)),
        }
    }

    fn translate<'p>(
        &self,
        plan: &'p Plan,
        required: RequiredProperties,
    ) -> Supported<(Operator, Vec<HostColumns<'p>>)> {
        if plan.children().iter().any(|child| child.boundedness().is_unbounded()) {
            refuse!("its input is unbounded");
        }
        self.left_over.check(plan)?;
        required.check_restorable(plan)?;
        match (plan.downcast_ref::<HashJoinExec>(), plan.downcast_ref::<AggregateExec>()) {
            (Some(join), _) if self.config.joins => {
                let (operator, inputs) =
                    join::translate(join, required.keeps_order(plan), self.may_reorder)?;
                Ok((operator, inputs.into()))
            }
            (_, Some(last)) if self.config.aggregates => {
                // The CPU gives such groups as it goes, in almost no memory.
                if required.needs_sort(plan) && self.config.mode != GpuMode::Require {
                    refuse!("its input is sorted, and its groups would have to be sorted again");
                }
                if self.stopped_early.contains(plan)
                    && (self.config.mode != GpuMode::Require || plan_may_fail(last))
                {
                    refuse!("its input is sorted, and a limit above it may leave the rest unread");
                }
                let (operator, input) = aggregate::translate(aggregate::first_step(last), last)?;
                Ok((operator, vec![input]))
            }
            (Some(_), _) => refuse!("gpu.joins is false"),
            _ => refuse!("gpu.aggregates is false"),
        }
    }

    fn replace(
        &self,
        original: &Plan,
        operator: Operator,
        inputs: Vec<Plan>,
        keeps_order: bool,
    ) -> Plan {
        let properties = gpu_properties(original.as_ref(), keeps_order);
        let node = GpuNode::new(self.gpu.clone(), operator.into(), inputs, properties);
        self.replacements.add(original, node.into_plan())
    }
}
