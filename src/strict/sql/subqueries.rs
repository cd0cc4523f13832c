//! Mends `IN` and `EXISTS`, which DataFusion turns into joins that do not always mean the same.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, Result, ScalarValue, plan_err};
use datafusion::functions_aggregate::expr_fn::bool_or;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, Filter, LogicalPlan, Operator, Projection, Subquery, lit,
};

use crate::strict::rules::rewrite_expressions;

/// Where an `IN` stands in its expression, which decides whether NULL can pass for false.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Position {
    /// Under nothing but a condition's `AND`s.
    Conjunct,
    /// Elsewhere, but NULL still has the effect of false.
    Test,
    Value,
}

pub fn fix(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let is_condition = matches!(node, LogicalPlan::Filter(_) | LogicalPlan::Join(_));
    let position = if is_condition { Position::Conjunct } else { Position::Value };
    rewrite_expressions(node, |expr, schema| {
        let expr = expr.transform_up(use_scalar_subquery)?;
        expr.transform_data(|expr| respect_nulls(expr, position, schema))
    })
}

/// An aggregate without keys gives a row even for no input. When DataFusion turns a correlated `IN`
/// or `EXISTS` into a join, it loses that row: the "count bug". It keeps it for a scalar subquery.
fn use_scalar_subquery(expr: Expr) -> Result<Transformed<Expr>> {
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

/// `x IN (subquery)` is NULL if nothing matches and a NULL takes part. DataFusion mostly plans it
/// as a join that says only whether something matches.
fn respect_nulls(expr: Expr, position: Position, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let below = match &expr {
        Expr::BinaryExpr(binary) if binary.op == Operator::And => position,
        Expr::BinaryExpr(binary) if binary.op == Operator::Or => position.max(Position::Test),
        Expr::IsTrue(_) => Position::Test,
        _ => Position::Value,
    };
    let expr = expr.map_children(|operand| respect_nulls(operand, below, schema))?;
    expr.transform_data(|expr| match &expr {
        Expr::InSubquery(test) if expr.nullable(schema)? && !is_planned_right(test, position) => {
            Ok(Transformed::yes(three_valued(test.clone())?))
        }
        _ => Ok(Transformed::no(expr)),
    })
}

fn is_planned_right(test: &InSubquery, position: Position) -> bool {
    if !test.negated {
        return position != Position::Value;
    }
    // The null-aware anti join. It needs a column for its key, and cannot hold a correlation.
    position == Position::Conjunct
        && matches!(*test.expr, Expr::Column(_))
        && test.subquery.outer_ref_columns.is_empty()
}

fn three_valued(test: InSubquery) -> Result<Expr> {
    let (negated, meets_null) = (test.negated, meets_null(&test)?);
    let matches = Expr::InSubquery(InSubquery { negated: false, ..test }).is_true();
    let is_in = matches.or(meets_null.and(lit(ScalarValue::Boolean(None))));
    Ok(if negated { !is_in } else { is_in })
}

/// Whether the subquery has a NULL, or has any row and the value is NULL.
fn meets_null(InSubquery { expr: value, subquery, .. }: &InSubquery) -> Result<Expr> {
    let rows = || Arc::clone(&subquery.subquery);
    let is_null = Expr::Column(Column::from(rows().schema().qualified_field(0))).is_null();
    let with = |plan| Subquery { subquery: Arc::new(plan), ..subquery.clone() };
    if subquery.outer_ref_columns.is_empty() {
        // An EXISTS would be a nested loop here. Over no rows, this is NULL.
        let has_null = Aggregate::try_new(rows(), Vec::new(), vec![bool_or(is_null)])?;
        let has_null = Expr::ScalarSubquery(with(LogicalPlan::Aggregate(has_null)));
        return Ok(has_null.gt_eq(value.clone().is_not_null()).is_true());
    }
    let exists = |subquery| Expr::Exists(Exists::new(subquery, false));
    let nulls = with(LogicalPlan::Filter(Filter::try_new(is_null, rows())?));
    Ok(exists(nulls).or(value.clone().is_null().and(exists(subquery.clone()))))
}
