//! The operators that are worth moving to the GPU by themselves. A new one implements [`Offload`],
//! and is listed in [`as_offloadable`].

use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PiecewiseMergeJoinExec, SortMergeJoinExec,
    SymmetricHashJoinExec,
};

use super::config::{GpuConfig, GpuMode};
use super::host_columns::HostColumns;
use super::may_fail::plan_may_fail;
use super::physical::PlanRef;
use super::{aggregate, join};
use crate::functions::{Supported, refuse};
use crate::operators::Operator;

/// What the session and the rest of the plan ask of one operator.
pub struct Context<'a> {
    pub config: &'a GpuConfig,
    /// Whether `datafusion.optimizer.join_reordering` is on.
    pub may_reorder: bool,
    /// Whether it must make its rows in DataFusion's order.
    pub keeps_order: bool,
    /// Whether a sort would have to restore an order that the CPU gives for free.
    pub needs_sort: bool,
    /// Whether a limit above it may stop it before its input ends.
    pub may_exit_early: bool,
}

pub trait Offload {
    /// The GPU operator that does its work, and that operator's inputs.
    fn translate(&self, context: &Context) -> Supported<(Operator, Vec<HostColumns<'_>>)>;
}

pub fn as_offloadable(plan: &PlanRef) -> Option<&dyn Offload> {
    let kinds: [Option<&dyn Offload>; _] = [
        plan.downcast_ref::<HashJoinExec>().map(|exec| exec as _),
        plan.downcast_ref::<AggregateExec>().map(|exec| exec as _),
    ];
    kinds.into_iter().flatten().next()
}

pub fn is_offloadable(plan: &PlanRef) -> bool {
    as_offloadable(plan).is_some()
}

/// The joins that the GPU has no operator for.
pub fn is_other_join(plan: &PlanRef) -> bool {
    plan.is::<NestedLoopJoinExec>()
        || plan.is::<CrossJoinExec>()
        || plan.is::<SortMergeJoinExec>()
        || plan.is::<PiecewiseMergeJoinExec>()
        || plan.is::<SymmetricHashJoinExec>()
}

#[cfg(feature = "distributed")]
pub fn is_any_join_or_aggregate(plan: &PlanRef) -> bool {
    is_offloadable(plan) || is_other_join(plan)
}

impl Offload for HashJoinExec {
    fn translate(&self, context: &Context) -> Supported<(Operator, Vec<HostColumns<'_>>)> {
        if !context.config.joins {
            refuse!("gpu.joins is false");
        }
        let (operator, inputs) = join::translate(self, context.keeps_order, context.may_reorder)?;
        Ok((operator, inputs.into()))
    }
}

impl Offload for AggregateExec {
    fn translate(&self, context: &Context) -> Supported<(Operator, Vec<HostColumns<'_>>)> {
        if !context.config.aggregates {
            refuse!("gpu.aggregates is false");
        }
        // The CPU streams the groups of a sorted input, in almost no memory.
        let is_optional = context.config.mode != GpuMode::Require;
        if context.needs_sort && is_optional {
            refuse!("its input is sorted, and its groups would have to be sorted again");
        }
        if context.may_exit_early && (is_optional || plan_may_fail(self)) {
            refuse!("its input is sorted, and a limit above it may leave the rest unread");
        }
        let (operator, input) = aggregate::translate(aggregate::first_step(self), self)?;
        Ok((operator, vec![input]))
    }
}
