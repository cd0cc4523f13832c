//! Decides over how many workers a file scan is spread.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use datafusion_distributed::{
    DesiredTaskCountEvent, DesiredTaskCountEventResponse, get_distributed_worker_resolver,
};

use crate::planner::files;
use crate::{GpuConfig, GpuMode};

type Plan = Arc<dyn ExecutionPlan>;

/// Otherwise a query over small files stays on the coordinator, and so off every GPU.
fn wants_all_workers(options: &ConfigOptions) -> bool {
    let mode = options.extensions.get::<GpuConfig>().map(|config| config.mode);
    matches!(mode, Some(GpuMode::Always | GpuMode::Require))
}

/// Above one partition DataFusion puts operators that must see all rows, such as an aggregate in
/// one step. `datafusion-distributed` would run those once in each task.
pub fn task_count(event: DesiredTaskCountEvent) -> Option<Result<DesiredTaskCountEventResponse>> {
    files(event.plan.as_ref())?;
    if event.plan.output_partitioning().partition_count() < 2 {
        return Some(Ok(DesiredTaskCountEventResponse::maximum(1)));
    }
    wants_all_workers(event.session_config.options()).then(|| {
        let urls = get_distributed_worker_resolver(event.session_config)?.get_urls()?;
        Ok(DesiredTaskCountEventResponse::desired(urls.len()))
    })
}

/// Runs before DataFusion's own rules, so that they plan for several partitions.
#[derive(Debug)]
pub struct SplitSmallFiles;

impl PhysicalOptimizerRule for SplitSmallFiles {
    fn optimize(&self, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        if !wants_all_workers(options) || !options.optimizer.repartition_file_scans {
            return Ok(plan);
        }
        let mut any_size = options.clone();
        any_size.optimizer.repartition_file_min_size = 0;
        let split = |plan: Plan| {
            let is_whole = plan.output_partitioning().partition_count() == 1;
            let parts = match files(plan.as_ref()).filter(|_| is_whole) {
                Some(_) => plan.repartitioned(options.execution.target_partitions, &any_size)?,
                None => None,
            };
            Ok(parts.map_or(Transformed::no(plan), Transformed::yes))
        };
        plan.transform_up(split).data()
    }

    fn name(&self) -> &str {
        "SplitSmallFiles"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
