//! Gives a top-k back the keys that are constant only within each partition.
//!
//! DataFusion drops those from the sort below a merge. But a top-k's partitions share one
//! threshold, so the rows of one would shut out better rows of another.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::physical_expr::{AcrossPartitions, LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use super::adapters::Plan;

pub fn restore_top_k_keys(node: Plan, _: &ConfigOptions) -> Result<Transformed<Plan>> {
    match node.downcast_ref::<SortPreservingMergeExec>() {
        Some(merge) => Arc::clone(&node).map_children(|input| restore(input, merge.expr())),
        None => Ok(Transformed::no(node)),
    }
}

/// The partitions of `node` are merged by `keys`.
fn restore(node: Plan, keys: &[PhysicalSortExpr]) -> Result<Transformed<Plan>> {
    if node.is::<UnionExec>() {
        return node.map_children(|input| restore(input, keys));
    }
    if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        let below = |key: &PhysicalSortExpr| {
            let expr = projection.projection_expr().unproject_expr(&key.expr)?;
            Ok(PhysicalSortExpr::new(expr, key.options))
        };
        let keys = keys.iter().map(below).collect::<Result<Vec<_>>>()?;
        return node.map_children(|input| restore(input, &keys));
    }
    let Some(sort) = node.downcast_ref::<SortExec>().filter(|sort| lacks_a_key(sort, keys)) else {
        return Ok(Transformed::no(node));
    };
    let keys = LexOrdering::new(keys.iter().chain(sort.expr()).cloned()).expect("it has keys");
    let restored = SortExec::new(keys, Arc::clone(sort.input())).with_preserve_partitioning(true);
    Ok(Transformed::yes(Arc::new(restored.with_fetch(sort.fetch()))))
}

fn lacks_a_key(sort: &SortExec, keys: &[PhysicalSortExpr]) -> bool {
    let may_differ = |key: &PhysicalSortExpr| {
        let constant = sort.input().equivalence_properties().is_expr_constant(&key.expr);
        matches!(constant, Some(AcrossPartitions::Heterogeneous | AcrossPartitions::Uniform(None)))
    };
    sort.fetch().is_some()
        && sort.properties().partitioning.partition_count() > 1
        && keys.iter().any(|key| !sort.expr().contains(key) && may_differ(key))
}
