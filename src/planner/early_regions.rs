//! Makes the region of a query over cached tables before most of DataFusion's rules have run, and hides
//! it from them. They would spend a quarter of the planning time on exchanges, orders and projections
//! inside it, none of which it keeps.
//!
//! Up to here sorts are still explicit, so nothing relies on an order or a partitioning. DataFusion has
//! chosen each join's sides, which decide what an expression that can fail is tried on.

use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_optimizer::output_requirements::OutputRequirementExec;
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
};

use super::cached_scan::GpuScanExec;
use super::fallback::Fallbacks;
use super::host_copies::reads_only_tiny_tables;
use super::nodes::{as_gpu_node, with_partitions};
use super::physical::{is_offloadable, is_union, partitions};
use super::policy::Reader;
use super::rewrite::Rewriter;
use super::window::WindowKeys;
use crate::operators::{GpuConfig, GpuMode, PlanRef};
use crate::{Gpu, strict};

type Rules = Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>>;

#[derive(Debug)]
pub struct EarlyRegions(Gpu);

impl EarlyRegions {
    pub const NAME: &str = "GpuEarlyRegions";

    /// It is left out if a later rule is a user's, which may have to see every operator.
    pub fn add_to(rules: &mut Rules, gpu: &Gpu) {
        let stock = PhysicalOptimizer::new().rules;
        let is_known =
            |name| name == strict::TOP_K_RULE || stock.iter().any(|it| it.name() == name);
        if let Some(at) = rules.iter().position(|rule| rule.name() == JoinSelection::new().name())
            && rules[at..].iter().all(|rule| is_known(rule.name()))
        {
            rules.insert(at + 1, Arc::new(Self(gpu.clone())));
        }
    }

    /// Descends only through operators that would end a region anyway.
    fn hide_regions(&self, plan: PlanRef, options: &ConfigOptions) -> Result<Transformed<PlanRef>> {
        let ends_regions = plan.is::<SortExec>()
            || is_limit(&plan)
            || plan.is::<ScalarSubqueryExec>()
            || plan.is::<OutputRequirementExec>()
            || plan.is::<AnalyzeExec>();
        if !ends_regions && !plan.is::<ProjectionExec>() {
            return Ok(Transformed::no(plan));
        }
        Arc::clone(&plan).map_children(|input| {
            match ends_regions.then(|| self.region(&plan, &input, options)).transpose()?.flatten() {
                Some(region) => Ok(Transformed::yes(Arc::new(Hidden(region)))),
                None => self.hide_regions(input, options),
            }
        })
    }

    /// `None` unless all of `plan` makes one region.
    fn region(
        &self,
        parent: &PlanRef,
        plan: &PlanRef,
        options: &ConfigOptions,
    ) -> Result<Option<PlanRef>> {
        if !is_worth_trying(plan)? {
            return Ok(None);
        }
        // `GpuRule` reports what stays on the CPU.
        let (config, mut fallbacks) = (GpuConfig::of(options), Fallbacks::default());
        let mut rewriter = Rewriter::new(&self.0, &config, options, plan, &mut fallbacks);
        let rewritten = rewriter.fuse_below(Reader::Cpu, plan, false)?;
        let rewritten = rewriter.add_top_k(parent, &rewritten);
        let top = as_gpu_node(rewritten.as_ref()).filter(|top| top.region.host_inputs().is_empty());
        Ok(top.and_then(|top| {
            // A sort of one partition needs no tasks and no merge.
            let is_small = top.max_rows() <= options.execution.batch_size.get() as f64;
            let partitions = if is_small { 1 } else { options.execution.target_partitions };
            // A later rule may push a limit down, and spare most of the work.
            (is_small || !is_limit(parent)).then(|| with_partitions(top, partitions))
        }))
    }
}

fn is_limit(plan: &PlanRef) -> bool {
    plan.is::<GlobalLimitExec>() || plan.is::<LocalLimitExec>()
}

/// Tables of one partition each are left alone, since DataFusion would keep their order. So is a
/// window of one partition, whose rows it would give sorted.
fn is_worth_trying(plan: &PlanRef) -> Result<bool> {
    let may_fuse = |node: &PlanRef| {
        is_offloadable(node) && WindowKeys::of(node).is_none_or(|keys| keys.of_partitions > 0)
            || node.is::<FilterExec>()
            || node.is::<ProjectionExec>()
            || node.is::<GpuScanExec>()
            || is_union(node)
    };
    Ok(!plan.exists(|node| Ok(!may_fuse(node)))?
        && plan.exists(|node| Ok(is_offloadable(node)))?
        && plan.exists(|node| Ok(node.is::<GpuScanExec>() && partitions(node) > 1))?)
}

impl PhysicalOptimizerRule for EarlyRegions {
    fn optimize(&self, plan: PlanRef, options: &ConfigOptions) -> Result<PlanRef> {
        let is_certain = match GpuConfig::of(options).mode {
            GpuMode::Off => false,
            GpuMode::Auto => !reads_only_tiny_tables(&plan),
            GpuMode::Always | GpuMode::Require => true,
        };
        if !is_certain || self.0.sticky_error().is_some() {
            return Ok(plan);
        }
        self.hide_regions(plan, options).data()
    }

    fn name(&self) -> &str {
        Self::NAME
    }

    fn schema_check(&self) -> bool {
        true
    }
}

pub fn reveal_regions(plan: PlanRef) -> Result<PlanRef> {
    let reveal = |node: PlanRef| {
        Ok(match node.downcast_ref::<Hidden>() {
            Some(Hidden(top)) => Transformed::new(Arc::clone(top), true, TreeNodeRecursion::Jump),
            None => Transformed::no(node),
        })
    };
    plan.transform_down(reveal).data()
}

/// A region, as a leaf.
#[derive(Debug)]
struct Hidden(PlanRef);

impl DisplayAs for Hidden {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt_as(format, f)
    }
}

impl ExecutionPlan for Hidden {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&PlanRef> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<PlanRef>) -> Result<PlanRef> {
        Ok(self)
    }

    fn execute(
        &self,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.0.execute(partition, task)
    }
}
