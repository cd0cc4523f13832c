//! Translates a `LIMIT` or an `OFFSET` over a region.

use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;

use super::physical::partitions;
use crate::ir::{Limit, Node, Sort};
use crate::operators::{Detail, Operator, PlanRef};

/// A longer chain may have been left on the CPU for its length.
const MAX_ROW_OPERATORS: usize = 4;

/// A limit into one partition, with the copies of it that DataFusion has pushed down.
pub struct WholeLimit<'p> {
    pub limit: Limit,
    /// The filters and projections that those copies have kept on the CPU, from the bottom up.
    pub row_operators: Vec<&'p PlanRef>,
    pub input: &'p PlanRef,
}

impl<'p> WholeLimit<'p> {
    pub fn of(top: &'p PlanRef) -> Option<Self> {
        let limit = limit_of(top);
        if limit == Limit::default() || partitions(top) != 1 || !may_be_part(top) {
            return None;
        }
        let (mut row_operators, mut input, mut needed) = (Vec::new(), top, limit.end());
        let mut is_top = true;
        while may_be_part(input) {
            let own = limit_of(input);
            if !is_top && (own.skip > 0 || own.end() < needed) {
                return None;
            }
            if input.is::<FilterExec>() {
                needed = usize::MAX;
            }
            row_operators.extend(is_row_operator(input).then_some(input));
            (input, is_top) = (input.children()[0], false);
        }
        row_operators.reverse();
        (row_operators.len() <= MAX_ROW_OPERATORS).then_some(Self { limit, row_operators, input })
    }

    pub fn translate(&self) -> Operator {
        let mut details = vec![("skip", Detail::text(self.limit.skip))];
        details.extend(self.limit.fetch.map(|fetch| ("fetch", Detail::text(fetch))));
        let nodes = vec![Node::Sort(Sort { keys: Vec::new(), limit: self.limit })];
        Operator { nodes, details, ..Operator::default() }
    }
}

fn limit_of(plan: &PlanRef) -> Limit {
    Limit { skip: plan.downcast_ref().map_or(0, GlobalLimitExec::skip), fetch: plan.fetch() }
}

fn is_row_operator(plan: &PlanRef) -> bool {
    plan.is::<FilterExec>() || plan.is::<ProjectionExec>()
}

/// None of these makes an order, as a sort or a merge does.
fn may_be_part(plan: &PlanRef) -> bool {
    is_row_operator(plan)
        || plan.is::<GlobalLimitExec>()
        || plan.is::<LocalLimitExec>()
        || plan.is::<CoalescePartitionsExec>()
        || plan.downcast_ref::<RepartitionExec>().is_some_and(|it| !it.preserve_order())
}
