//! Translates filters, projections and top-k. They are only worth running beside another GPU operator
//! or scan.

use std::sync::Arc;

use datafusion::physical_expr::expressions::DynamicFilterPhysicalExpr;
use datafusion::physical_expr::{conjunction, split_conjunction};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;

use super::chain_length::TooLong;
use super::expr::Translator;
use super::host_columns::device_columns;
use super::physical::only_compares;
use crate::functions::Supported;
use crate::ir::{Expr, Node, SortKey, TopK, intern};
use crate::operators::{Detail, Operator, PlanRef};

/// Finding a top-k's threshold takes time in the square of k.
const MAX_TOP_ROWS: usize = 2048;

pub fn translate(plan: &PlanRef, too_long: &TooLong) -> Option<Operator> {
    let operator = match plan.downcast_ref::<FilterExec>() {
        Some(exec) => plan.fetch().is_none().then(|| filter(exec))?,
        None => projection(plan.downcast_ref()?),
    };
    let operator = too_long.check(plan).and(operator);
    operator.inspect_err(|reason| log::info!("{} stays on the CPU: {reason}", plan.name())).ok()
}

fn filter(exec: &FilterExec) -> Supported<Operator> {
    let schema = exec.input().schema();
    // A dynamic filter only prunes early what an operator above would drop anyway.
    let terms = split_conjunction(exec.predicate()).into_iter();
    let predicate =
        conjunction(terms.filter(|term| !term.is::<DynamicFilterPhysicalExpr>()).cloned());
    let test = Translator::new(&schema).over(exec.input()).translate(&predicate)?;
    // A row that the host drops for one term must not have failed in another.
    let on_host = |term: &&_| !test.properties.can_fail && only_compares(term);
    Ok(Operator {
        host_terms: split_conjunction(&predicate).into_iter().filter(on_host).cloned().collect(),
        nodes: vec![
            Node::Filter(test),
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
    let expressions: Vec<_> = exec.expr().iter().map(|item| Arc::clone(&item.expr)).collect();
    let named = exec.expr().iter().map(|item| (Arc::clone(&item.expr), item.alias.clone()));
    let mut translator = Translator::new(&schema).over(exec.input());
    let columns = expressions.iter().map(|expr| translator.translate(expr));
    Ok(Operator {
        nodes: vec![Node::Project(columns.collect::<Supported<_>>()?)],
        details: vec![("expr", Detail::Columns(named.collect()))],
        expressions,
        ..Operator::default()
    })
}

/// Computes values once, for a node that would repeat them or skip some rows.
pub struct Projection(pub Vec<Expr>);

impl Projection {
    /// Returns what stands for the value afterwards.
    pub fn add(&mut self, value: Expr) -> Expr {
        if value.args.is_empty() {
            value
        } else {
            Expr::column(value.ty, intern(&mut self.0, value))
        }
    }
}

pub fn select(columns: Vec<Expr>, projection: Option<&[usize]>) -> Node {
    Node::Project(match projection {
        Some(indices) => indices.iter().map(|&index| columns[index].clone()).collect(),
        None => columns,
    })
}

/// Thins out the input of a sort with a limit. The sort stays, and puts what is left in order.
///
/// `None` unless `plan` is such a sort, and the GPU can rank its first key.
pub fn top_k(plan: &PlanRef) -> Option<Operator> {
    let sort = plan.downcast_ref::<SortExec>()?;
    let k = sort.fetch().filter(|k| (1..=MAX_TOP_ROWS).contains(k))?;
    let schema = sort.input().schema();
    let keys = sort.expr().iter().map_while(|key| {
        let value = Translator::new(&schema).typed(&key.expr).ok()?.expr;
        Some(SortKey { value, options: key.options })
    });
    let keys: Vec<_> = keys.take_while(|key| !key.value.properties.can_fail).collect();
    let ranked = &sort.expr()[..keys.len()];
    (!keys.is_empty()).then_some(Operator {
        nodes: vec![Node::TopK(TopK { keys, k })],
        details: vec![
            ("k", Detail::text(k)),
            ("expr", Detail::Names(ranked.iter().map(ToString::to_string).collect())),
        ],
        expressions: ranked.iter().map(|key| key.expr.clone()).collect(),
        ..Operator::default()
    })
}
