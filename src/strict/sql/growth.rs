//! Refuses a query that planning would blow up, by copying expressions that hold copies.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion::Continue};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{Case, Expr, ExprSchemable, LogicalPlan};

/// Views are written out in a plan, so the limits on a statement's text do not bound it.
const MAX_OPERATORS: usize = 10_000;
const MAX_COPIED_TERMS: usize = 100_000;
/// DataFusion writes a list of up to this many as comparisons.
const LONGEST_INLINED_LIST: usize = 3;

/// The terms of the expression behind each computed column, by its name.
type Columns = HashMap<String, usize>;

pub fn check(plan: &LogicalPlan) -> Result<()> {
    Growth::default().visit(plan).map(drop)
}

#[derive(Default)]
struct Growth {
    operators: usize,
    copied_terms: usize,
}

impl Growth {
    fn visit(&mut self, node: &LogicalPlan) -> Result<Columns> {
        self.operators += 1;
        if self.operators > MAX_OPERATORS {
            return plan_err!(
                "with its views, a statement has over {MAX_OPERATORS} operators. Keep a part of it \
                 with CREATE TABLE AS"
            );
        }
        node.apply_subqueries(|subquery| self.visit(subquery).map(|_| Continue))?;
        let (mut columns, none) = (Columns::new(), Columns::new());
        for input in node.inputs() {
            for (name, terms) in self.visit(input)? {
                let known = columns.entry(name).or_default();
                *known = terms.max(*known);
            }
        }
        // A condition moves below the projections, and takes in their expressions.
        let moves = matches!(node, LogicalPlan::Filter(_) | LogicalPlan::Join(_));
        node.apply_expressions(|expr| {
            self.add(expr, node, if moves { &columns } else { &none }).map(|()| Continue)
        })?;
        match node {
            LogicalPlan::Limit(_) => Ok(none),
            LogicalPlan::Projection(projection) => {
                let names = node.schema().fields().iter().map(|field| field.name().clone());
                let named = |(name, expr)| Ok((name, expanded_terms(expr, node, &columns)?));
                names.zip(&projection.expr).map(named).collect()
            }
            _ => Ok(columns),
        }
    }

    fn add(&mut self, expr: &Expr, node: &LogicalPlan, columns: &Columns) -> Result<()> {
        let mut copies = expanded_terms(expr, node, columns)?;
        expr.apply(|_| {
            copies = copies.saturating_sub(1);
            Ok(Continue)
        })?;
        self.copied_terms = self.copied_terms.saturating_add(copies);
        if self.copied_terms > MAX_COPIED_TERMS {
            return plan_err!(
                "the query would grow by over {MAX_COPIED_TERMS} terms: each BETWEEN, IN and \
                 COALESCE repeats its operand, and a condition the columns that it tests. Keep an \
                 inner result with CREATE TABLE AS"
            );
        }
        Ok(())
    }
}

fn expanded_terms(expr: &Expr, node: &LogicalPlan, columns: &Columns) -> Result<usize> {
    if let Expr::Column(column) = expr {
        return Ok(columns.get(&column.name).copied().unwrap_or(1));
    }
    let (mut terms, mut index) = (1usize, 0);
    expr.apply_children(|operand| {
        let each = expanded_terms(operand, node, columns)?;
        terms = terms.saturating_add(each.saturating_mul(times_written(expr, index, node)));
        index += 1;
        Ok(Continue)
    })?;
    Ok(terms)
}

/// How often the optimizer writes the operand with this index.
fn times_written(expr: &Expr, operand: usize, node: &LogicalPlan) -> usize {
    // A choice between booleans becomes AND and OR.
    let is_boolean = || {
        let mut types = node.inputs().into_iter().flat_map(|input| expr.get_type(input.schema()));
        types.next().is_none_or(|data_type| data_type == DataType::Boolean)
    };
    match (expr, operand) {
        (Expr::Between(_), 0) => 2,
        (Expr::InList(test), 0) if test.list.len() <= LONGEST_INLINED_LIST => {
            test.list.len().max(1)
        }
        (Expr::Case(Case { expr: None, when_then_expr: branches, .. }), _)
            if operand.is_multiple_of(2) && operand / 2 < branches.len() && is_boolean() =>
        {
            branches.len().min(2) + 1
        }
        (Expr::ScalarFunction(call), _) => match call.name() {
            "coalesce" | "nvl" if operand + 1 < call.args.len() => 2,
            "nvl2" if operand == 0 && is_boolean() => 2,
            _ => 1,
        },
        _ => 1,
    }
}
