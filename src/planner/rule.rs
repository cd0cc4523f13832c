//! The physical optimizer rule. A plan goes once through the passes in [`GpuRule::run_passes`].

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};

use super::early_regions::reveal_regions;
use super::fallback::Fallbacks;
use super::host_copies::{on_host_if_tiny, on_host_if_unfused};
use super::nodes::region_tops;
use super::offload_cost::CostModel;
use super::physical::is_offloadable;
use super::required_properties::RequiredProperties;
use super::rewrite::{Replacements, Rewriter};
use crate::Gpu;
use crate::functions::{Refusal, Supported, refuse};
use crate::operators::{GpuConfig, GpuMode, GpuNode, PlanRef};

/// Moves joins, aggregates and windows to the GPU, with the filters, projections, unions and sorts beside them.
///
/// [`with_gpu`](crate::GpuExt::with_gpu) adds it. In a rule list of your own it must come last;
/// it reads [`GpuConfig`] from the session, if that is registered.
#[derive(Debug)]
pub struct GpuRule {
    gpu: Option<Gpu>,
}

impl GpuRule {
    pub(crate) const NAME: &str = "GpuRule";

    /// With `None`, the rule changes no plan.
    pub fn new(gpu: impl Into<Option<Gpu>>) -> Self {
        Self { gpu: gpu.into() }
    }

    /// Runs the passes, and reports what they leave on the CPU. The plan's reader must rely on no
    /// partitioning. The replacements mean nothing if the plan comes back as it was.
    pub(crate) fn rewrite(
        &self,
        plan: PlanRef,
        options: &ConfigOptions,
        needs_order: bool,
        counts_rows: bool,
    ) -> Result<(PlanRef, Replacements)> {
        let (config, mut fallbacks) = (GpuConfig::of(options), Fallbacks::default());
        let mut plan = reveal_regions(plan)?;
        if let (Some(gpu), GpuMode::Auto) = (&self.gpu, config.mode) {
            plan = on_host_if_tiny(gpu, plan)?;
        }
        let passed = self.run_passes(&plan, options, needs_order, counts_rows, &mut fallbacks);
        let result = passed.unwrap_or_else(|reason| {
            fallbacks.add_all(&plan, is_offloadable, &reason);
            (plan, Replacements::default())
        });
        fallbacks.report(&config)?;
        Ok(result)
    }

    /// A refusal from any pass leaves the whole plan on the CPU.
    fn run_passes(
        &self,
        plan: &PlanRef,
        options: &ConfigOptions,
        needs_order: bool,
        counts_rows: bool,
        fallbacks: &mut Fallbacks,
    ) -> Supported<(PlanRef, Replacements)> {
        let config = &GpuConfig::of(options);
        let gpu = self.usable_gpu(config)?;
        let (is_auto, mut costs) = (config.mode == GpuMode::Auto, CostModel::new(gpu));
        let cpu_time = if is_auto { costs.cpu_time(plan)? } else { None };

        // 1. Replace what the GPU can run.
        let mut rewriter = Rewriter::new(gpu, config, options, plan, fallbacks);
        let mut rewritten = rewriter.rewrite(plan, RequiredProperties::order_if(needs_order))?;
        if is_auto {
            rewritten = on_host_if_unfused(rewritten)?;
        }

        // 2. Prepare its regions. Each is planned once, by whatever first needs its plan.
        let tops = region_tops(&rewritten);
        GpuNode::compile_together(&tops);
        if Arc::ptr_eq(&rewritten, plan) {
            return Ok((rewritten, rewriter.replacements));
        }
        if counts_rows {
            tops.iter().for_each(|top| top.count_rows());
        }

        // 3. Check that it pays.
        if let Some(cpu_time) = cpu_time {
            costs.check(cpu_time, &rewritten, config.kernels)?;
        }

        // 4. Check its operators' requirements again, since DataFusion's own check came earlier.
        let rewritten = SanityCheckPlan::new()
            .optimize(rewritten, options)
            .map_err(|error| Refusal(format!("the plan needs what it promises ({error})")))?;
        Ok((rewritten, rewriter.replacements))
    }

    fn usable_gpu(&self, config: &GpuConfig) -> Supported<&Gpu> {
        if config.mode == GpuMode::Off {
            refuse!("gpu.mode is off");
        }
        let Some(gpu) = &self.gpu else { refuse!("the session has no GPU") };
        if let Some(cause) = gpu.sticky_error() {
            refuse!("the GPU is lost: {cause}");
        }
        Ok(gpu)
    }
}

impl PhysicalOptimizerRule for GpuRule {
    fn optimize(&self, plan: PlanRef, options: &ConfigOptions) -> Result<PlanRef> {
        let needs_order = RequiredProperties::of_root(&plan).order;
        Ok(self.rewrite(plan, options, needs_order, false)?.0)
    }

    fn name(&self) -> &str {
        Self::NAME
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Has GPU operators count their rows under `EXPLAIN ANALYZE`, which no optimizer rule can see. It
/// comes after the rule, so that `auto` mode decides as it would for the query itself.
///
/// It wraps the session's own planner, if it has one.
#[derive(Debug)]
pub struct CountingPlanner(pub Option<Arc<dyn QueryPlanner + Send + Sync>>);

#[async_trait]
impl QueryPlanner for CountingPlanner {
    async fn create_physical_plan(
        &self,
        logical: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<PlanRef> {
        let stock = DefaultPhysicalPlanner::default();
        let plan = match &self.0 {
            Some(own) => own.create_physical_plan(logical, session).await?,
            None => stock.create_physical_plan(logical, session).await?,
        };
        if let LogicalPlan::Analyze(_) = logical {
            region_tops(&plan).into_iter().for_each(|top| top.count_rows());
        }
        Ok(plan)
    }
}
