//! Translates a sort into one partition: a `SortExec`, or the merge of sorted partitions.

use std::sync::Arc;

use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;

use super::host_columns::HostColumns;
use super::physical::{partitions, skip_exchanges_and_sorts};
use crate::functions::{Supported, refuse};
use crate::ir::{Limit, Node, Sort};
use crate::operators::{Detail, Operator, PlanRef};

pub struct WholeSort<'p> {
    keys: &'p LexOrdering,
    pub fetch: Option<usize>,
    /// Without the exchanges and sorts that are part of it.
    pub input: &'p PlanRef,
    /// One that stands between the merge and the partitions' sorts.
    pub projection: Option<&'p PlanRef>,
}

impl<'p> WholeSort<'p> {
    /// A merge of rows that stream is none: it needs no memory, and a limit may stop it early.
    pub fn of(plan: &'p PlanRef) -> Option<Self> {
        let fetch = plan.fetch();
        let over = |keys, input, projection| {
            Some(Self { keys, fetch, input: skip_exchanges_and_sorts(input), projection })
        };
        if let Some(sort) = plan.downcast_ref::<SortExec>() {
            return over(sort.expr(), sort.input(), None).filter(|_| partitions(plan) == 1);
        }
        let merge = plan.downcast_ref::<SortPreservingMergeExec>()?;
        let (input, projection) = (merge.input(), merge.input().downcast_ref::<ProjectionExec>());
        let below = projection.map_or(input, ProjectionExec::input);
        let keys =
            merge.expr().iter().map(|key| match (projection, key.expr.downcast_ref::<Column>()) {
                (None, _) => Some(key.clone()),
                (Some(projection), column) => Some(PhysicalSortExpr::new(
                    projection.expr()[column?.index()].expr.clone(),
                    key.options,
                )),
            });
        match below.downcast_ref::<SortExec>() {
            Some(each)
                if below.fetch() == fetch && keys.eq(each.expr().iter().cloned().map(Some)) =>
            {
                over(each.expr(), each.input(), projection.map(|_| input))
            }
            _ if input.pipeline_behavior() == EmissionType::Incremental => None,
            _ => over(merge.expr(), input, None),
        }
    }

    /// The same sort on the CPU.
    pub fn to_plan(&self) -> PlanRef {
        let input = Arc::new(CoalescePartitionsExec::new(Arc::clone(self.input)));
        Arc::new(SortExec::new(self.keys.clone(), input).with_fetch(self.fetch))
    }

    pub fn translate(&self) -> Supported<Operator> {
        let mut input = HostColumns::new(self.input)?;
        let keys = self.keys.iter().map(|key| input.sort_key(key)).collect::<Supported<_>>()?;
        if !input.is_empty() {
            refuse!("only the CPU can compute its keys");
        }
        let names = self.keys.iter().map(ToString::to_string).collect();
        let mut details = vec![("expr", Detail::Names(names))];
        details.extend(self.fetch.map(|fetch| ("fetch", Detail::text(fetch))));
        Ok(Operator {
            nodes: vec![Node::Sort(Sort { keys, limit: Limit { skip: 0, fetch: self.fetch } })],
            details,
            expressions: self.keys.iter().map(|key| key.expr.clone()).collect(),
            ..Operator::default()
        })
    }
}
