//! Translates a `HashJoinExec`.

use std::any::Any;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::DynamicFilterPhysicalExpr;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr};

use super::expr::{Translator, keeps_zeros_apart};
use super::host_columns::{HostColumns, Translated};
use super::physical::{has_expression, kind_of};
use super::row_operators::select;
use super::short_circuit;
use crate::column::value_type;
use crate::functions::{Refusal, Supported, check_same_type, refuse};
use crate::ir::{Expr, Join, JoinKind, Node};
use crate::operators::{Detail, Operator};
use crate::runtime::{BoundedKey, DynamicFilter, HostFilter};

pub fn translate(
    exec: &HashJoinExec,
    keeps_order: bool,
    may_reorder: bool,
) -> Supported<Translated> {
    let schemas = [exec.left().schema(), exec.right().schema()];
    let (mut left, mut right) = (HostColumns::new(exec.left())?, HostColumns::new(exec.right())?);
    let (mut build_keys, mut probe_keys) = (Vec::new(), Vec::new());
    for (build, probe) in exec.on() {
        let types = [build.data_type(&schemas[0])?, probe.data_type(&schemas[1])?];
        if keeps_zeros_apart(&types[0]) != keeps_zeros_apart(&types[1]) {
            refuse!("a key mixes {} and {}", types[0], types[1]);
        }
        check_same_type(value_type(&types[0]), value_type(&types[1]))?;
        build_keys.push(left.join_key(build, &types[0])?);
        probe_keys.push(right.join_key(probe, &types[1])?);
    }

    let sides = [left.read_all()?, right.read_all()?];
    let on_device =
        exec.filter().map(|filter| translate_filter(filter, exec, &sides, left.width()));
    let log = |reason: &Refusal| log::info!("the CPU applies a join's filter: {reason}");
    let on_device = on_device.transpose().inspect_err(log);
    let host_filter = exec.filter().filter(|_| on_device.is_err());
    let host_filter = host_filter.map(short_circuit::join_filter).transpose()?;
    let join = Join {
        kind: kind(exec)?,
        build_keys,
        probe_keys,
        filter: on_device.unwrap_or_default(),
        nulls_match: exec.null_equality() == NullEquality::NullEqualsNull,
        keeps_order,
        has_cpu_filter: host_filter.is_some(),
        // A limit may leave most of the probe side unread.
        may_reorder: may_reorder && exec.fetch().is_none(),
        bounds: Vec::new(),
    };

    // The columns that the CPU computed go no further. A host filter applies the projection itself.
    let own = |side: usize, width| (0..width).map(|at| Some(sides[side].get(at)?.ty)).collect();
    let (build, probe): (Vec<_>, Vec<_>) = (own(0, left.width()), own(1, right.width()));
    let types = join.layout().arrange(build, probe, join.layout().added.iter().copied().map(Some));
    let columns = (0..).zip(types).filter_map(|(at, ty)| Some(Expr::column(ty?, at))).collect();
    let output = select(columns, exec.projection.as_deref().filter(|_| !join.has_cpu_filter));
    let filter = exec.filter().map(|filter| Arc::clone(filter.expression()));

    let mut details = vec![
        ("join_type", Detail::text(exec.join_type())),
        ("on", Detail::KeyPairs(exec.on().into())),
    ];
    details.extend(filter.clone().map(|filter| ("filter", Detail::Expr(filter))));
    details.extend(join.nulls_match.then(|| ("nulls_equal", Detail::text(true))));
    details.extend(keeps_order.then(|| ("keeps_order", Detail::text(true))));
    details.extend(exec.null_aware.then(|| ("null_aware", Detail::text(true))));
    details.extend(join.has_cpu_filter.then(|| ("filter_on_cpu", Detail::text(true))));
    let keys = exec.on().iter().flat_map(|(build, probe)| [build, probe]).cloned();
    let operator = Operator {
        host_filter: host_filter.map(|filter| HostFilter::new(exec, join.kind, filter).into()),
        dynamic_filter: dynamic_filter(exec)?.map(Arc::new),
        nodes: vec![Node::Join(join), output],
        details,
        expressions: keys.chain(filter).collect(),
        ..Operator::default()
    };
    Ok((operator, vec![left, right]))
}

fn kind(exec: &HashJoinExec) -> Supported<JoinKind> {
    let nulls_differ = exec.null_equality() == NullEquality::NullEqualsNothing;
    Ok(match exec.join_type() {
        JoinType::LeftAnti if exec.null_aware && exec.on().len() == 1 && nulls_differ => {
            JoinKind::NotIn
        }
        other if exec.null_aware => {
            refuse!("this null-aware {other} join has no GPU implementation")
        }
        other => kind_of(*other),
    })
}

/// A filter has a schema of its own. The result is over the `left_width` left columns, then the right.
pub fn translate_filter(
    filter: &JoinFilter,
    join: &dyn ExecutionPlan,
    sides: &[Vec<Expr>; 2],
    left_width: usize,
) -> Supported<Expr> {
    let columns = filter.column_indices().iter().map(|column| match column.side {
        JoinSide::Left => Ok(sides[0][column.index].clone()),
        JoinSide::Right => Ok(Expr::column(sides[1][column.index].ty, left_width + column.index)),
        JoinSide::None => refuse!("its filter reads the join's own mark"),
    });
    let columns = columns.collect::<Supported<Vec<_>>>()?;
    let origins = filter.column_indices().iter();
    let origins =
        origins.map(|it| (join.children()[usize::from(it.side == JoinSide::Right)], it.index));
    let mut translator = Translator::new(filter.schema()).with_origins(origins.collect());
    let test = translator.translate(filter.expression())?;
    if test.makes_text() {
        refuse!("its filter makes strings");
    }
    Ok(test.bind(&columns))
}

/// Takes over the join's dynamic filter, if an operator on the probe side reads it, and some key
/// has a useful range.
fn dynamic_filter(exec: &HashJoinExec) -> Supported<Option<DynamicFilter>> {
    let produced = exec.dynamic_expressions_produced().pop().filter(|_| !exec.null_aware);
    let Some(Ok(filter)) = produced.map(|filter| {
        (filter as Arc<dyn Any + Send + Sync>).downcast::<DynamicFilterPhysicalExpr>()
    }) else {
        return Ok(None);
    };
    let is_it = |expr: &PhysicalExprRef| Ok(expr.expression_id() == filter.expression_id());
    let mentions_it = |expr: &PhysicalExprRef| expr.exists(is_it).unwrap_or(true);
    let is_consumed = exec.right().exists(|plan| Ok(has_expression(plan.as_ref(), mentions_it)))?;

    let mut keys = Vec::new();
    for (position, (_, probe)) in exec.on().iter().enumerate() {
        keys.extend(BoundedKey::new(position, probe, probe.data_type(&exec.right().schema())?));
    }
    let nulls_match = exec.null_equality() == NullEquality::NullEqualsNull;
    Ok((is_consumed && !keys.is_empty()).then_some(DynamicFilter { filter, keys, nulls_match }))
}
