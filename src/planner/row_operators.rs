//! Translates filters and projections. They are only worth running beside a join or aggregate.

use std::sync::Arc;

use datafusion::physical_expr::expressions::DynamicFilterPhysicalExpr;
use datafusion::physical_expr::{conjunction, split_conjunction};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;

use super::expr::Translator;
use super::kernel_size::{Oversized, check_columns};
use super::physical::PlanRef;
use super::types::device_columns;
use crate::functions::Supported;
use crate::ir::{Expr, Node};
use crate::operators::{Detail, Operator};

/// `None` for any other operator, and for one that the GPU cannot run.
pub fn translate(plan: &PlanRef, oversized: &Oversized) -> Option<Operator> {
    let operator = match plan.downcast_ref::<FilterExec>() {
        Some(exec) => plan.fetch().is_none().then(|| filter(exec))?,
        None => projection(plan.downcast_ref()?),
    };
    let operator = oversized.check(plan).and(operator);
    operator.inspect_err(|reason| log::info!("{} stays on the CPU: {reason}", plan.name())).ok()
}

fn filter(exec: &FilterExec) -> Supported<Operator> {
    let schema = exec.input().schema();
    // A dynamic filter only prunes early what an operator above would drop anyway.
    let terms = split_conjunction(exec.predicate()).into_iter();
    let predicate =
        conjunction(terms.filter(|term| !term.is::<DynamicFilterPhysicalExpr>()).cloned());
    Ok(Operator {
        nodes: vec![
            Node::Filter(Translator::new(&schema).translate(&predicate)?),
            select(device_columns(&schema)?, exec.projection().as_deref()),
        ],
        details: vec![("predicate", Detail::Expr(Arc::clone(&predicate)))],
        expressions: vec![predicate],
        ..Operator::default()
    })
}

fn projection(exec: &ProjectionExec) -> Supported<Operator> {
    let schema = exec.input().schema();
    device_columns(&schema)?;
    check_columns(exec.expr().len())?;
    let expressions: Vec<_> = exec.expr().iter().map(|item| Arc::clone(&item.expr)).collect();
    let named = exec.expr().iter().map(|item| (Arc::clone(&item.expr), item.alias.clone()));
    Ok(Operator {
        nodes: vec![Node::Project(Translator::new(&schema).translate_all(&expressions)?)],
        details: vec![("expr", Detail::Columns(named.collect()))],
        expressions,
        ..Operator::default()
    })
}

/// The node that applies an operator's own projection to these columns.
pub fn select(columns: Vec<Expr>, projection: Option<&[usize]>) -> Node {
    Node::Project(match projection {
        Some(indices) => indices.iter().map(|&index| columns[index].clone()).collect(),
        None => columns,
    })
}
