//! Translates an `AggregateExec`, or a partial and final pair of them.

mod distinct;
mod grouping_sets;
mod ordered;

use std::sync::Arc;

use datafusion::physical_expr::expressions::CaseExpr;
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::{
    AggregateExec, AggregateInputMode, AggregateMode, AggregateOutputMode,
};

use super::expr::for_grouping;
use super::host_columns::{HostColumns, Translated};
use super::physical::{plan_may_fail, skip_exchanges_and_sorts};
use crate::column::Type;
use crate::functions::{AggregateCall, Arguments, Supported, bind_aggregate, refuse};
use crate::ir::{Expr, Grouping, Node};
use crate::operators::{Detail, Operator};
use crate::strict::Opaque;
use distinct::{with_distinct, with_hashes};
use grouping_sets::with_grouping_sets;
use ordered::with_sorted_groups;

/// The partial aggregate that feeds `last` with nothing but exchanges between, or else `last`.
pub fn first_step(last: &AggregateExec) -> &AggregateExec {
    let below = skip_exchanges_and_sorts(last.input()).downcast_ref::<AggregateExec>();
    let feeds_last = |first: &&AggregateExec| {
        last.mode().input_mode() == AggregateInputMode::Partial
            && *first.mode() == AggregateMode::Partial
            && first.aggr_expr() == last.aggr_expr()
            && first.output_group_expr() == last.group_expr().input_exprs()
    };
    below.filter(feeds_last).unwrap_or(last)
}

/// A limit with no direction is on DISTINCT, where any groups will do.
pub fn soft_limit(exec: &AggregateExec) -> Option<usize> {
    let limit = exec.limit_options().filter(|limit| limit.descending().is_none());
    limit.filter(|_| exec.aggr_expr().is_empty()).map(|limit| limit.limit())
}

/// The steps from `first` to `last` as one operator. They may be the same.
pub fn translate(first: &AggregateExec, last: &AggregateExec) -> Supported<Translated> {
    let mut input = HostColumns::new(first.input())?;
    let (schema, group_by) = (first.input().schema(), first.group_expr());
    let mut expressions: Vec<_> = group_by.input_exprs().iter().map(Opaque::reveal).collect();
    // DataFusion stops at the batch that gives it enough groups, and a kernel reads a whole chunk.
    // So the CPU computes the keys, which also keeps the operators below out of that kernel.
    let stops_per_batch = soft_limit(first).is_some() && plan_may_fail(first);
    input.needs_order = stops_per_batch;
    let (mut keys, mut key_types) = (Vec::new(), Vec::new());
    for key in &expressions {
        let value = match stops_per_batch {
            true => input.on_host(Arc::clone(key))?,
            false => input.on_device_or_host(key)?,
        };
        key_types.push(value.ty);
        keys.push(for_grouping(value, &key.data_type(&schema)?));
    }
    let is_grouped = !keys.is_empty() || group_by.has_grouping_set();
    let mut calls = Vec::new();
    for aggregate in first.aggr_expr() {
        let arguments = aggregate.expressions().into_iter();
        let types = arguments.map(|argument| argument.data_type(&first.input_schema()));
        calls.push(bind_aggregate(aggregate, &types.collect::<Result<Vec<_>, _>>()?, is_grouped)?);
    }

    let (mut nodes, states) = match first.mode().input_mode() {
        AggregateInputMode::Raw => {
            expressions.extend(calls.iter().flat_map(|call| call.expr.expressions()));
            expressions.extend(first.filter_expr().iter().flatten().cloned());
            from_rows(first, keys, &calls, &mut input)?
        }
        AggregateInputMode::Partial => from_states(keys, &calls, &mut input)?,
    };
    let Some(Node::Aggregate(grouping)) = nodes.last_mut() else {
        unreachable!("an aggregate ends by grouping");
    };
    grouping.soft_limit = soft_limit(first);

    let mut columns = Expr::columns_for(&grouping.keys, 0);
    for (column, ty) in columns.iter_mut().zip(key_types) {
        *column = column.clone().reinterpreted(ty);
    }
    for (call, state) in calls.iter().zip(states) {
        match last.mode().output_mode() {
            AggregateOutputMode::Final => columns.push(call.evaluate(&state)?),
            AggregateOutputMode::Partial => {
                let fields = state.into_iter().zip(call.state_types()?);
                columns.extend(fields.map(|(field, ty)| field.converted(ty)));
            }
        }
    }

    let mode = match (first.mode().input_mode(), last.mode().output_mode()) {
        (AggregateInputMode::Raw, AggregateOutputMode::Final) => None,
        (AggregateInputMode::Raw, AggregateOutputMode::Partial) => Some(AggregateMode::Partial),
        _ => Some(*last.mode()),
    };
    let mut details = Vec::from_iter(mode.map(|mode| ("mode", Detail::Text(format!("{mode:?}")))));
    details.push(("gby", Detail::Columns(group_by.expr().into())));
    let sets = group_by.has_grouping_set().then(|| group_by.groups().len());
    details.extend(sets.map(|sets| ("grouping_sets", Detail::text(sets))));
    let names = calls.iter().map(|call| call.expr.name().into());
    details.push(("aggr", Detail::Names(names.collect())));
    nodes.push(Node::Project(columns));
    let operator = Operator { nodes, details, expressions, ..Operator::default() };
    if operator.sorts() && operator.is_order_sensitive() {
        refuse!(
            "one function needs its rows sorted, and another goes by the order that they come in"
        );
    }
    Ok((operator, vec![input]))
}

