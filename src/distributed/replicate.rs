//! Fragment-and-replicate joins: each worker scans all of the build side's files itself, and neither side
//! crosses the network. A GPU scans a row about ten times as fast as the CPU shuffles one.
//!
//! [`ReplicateJoins`] makes such a join a broadcast one, and [`scan_in_place`] takes out its broadcast.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, Partitioning};
use datafusion_distributed::{
    DistributedConfig, DistributedLeafExec, NetworkBoundaryExt, NetworkBroadcastExec,
};

use super::scans::{file_bytes, is_spread};
use crate::operators::PlanRef;
use crate::planner::{gpu_parquet_scan, known_rows, plan_may_fail, row_bytes};
use crate::{GpuConfig, GpuMode};

/// A replicated scan may have this many times the bytes of a broadcast.
const BROADCASTS_PER_SCAN: f64 = 64.0;
/// The replicated table may have this many times the rows of the one that is spread.
const MAX_ROWS_FACTOR: f64 = 16.0;

/// It follows DataFusion's own choice of sides.
#[derive(Debug)]
pub struct ReplicateJoins;

impl PhysicalOptimizerRule for ReplicateJoins {
    fn optimize(&self, plan: PlanRef, options: &ConfigOptions) -> Result<PlanRef> {
        if !DistributedConfig::from_config_options(options)?.broadcast_joins {
            return Ok(plan);
        }
        choose_sides(plan, options, false).data()
    }

    fn name(&self) -> &str {
        "replicate_joins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// If a join above shuffles the plan's rows, the larger side of one here is not replicated: that shuffle
/// would move as many rows, and wider ones.
fn choose_sides(
    plan: PlanRef,
    options: &ConfigOptions,
    is_shuffled: bool,
) -> Result<Transformed<PlanRef>> {
    let max_factor = if is_shuffled { 1.0 } else { MAX_ROWS_FACTOR };
    let join = plan.downcast_ref::<HashJoinExec>().filter(|_| shuffles(&plan));
    let replicated = join.map(|join| replicate(join, options, max_factor)).transpose()?.flatten();
    replicated.map_or(Transformed::no(plan), Transformed::yes).transform_data(|plan| {
        let is_shuffled = shuffles(&plan) || (is_shuffled && !plan.is::<AggregateExec>());
        plan.map_children(|input| choose_sides(input, options, is_shuffled))
    })
}

fn shuffles(plan: &PlanRef) -> bool {
    plan.downcast_ref::<HashJoinExec>().is_some_and(|join| {
        *join.partition_mode() == PartitionMode::Partitioned || !may_broadcast(*join.join_type())
    })
}

/// A join that gives build rows by themselves would give them once in each task.
fn may_broadcast(join_type: JoinType) -> bool {
    use JoinType::*;
    matches!(join_type, Inner | Right | RightSemi | RightAnti | RightMark)
}

fn replicate(
    join: &HashJoinExec,
    options: &ConfigOptions,
    max_factor: f64,
) -> Result<Option<PlanRef>> {
    // The rows to replicate, if the join may have these sides.
    let rows = |join_type, build, probe| {
        let rows = replicated_rows(build, options).filter(|_| may_broadcast(join_type))?;
        (rows <= max_factor * spread_rows(probe, options)?).then_some(rows)
    };
    if join.null_aware || join.fetch().is_some() {
        return Ok(None);
    }
    let (join_type, left, right) = (*join.join_type(), join.left(), join.right());
    let may_swap = options.optimizer.join_reordering && join_type.supports_swap();
    let swapped = may_swap.then(|| rows(join_type.swap(), right, left)).flatten();
    match (rows(join_type, left, right), swapped) {
        (Some(rows), _) if swapped.is_none_or(|swapped| rows <= swapped) => {
            join.builder().with_partition_mode(PartitionMode::CollectLeft).build_exec().map(Some)
        }
        (_, Some(_)) => join.swap_inputs(PartitionMode::CollectLeft).map(Some),
        _ => Ok(None),
    }
}

/// The rows of its files, if every worker would find the same rows in them, and quickly.
fn replicated_rows(plan: &PlanRef, options: &ConfigOptions) -> Option<f64> {
    let (config, scan) = (GpuConfig::of(options), below_row_operators(plan));
    let source = gpu_parquet_scan(scan, &config)?.source;
    // With this option, a filter that comes down later takes the scan off the GPU.
    let stays_on_gpu = !source.table_parquet_options().global.pushdown_filters;
    let is_on_gpu = config.mode != GpuMode::Off && config.joins && stays_on_gpu;
    // A volatile function counts as one that may fail.
    let rows = known_rows(scan).filter(|_| is_on_gpu && !plan_may_fail(plan.as_ref()))?;
    let is_fixed = scan.schema().fields().iter().all(|it| it.data_type().is_primitive());
    let bytes = (rows * row_bytes(scan)).max(if is_fixed { 0.0 } else { file_bytes(scan) as f64 });
    let broadcast = options.optimizer.hash_join_single_partition_threshold as f64;
    (bytes < BROADCASTS_PER_SCAN * broadcast).then_some(rows)
}

/// The rows of the files that the plan's workers share, if they do.
fn spread_rows(plan: &PlanRef, options: &ConfigOptions) -> Option<f64> {
    let plan = below_row_operators(plan);
    match plan.downcast_ref::<HashJoinExec>() {
        // It runs in one task.
        Some(join) if join.null_aware => None,
        Some(join) => spread_rows(join.right(), options),
        None => is_spread(plan, options).then(|| known_rows(plan))?,
    }
}

fn below_row_operators(mut plan: &PlanRef) -> &PlanRef {
    let deals_batches = |plan: &PlanRef| {
        let exchange = plan.downcast_ref::<RepartitionExec>();
        exchange.is_some_and(|it| matches!(it.partitioning(), Partitioning::RoundRobinBatch(_)))
    };
    while (plan.is::<FilterExec>() || plan.is::<ProjectionExec>() || deals_batches(plan))
        && plan.fetch().is_none()
    {
        plan = plan.children()[0];
    }
    plan
}

/// Has each of the workers' tasks make the rows that a scan would have broadcast to it.
pub fn scan_in_place(staged: PlanRef, options: &ConfigOptions) -> Result<PlanRef> {
    let whole = |node: PlanRef| {
        let original = node.downcast_ref::<DistributedLeafExec>().map(|it| it.original().clone());
        Ok(original.map_or(Transformed::no(node), Transformed::yes))
    };
    let in_worker = |node: PlanRef| {
        if node.is::<NetworkBroadcastExec>()
            && let sent = node.children()[0].children()[0]
            && below_row_operators(sent).children().is_empty()
            && let own = Arc::clone(sent).transform_up(whole)?.data
            && replicated_rows(&own, options).is_some()
        {
            return Ok(Transformed::yes(own));
        }
        Ok(Transformed::no(node))
    };
    let on_coordinator = |node: PlanRef| match node.is_network_boundary() {
        true => node.map_children(|stage| stage.transform_down(in_worker)).map(skip_children),
        false => Ok(Transformed::no(node)),
    };
    staged.transform_down(on_coordinator).data()
}

fn skip_children(plan: Transformed<PlanRef>) -> Transformed<PlanRef> {
    Transformed { tnr: TreeNodeRecursion::Jump, ..plan }
}
