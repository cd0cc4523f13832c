//! The physical optimizer rule. A plan goes once through the passes in [`GpuRule::run_passes`].

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;

use super::config::{GpuConfig, GpuMode};
use super::early_exit::EarlyExits;
use super::fallback::Fallbacks;
use super::kernel_size::Oversized;
use super::nodes::region_tops;
use super::offload::{is_offloadable, is_other_join};
use super::offload_cost;
use super::physical::PlanRef;
use super::replacements::Replacements;
use super::required_properties::RequiredProperties;
use super::rewrite::Rewriter;
use crate::Gpu;
use crate::functions::{Refusal, Supported, refuse};
use crate::operators::GpuNode;

/// Moves hash joins and aggregates to the GPU, with the filters and projections beside them.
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

    /// For a plan whose reader relies on no partitioning. The replacements mean nothing if the plan
    /// comes back as it was.
    #[cfg(feature = "distributed")]
    pub(crate) fn rewrite(
        &self,
        plan: PlanRef,
        options: &ConfigOptions,
        needs_order: bool,
        counts_rows: bool,
    ) -> Result<(PlanRef, Replacements)> {
        self.apply(plan, options, RequiredProperties::order_if(needs_order), counts_rows)
    }

    /// Runs the passes, and reports what they leave on the CPU.
    fn apply(
        &self,
        plan: PlanRef,
        options: &ConfigOptions,
        required: RequiredProperties,
        counts_rows: bool,
    ) -> Result<(PlanRef, Replacements)> {
        let (config, mut fallbacks) = (GpuConfig::of(options), Fallbacks::default());
        fallbacks.add_all(&plan, is_other_join, &"only hash joins run on the GPU");
        let passed =
            self.run_passes(&plan, &config, options, required, counts_rows, &mut fallbacks);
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
        config: &GpuConfig,
        options: &ConfigOptions,
        required: RequiredProperties,
        counts_rows: bool,
        fallbacks: &mut Fallbacks,
    ) -> Supported<(PlanRef, Replacements)> {
        let gpu = self.usable_gpu(config)?;

        // 1. Find the operators that a limit may stop early, and those too large for a kernel.
        let (early_exits, oversized) = (EarlyExits::find(plan), Oversized::find(plan));

        // 2. Replace what the GPU can run.
        let mut replaced = Replacements::default();
        let replacements = &mut replaced;
        let rewritten =
            Rewriter { gpu, config, options, early_exits, oversized, fallbacks, replacements }
                .rewrite(plan, required)?;
        if Arc::ptr_eq(&rewritten, plan) {
            return Ok((rewritten, replaced));
        }

        // 3. Prepare its regions. Each is planned once, by whatever first needs its plan.
        let tops = region_tops(&rewritten);
        GpuNode::compile_together(&tops);
        if counts_rows {
            tops.iter().for_each(|top| top.count_rows());
        }

        // 4. Check that it pays.
        if config.mode == GpuMode::Auto {
            offload_cost::check(gpu, plan, &rewritten)?;
        }

        // 5. Check its operators' requirements again, since DataFusion's own check came earlier.
        let rewritten = SanityCheckPlan::new()
            .optimize(rewritten, options)
            .map_err(|error| Refusal(format!("the plan needs what it promises ({error})")))?;
        Ok((rewritten, replaced))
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
        let required = RequiredProperties::of_root(&plan);
        Ok(self.apply(plan, options, required, false)?.0)
    }

    fn name(&self) -> &str {
        Self::NAME
    }

    fn schema_check(&self) -> bool {
        true
    }
}
