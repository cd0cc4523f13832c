//! An aggregate without keys gives a row even for no input. When DataFusion turns a correlated `IN`
//! or `EXISTS` into a join, it loses that row: the "count bug". It keeps it for a scalar subquery.

use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr::Exists;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, Subquery, lit};

use crate::strict::rules::rewrite_expressions;

pub fn use_scalar_subqueries(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    rewrite_expressions(node, |expr, _| expr.transform_up(rewrite))
}

fn rewrite(expr: Expr) -> Result<Transformed<Expr>> {
    let (subquery, value, negated) = match &expr {
        Expr::Exists(Exists { subquery, negated }) => (subquery, None, *negated),
        Expr::InSubquery(test) => (&test.subquery, Some(&test.expr), test.negated),
        _ => return Ok(Transformed::no(expr)),
    };
    if subquery.outer_ref_columns.is_empty() || !subquery.subquery.exists(loses_a_row)? {
        return Ok(Transformed::no(expr));
    }
    let Some((selected, having, aggregate)) = clauses(&subquery.subquery) else {
        return plan_err!(
            "a correlated IN or EXISTS over an aggregate without GROUP BY must have only SELECT, \
             FROM, WHERE and HAVING. Write it as a comparison with a scalar subquery"
        );
    };
    let scalar = |column: &Expr| -> Result<Expr> {
        let plan = Projection::try_new(vec![column.clone()], Arc::clone(aggregate))?;
        let plan = Arc::new(LogicalPlan::Projection(plan));
        Ok(Expr::ScalarSubquery(Subquery { subquery: plan, ..subquery.clone() }))
    };
    let mut test = having.map(scalar).transpose()?.map_or(lit(true), Expr::is_true);
    if let Some(value) = value {
        test = test.and(Expr::eq(*value.clone(), scalar(selected)?));
    }
    Ok(Transformed::yes(if negated { !test } else { test }))
}

fn loses_a_row(plan: &LogicalPlan) -> Result<bool> {
    Ok(matches!(plan, LogicalPlan::Aggregate(aggregate)
        if aggregate.group_expr.is_empty() && !aggregate.input.all_out_ref_exprs().is_empty()))
}

/// The first selected value, the `HAVING` and the aggregate, if that is all there is.
fn clauses(plan: &LogicalPlan) -> Option<(&Expr, Option<&Expr>, &Arc<LogicalPlan>)> {
    let LogicalPlan::Projection(Projection { expr, input, .. }) = plan else { return None };
    let (having, aggregate) = match &**input {
        LogicalPlan::Filter(filter) => (Some(&filter.predicate), &filter.input),
        _ => (None, input),
    };
    loses_a_row(aggregate).ok()?.then_some((expr.first()?, having, aggregate))
}
