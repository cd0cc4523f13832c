//! Limits on the size of one kernel. Compile time grows faster than a kernel's size, and at a few
//! times these limits it would be minutes.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{Column, InListExpr};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;

use super::expr::MAX_TERMS;
use super::physical::skip_exchanges_and_sorts;
use crate::functions::{Supported, refuse};
use crate::operators::PlanRef;

pub const COLUMNS: Limit = Limit(256, "columns");
pub const KEYS_AND_CALLS: Limit = Limit(128, "keys and aggregate functions");
/// Each has several accumulators of two floats.
pub const VARIANCES: Limit = Limit(32, "variances");
const MAX_FUSED_TERMS: usize = 1500;
/// The terms that an operator counts for beside its expressions, which bound a chain's length.
const OPERATOR_TERMS: usize = 10;
const JOIN_TERMS: usize = 30;

/// The most that one operator may have of something.
pub struct Limit(usize, &'static str);

impl Limit {
    pub fn check(self, count: usize) -> Supported<()> {
        let Self(max, things) = self;
        if count > max {
            refuse!("it has {count} {things}, and the limit is {max}");
        }
        Ok(())
    }
}

/// The operators that would make the kernel of those above them too large.
#[derive(Default)]
pub struct TooLarge(Vec<PlanRef>);

impl TooLarge {
    pub fn find(root: &PlanRef) -> Self {
        let (mut found, mut open) = (Self::default(), vec![(root, 0)]);
        while let Some((plan, above)) = open.pop() {
            let mut fused = if plan.is::<HashJoinExec>() {
                above + JOIN_TERMS + operator_terms(plan)
            } else if plan.is::<FilterExec>() || plan.is::<ProjectionExec>() {
                above + OPERATOR_TERMS + operator_terms(plan)
            } else if plan.is::<AggregateExec>() {
                operator_terms(plan)
            } else {
                0
            };
            if fused > MAX_FUSED_TERMS {
                found.0.push(Arc::clone(plan));
                fused = 0;
            }
            let inputs = plan.children().into_iter().map(skip_exchanges_and_sorts);
            open.extend(inputs.map(|input| (input, fused)));
        }
        found
    }

    pub fn check(&self, plan: &PlanRef) -> Supported<()> {
        if self.0.iter().any(|found| Arc::ptr_eq(found, plan)) {
            refuse!(
                "with the operators above it, its kernel would have over {MAX_FUSED_TERMS} terms"
            );
        }
        Ok(())
    }
}

/// An expression beyond the operator's own limit does not count, since the CPU computes it.
fn operator_terms(plan: &PlanRef) -> usize {
    let mut sum = 0;
    let visited = plan.apply_expressions(&mut |expr| {
        if !expr.is::<Column>() {
            sum += Some(terms(expr)).filter(|&terms| terms <= MAX_TERMS).unwrap_or(0);
        }
        Ok(TreeNodeRecursion::Continue)
    });
    visited.map_or(MAX_TERMS, |_| sum.min(MAX_TERMS))
}

/// The values of an IN list do not count: they are data, not code.
fn terms(expr: &PhysicalExprRef) -> usize {
    let mut count = 0;
    let visited = expr.apply(|term| {
        let in_list = term.downcast_ref::<InListExpr>();
        count += 1 + in_list.map_or(0, |in_list| terms(in_list.expr()));
        Ok(if in_list.is_some() { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue })
    });
    visited.map_or(MAX_TERMS, |_| count)
}
