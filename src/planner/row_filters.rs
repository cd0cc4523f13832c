//! Finds the terms of each Parquet scan's predicate that may drop single rows, and not only prune.
//!
//! DataFusion pushes a filter down by its columns' names, so below a schema that has a name twice it
//! may test the wrong column. And a row that is dropped early cannot fail on its way up.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::datasource::physical_plan::FileSource;
use datafusion::physical_expr::expressions::DynamicFilterPhysicalExpr;
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};
use datafusion::physical_expr_common::physical_expr::fmt_sql;
use datafusion::physical_plan::filter::FilterExec;

use super::physical::{files, has_expression, may_fail};
use crate::operators::PlanRef;
use crate::runtime::ParquetScan;

#[derive(Default)]
pub struct RowFilters(Vec<(PlanRef, Vec<PhysicalExprRef>)>);

impl RowFilters {
    pub fn find(root: &PlanRef) -> Self {
        let (mut found, mut open) = (Self::default(), vec![(root, Vec::new())]);
        while let Some((plan, mut applied)) = open.pop() {
            if !applied.is_empty() && repeats_a_name(plan) {
                applied.clear();
            }
            if let Some(scan) = files(plan.as_ref()).and_then(ParquetScan::new) {
                found.add(plan, exact_terms(&scan, &applied));
                continue;
            }
            if !applied.is_empty() && has_expression(plan.as_ref(), may_fail) {
                applied.clear();
            }
            applied.extend(plan.dynamic_expressions_produced());
            if let Some(filter) = plan.downcast_ref::<FilterExec>() {
                applied.extend(split_conjunction(filter.predicate()).into_iter().cloned());
            }
            open.extend(plan.children().into_iter().map(|child| (child, applied.clone())));
        }
        found
    }

    pub fn add(&mut self, scan: &PlanRef, terms: Vec<PhysicalExprRef>) {
        self.0.push((Arc::clone(scan), terms));
    }

    /// A scan that stands in two places has none.
    pub fn of(&self, scan: &PlanRef) -> Vec<PhysicalExprRef> {
        let places = self.0.iter().filter(|(plan, _)| Arc::ptr_eq(plan, scan));
        if let [(_, terms)] = Vec::from_iter(places)[..] { terms.clone() } else { Vec::new() }
    }
}

fn repeats_a_name(plan: &PlanRef) -> bool {
    let schema = plan.schema();
    let mut names = HashSet::new();
    !schema.fields().iter().all(|field| names.insert(field.name()))
}

fn exact_terms(scan: &ParquetScan, applied: &[PhysicalExprRef]) -> Vec<PhysicalExprRef> {
    let can_fail = scan.projection.expr_iter().any(|expr| may_fail(&expr));
    let Some(predicate) = scan.source.filter().filter(|_| !can_fail) else { return Vec::new() };
    let is_applied = |term: &&PhysicalExprRef| applied.iter().any(|other| is_same(term, other));
    split_conjunction(&predicate).into_iter().filter(is_applied).cloned().collect()
}

/// But for the numbers of their columns.
fn is_same(term: &PhysicalExprRef, other: &PhysicalExprRef) -> bool {
    if term.is::<DynamicFilterPhysicalExpr>() || other.is::<DynamicFilterPhysicalExpr>() {
        return term.expression_id() == other.expression_id();
    }
    fmt_sql(term.as_ref()).to_string() == fmt_sql(other.as_ref()).to_string()
}
