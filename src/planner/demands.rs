//! Order and partitioning. A GPU operator needs neither of its inputs and gives neither to its
//! parent, so what a CPU parent counted on is restored above it.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::UnKnownColumn;
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::{
    Boundedness, EmissionType, EvaluationType, SchedulingType,
};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{
    ExecutionPlanProperties, Partitioning, PhysicalExpr, PlanProperties,
};

use super::refusal::{Supported, refuse};
use super::rule::Plan;

/// Which of a plan's promises the operators above it may rely on.
#[derive(Clone, Copy)]
pub struct Demands {
    order: bool,
    partitioning: bool,
}

impl Demands {
    pub const NONE: Self = Self { order: false, partitioning: false };

    /// A query's ORDER BY may have left no trace but the order of its one partition.
    pub fn of_root(plan: &Plan) -> Self {
        Self { order: partitions(plan) == 1, partitioning: false }
    }

    /// Reliance is not always declared, so an operator not named here is taken to need both.
    pub fn on_children_of(self, plan: &Plan) -> Self {
        if plan.is::<ProjectionExec>() || plan.is::<FilterExec>() || plan.is::<ScalarSubqueryExec>()
        {
            Self { order: self.order || plan.fetch().is_some(), ..self }
        } else if plan.is::<SortExec>() {
            Self { order: false, ..self }
        } else if plan.is::<AnalyzeExec>() {
            Self::of_root(plan.children()[0])
        } else if is_exchange(plan) {
            Self { order: plan.maintains_input_order()[0], partitioning: false }
        } else {
            Self { order: true, partitioning: true }
        }
    }

    pub fn check_restorable(self, original: &Plan) -> Supported<()> {
        if self.partitioning && matches!(original.output_partitioning(), Partitioning::Range(_)) {
            refuse!("its parent relies on its range partitioning");
        }
        let sorting_restores_order = match partitions(original) {
            1 => !hides_order(original),
            // Two orders that agree within each partition need not agree across them.
            _ => original.equivalence_properties().oeq_class().len() <= 1,
        };
        if self.needs_order_of(original) && !sorting_restores_order {
            refuse!("it keeps an order of its input that sorting its output would not restore");
        }
        Ok(())
    }

    /// Makes `plan`, a GPU operator, stand in for `original`.
    pub fn restore(self, mut plan: Plan, original: &Plan) -> Result<Plan> {
        if let partitioning @ Partitioning::Hash(keys, _) = original.output_partitioning()
            && self.partitioning
            && !keys.iter().any(is_projected_away)
        {
            plan = Arc::new(RepartitionExec::try_new(plan, partitioning.clone())?);
        }
        if let Some(ordering) = original.output_ordering()
            && self.needs_order_of(original)
        {
            plan = Arc::new(SortExec::new(ordering.clone(), plan).with_preserve_partitioning(true));
        }
        if let Some(fetch) = original.fetch() {
            plan = Arc::new(LocalLimitExec::new(plan, fetch));
        }
        Ok(plan)
    }

    /// With a limit, order decides which rows there are.
    fn needs_order_of(self, original: &Plan) -> bool {
        self.order || original.fetch().is_some()
    }
}

fn partitions(plan: &Plan) -> usize {
    plan.output_partitioning().partition_count()
}

fn is_projected_away(key: &Arc<dyn PhysicalExpr>) -> bool {
    key.exists(|expr| Ok(expr.is::<UnKnownColumn>())).unwrap_or(true)
}

/// Whether rows come sorted by a column that a projection has since dropped.
fn hides_order(plan: &Plan) -> bool {
    let sort_keys = |plan: &Plan| plan.output_ordering().map_or(0, |ordering| ordering.len());
    let mut children = plan.children().into_iter().zip(plan.maintains_input_order());
    children.any(|(child, kept)| kept && (sort_keys(child) > sort_keys(plan) || hides_order(child)))
}

fn is_exchange(plan: &Plan) -> bool {
    plan.is::<RepartitionExec>()
        || plan.is::<CoalescePartitionsExec>()
        || plan.is::<SortPreservingMergeExec>()
}

/// The first plan at or below `plan` that does more than move rows about.
pub fn skip_exchanges(mut plan: &Plan) -> &Plan {
    while (is_exchange(plan) || plan.is::<SortExec>()) && plan.fetch().is_none() {
        plan = plan.children()[0];
    }
    plan
}

/// Steps over a repartition that promises nothing but a number of partitions.
pub fn skip_round_robin(plan: &Plan) -> &Plan {
    let exchange = plan.downcast_ref::<RepartitionExec>();
    let is_round_robin = matches!(plan.output_partitioning(), Partitioning::RoundRobinBatch(_));
    exchange.filter(|_| is_round_robin).map_or(plan, RepartitionExec::input)
}

/// What is still true of `original`'s rows once the GPU makes them.
pub fn gpu_properties(original: &Plan) -> Arc<PlanProperties> {
    let mut equivalences = original.equivalence_properties().clone();
    equivalences.clear_orderings();
    equivalences.clear_per_partition_constants();
    let partitioning = Partitioning::UnknownPartitioning(partitions(original).max(1));
    let properties =
        PlanProperties::new(equivalences, partitioning, EmissionType::Both, Boundedness::Bounded)
            .with_evaluation_type(EvaluationType::Eager)
            .with_scheduling_type(SchedulingType::Cooperative);
    Arc::new(properties)
}