/// The nodes, and each call's state over their result.
type Grouped = (Vec<Node>, Vec<Vec<Expr>>);

fn from_states(
    keys: Vec<Expr>,
    calls: &[AggregateCall],
    input: &mut HostColumns,
) -> Supported<Grouped> {
    let mut columns = input.read_all()?.into_iter().skip(keys.len());
    let mut grouping = Grouping { keys, ..Grouping::default() };
    let mut states = Vec::new();
    for call in calls {
        let types = call.state_types()?;
        let state: Vec<_> = columns.by_ref().take(types.len()).collect();
        if !state.iter().map(|column| column.ty).eq(types) {
            refuse!("its input is not the state of {}", call.expr.name());
        }
        states.push(call.merge(&state, &mut grouping));
    }
    Ok((vec![Node::Aggregate(grouping)], states))
}

fn from_rows(
    exec: &AggregateExec,
    keys: Vec<Expr>,
    calls: &[AggregateCall],
    input: &mut HostColumns,
) -> Supported<Grouped> {
    let filtered = calls.iter().zip(exec.filter_expr());
    let args = filtered.map(|(call, filter)| arguments(call, filter.as_ref(), input));
    let mut args: Vec<_> = args.collect::<Supported<_>>()?;
    let (mut nodes, mut columns) = (Vec::new(), input.columns());
    let mut grouping = Grouping { keys, ..Grouping::default() };
    if exec.group_expr().has_grouping_set() {
        nodes.push(with_grouping_sets(exec, &mut grouping, columns.len())?);
        columns.push(Expr::column(Type::U64, columns.len()));
    }
    nodes.extend(with_hashes(&mut columns, calls, &mut args));
    let mut width = columns.len();
    nodes.extend(with_sorted_groups(columns, &grouping.keys, calls, &mut args)?);
    if let Some(Node::Window(last)) = nodes.last() {
        width = last.width();
    }
    if calls.iter().any(AggregateCall::is_distinct) {
        let (distinct, states) = with_distinct(grouping, width, calls, args);
        nodes.extend(distinct);
        return Ok((nodes, states));
    }
    let states = calls.iter().zip(args).map(|(call, args)| call.update(args, &mut grouping));
    let states = states.collect();
    nodes.push(Node::Aggregate(grouping));
    Ok((nodes, states))
}

fn arguments(
    call: &AggregateCall,
    filter: Option<&PhysicalExprRef>,
    input: &mut HostColumns,
) -> Supported<Arguments> {
    // An argument or a key may fail on a row that the filter keeps from it.
    let guarded = |expr: PhysicalExprRef| -> Supported<PhysicalExprRef> {
        Ok(match filter {
            None => expr,
            Some(filter) if is_volatile(filter) => refuse!("{filter} would be evaluated twice"),
            Some(filter) => {
                Arc::new(CaseExpr::try_new(None, vec![(Arc::clone(filter), expr)], None)?)
            }
        })
    };
    let (mut values, mut order) = (Vec::new(), Vec::new());
    for argument in call.expr.expressions() {
        values.push(
            input.on_device(&argument).map_or_else(|| input.on_host(guarded(argument)?), Ok)?,
        );
    }
    for key in call.expr.order_bys() {
        order.push(
            input.sort_key(&PhysicalSortExpr::new(guarded(Arc::clone(&key.expr))?, key.options))?,
        );
    }
    if values.len() > 1 && call.is_distinct() {
        refuse!("{} has no GPU implementation", call.expr.name());
    }
    let filter = filter.map(|filter| input.on_device_or_host(filter)).transpose()?;
    Ok(Arguments { values, filter: filter.map(|filter| filter.converted(Type::Bool)), order })
}
