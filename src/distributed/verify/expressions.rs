//! Compares expressions with their decoded copies.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::{CastExpr, DynamicFilterPhysicalExpr};
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, SlidingAggregateWindowExpr};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::WindowExpr;

use crate::functions::{Supported, refuse};
use crate::operators::PlanRef;

type Expr = Arc<dyn PhysicalExpr>;
type Window = Arc<dyn WindowExpr>;

pub fn same<T: PartialEq>(what: &str, original: T, copy: T) -> Supported<()> {
    if original != copy {
        refuse!("it would lose {what}");
    }
    Ok(())
}

pub fn compare_all(original: &PlanRef, copy: &PlanRef) -> Supported<()> {
    let [own, copied] = [listed(original)?, listed(copy)?];
    compare_each(own.iter().collect(), copied.iter().collect())
}

fn listed(plan: &PlanRef) -> Result<Vec<Expr>> {
    let mut all = Vec::new();
    plan.apply_expressions(&mut |expr| {
        all.push(Arc::clone(expr));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(all)
}

fn compare_each(originals: Vec<&Expr>, copies: Vec<&Expr>) -> Supported<()> {
    same("an expression", originals.len(), copies.len())?;
    originals.into_iter().zip(copies).try_for_each(|(original, copy)| compare(original, copy))
}

/// An expression's own equality covers every field, such as a check for overflow. Only three
/// kinds hold something that no copy has and no value depends on.
fn compare(original: &Expr, copy: &Expr) -> Supported<()> {
    if original == copy {
        return Ok(());
    }
    compare_each(original.children(), copy.children())?;
    let is_same = if let Some((own, copied)) = both::<ScalarFunctionExpr>(original, copy) {
        // The settings travel apart.
        own.fun() == copied.fun() && own.return_type() == copied.return_type()
    } else if let Some((own, copied)) = both::<CastExpr>(original, copy) {
        // It may declare whether its result can be NULL.
        own.cast_type() == copied.cast_type()
            && own.cast_options() == copied.cast_options()
            && own.target_field().metadata() == copied.target_field().metadata()
    } else if both::<DynamicFilterPhysicalExpr>(original, copy).is_some() {
        // It only prunes, and equals none but itself.
        true
    } else {
        let inputs = original.children().into_iter().cloned().collect();
        *original == Arc::clone(copy).with_new_children(inputs)?
    };
    if !is_same {
        refuse!("{original} would become another expression");
    }
    Ok(())
}

fn both<'e, T: PhysicalExpr>(original: &'e Expr, copy: &'e Expr) -> Option<(&'e T, &'e T)> {
    original.downcast_ref().zip(copy.downcast_ref())
}

/// Its arguments are among the operator's expressions.
pub fn compare_aggregate(
    original: &AggregateFunctionExpr,
    copy: &AggregateFunctionExpr,
) -> Supported<()> {
    let modifiers = |call: &AggregateFunctionExpr| {
        let order = Vec::from_iter(call.order_bys().iter().map(|key| key.options));
        (call.field(), call.is_distinct(), call.ignore_nulls(), call.is_reversed(), order)
    };
    // A function that is not told that its input is sorted puts it in order itself.
    let told = || copy.fun().clone().with_beneficial_ordering(true).ok().flatten();
    let is_same_function = original.fun() == copy.fun() || Some(original.fun()) == told().as_ref();
    if !is_same_function || modifiers(original) != modifiers(copy) {
        refuse!("{} would become another function", original.name());
    }
    Ok(())
}

pub fn compare_windows(originals: &[Window], copies: &[Window]) -> Supported<()> {
    for (original, copy) in originals.iter().zip(copies) {
        if let Some((own, copied)) = aggregate_of(original).zip(aggregate_of(copy)) {
            compare_aggregate(own, copied)?;
        }
        same(original.name(), all_but_aggregate(original), all_but_aggregate(copy))?;
    }
    Ok(())
}

fn aggregate_of(window: &Window) -> Option<&AggregateFunctionExpr> {
    let window = window.as_any();
    let plain = window.downcast_ref().map(PlainAggregateWindowExpr::get_aggregate_expr);
    plain.or_else(|| window.downcast_ref().map(SlidingAggregateWindowExpr::get_aggregate_expr))
}

/// Only `Debug` shows all of a window's fields.
fn all_but_aggregate(window: &Window) -> String {
    let all = format!("{window:?}");
    aggregate_of(window).map(|call| all.replace(&format!("{call:?}"), "")).unwrap_or(all)
}
