//! The plan properties that a CPU operator may rely on in its input: ordering, partitioning, and
//! columns that are constant within each partition. GPU operators need none of these and mostly give
//! none, so those that a CPU parent requires are kept or restored. Where they cannot be, the operator
//! stays on the CPU.
//!
//! Equalities, constraints and constants that all partitions share are facts about the rows, so they
//! hold whichever operator makes those rows.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::UnKnownColumn;
use datafusion::physical_expr::{AcrossPartitions, PhysicalExprRef};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};

use super::physical::{eager_properties, is_exchange, is_join, partitions};
use super::window::WindowKeys;
use crate::functions::{Supported, refuse};
use crate::operators::PlanRef;

/// Which of a plan's properties the operators above it may rely on.
#[derive(Clone, Copy)]
pub struct RequiredProperties {
    pub order: bool,
    /// A column that is constant in each partition is sorted there, in either direction.
    constants: bool,
    partitioning: bool,
}

impl RequiredProperties {
    pub fn order_if(order: bool) -> Self {
        Self { order, constants: order, partitioning: false }
    }

    pub fn is_none(self) -> bool {
        !(self.order || self.constants || self.partitioning)
    }

    /// If the plan has one partition, an `ORDER BY` may rely on its order with no sort to show it.
    pub fn of_root(plan: &PlanRef) -> Self {
        Self::order_if(partitions(plan) == 1)
    }

    /// Operators do not declare all that they rely on, so one not named here requires everything.
    pub fn on_children_of(self, plan: &PlanRef) -> Self {
        if plan.is::<ProjectionExec>() || plan.is::<FilterExec>() || plan.is::<ScalarSubqueryExec>()
        {
            Self { order: self.order || plan.fetch().is_some(), ..self }
        } else if plan.is::<SortExec>() {
            Self { order: false, ..self }
        } else if plan.is::<AnalyzeExec>() {
            Self::of_root(plan.children()[0])
        } else if is_exchange(plan) {
            let merges = partitions(plan.children()[0]) > 1;
            let is_used = self.order || merges || plan.fetch().is_some();
            let order = is_used && plan.maintains_input_order()[0];
            Self { order, constants: order && !merges_whole_sort(plan), partitioning: false }
        } else {
            let constants = self.constants || !only_forwards_constants(plan);
            Self { order: true, constants, partitioning: true }
        }
    }

    /// Whether `plan` itself makes its rows in DataFusion's order.
    ///
    /// A join must, since a sort above it cannot restore that order: when DataFusion drops a needless
    /// sort, it may drop the sort's columns too. With several partitions the columns survive, because
    /// the merge needs them. A window sorts its rows anyway, and each partition gets some in that order.
    pub fn keeps_order(self, plan: &PlanRef) -> bool {
        if let Some(keys) = WindowKeys::of(plan) {
            let is_spread_at_will =
                partitions(plan) == 1 || !self.partitioning && !keys.all.is_empty();
            return self.order && keys.give_input_order && is_spread_at_will;
        }
        plan.is::<HashJoinExec>()
            && plan.maintains_input_order()[1]
            && partitions(plan) == 1
            && (self.order || plan.fetch().is_some())
    }

    pub fn needs_sort(self, original: &PlanRef) -> bool {
        self.order && original.output_ordering().is_some() && !self.keeps_order(original)
    }

    pub fn check_restorable(self, original: &PlanRef) -> Supported<()> {
        if partitions(original) == 1 {
            return Ok(());
        }
        if self.partitioning && !can_repartition(original) {
            refuse!("its parent relies on how its source is partitioned");
        }
        let properties = original.equivalence_properties();
        let mut constants = properties.constants().into_iter().filter(|_| self.constants);
        if let Some(constant) =
            constants.find(|constant| constant.across_partitions == AcrossPartitions::Heterogeneous)
        {
            refuse!("its parent may rely on {} being constant in each partition", constant.expr);
        }
        // Two orders that agree within each partition need not agree across them.
        let orders = properties.oeq_class().len();
        if self.needs_sort(original) && orders > 1 {
            refuse!("its parent may rely on any of {orders} orders");
        }
        Ok(())
    }

    pub fn restore(self, mut plan: PlanRef, original: &PlanRef) -> Result<PlanRef> {
        if let partitioning @ Partitioning::Hash(keys, 2..) = original.output_partitioning()
            && self.partitioning
            && !keys.iter().any(is_projected_away)
        {
            plan = Arc::new(RepartitionExec::try_new(plan, partitioning.clone())?);
        }
        if let Some(ordering) = original.output_ordering()
            && self.needs_sort(original)
        {
            let sort = SortExec::new(ordering.clone(), plan).with_preserve_partitioning(true);
            return Ok(Arc::new(sort.with_fetch(original.fetch())));
        }
        Ok(match original.fetch() {
            Some(fetch) => Arc::new(LocalLimitExec::new(plan, fetch)),
            None => plan,
        })
    }
}

/// DataFusion leaves out of a sort those of the merge's keys that are constant in each partition.
fn merges_whole_sort(plan: &PlanRef) -> bool {
    let merge = plan.downcast_ref::<SortPreservingMergeExec>();
    let sort = plan.children()[0].downcast_ref::<SortExec>();
    merge.zip(sort).is_some_and(|(merge, sort)| merge.expr() == sort.expr())
}

fn only_forwards_constants(plan: &PlanRef) -> bool {
    plan.is::<UnionExec>()
        || plan.is::<HashJoinExec>()
        || plan.is::<NestedLoopJoinExec>()
        || plan.is::<CrossJoinExec>()
}

/// Whether a `RepartitionExec` would send each of the plan's keys where it is now. `Hash` says only
/// that equal keys are together: Hive's file groups report it too.
fn can_repartition(plan: &PlanRef) -> bool {
    let keys = match plan.output_partitioning() {
        Partitioning::Hash(keys, _) => keys,
        Partitioning::Range(_) => return false,
        Partitioning::RoundRobinBatch(_) | Partitioning::UnknownPartitioning(_) => return true,
    };
    // A shuffle between workers hashes to a multiple of its partitions, which is equivalent.
    let is_repartitioned = plan.is::<RepartitionExec>() || plan.name() == "NetworkShuffleExec";
    if is_repartitioned || keys.iter().any(is_projected_away) {
        return true;
    }
    let renames_keys = plan.is::<ProjectionExec>()
        || plan.is::<FilterExec>()
        || plan.is::<AggregateExec>()
        || is_join(plan);
    let has_its_keys = |child: &&PlanRef| match child.output_partitioning() {
        Partitioning::Hash(own, _) => renames_keys || own == keys,
        _ => false,
    };
    let children = plan.children();
    children.iter().any(has_its_keys) && children.into_iter().all(can_repartition)
}

fn is_projected_away(key: &PhysicalExprRef) -> bool {
    key.exists(|expr| Ok(expr.is::<UnKnownColumn>())).unwrap_or(true)
}

/// What is still true of `original`'s rows once the GPU makes them.
pub fn gpu_properties(original: &dyn ExecutionPlan, keeps_order: bool) -> Arc<PlanProperties> {
    let mut equivalences = original.equivalence_properties().clone();
    if !keeps_order {
        equivalences.clear_orderings();
    }
    let count = original.output_partitioning().partition_count().max(1);
    if count > 1 {
        equivalences.clear_per_partition_constants();
    }
    eager_properties(equivalences, count, EmissionType::Both)
}
