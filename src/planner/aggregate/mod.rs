//! Translates an `AggregateExec`, or a partial and final pair of them.

mod call;
mod distinct;
mod grouping_sets;
mod recipe;

use std::sync::Arc;

use datafusion::physical_plan::aggregates::{
    AggregateExec, AggregateInputMode, AggregateMode, AggregateOutputMode,
};

use super::host_columns::HostColumns;
use super::kernel_size::{check_keys_and_calls, check_variances};
use super::key::for_grouping;
use super::may_fail::plan_may_fail;
use super::physical::skip_exchanges;
use crate::functions::{Supported, refuse};
use crate::ir::{Expr, Grouping, Node};
use crate::operators::{Detail, Operator};
use crate::strict::Opaque;
use call::Call;
use distinct::with_distinct;
use recipe::Recipe;

/// The partial aggregate that feeds `last` with nothing but exchanges between, or else `last`.
pub fn first_step(last: &AggregateExec) -> &AggregateExec {
    let below = skip_exchanges(last.input()).downcast_ref::<AggregateExec>();
    let reads_states = last.mode().input_mode() == AggregateInputMode::Partial;
    below.filter(|first| reads_states && is_partial_step_of(first, last)).unwrap_or(last)
}

fn is_partial_step_of(first: &AggregateExec, last: &AggregateExec) -> bool {
    *first.mode() == AggregateMode::Partial
        && first.aggr_expr() == last.aggr_expr()
        && first.output_group_expr() == last.group_expr().input_exprs()
}

/// A limit with no direction is on DISTINCT, where any groups will do.
pub fn enough_groups(exec: &AggregateExec) -> Option<usize> {
    let limit = exec.limit_options().filter(|limit| limit.descending().is_none());
    limit.filter(|_| exec.aggr_expr().is_empty()).map(|limit| limit.limit())
}

/// The steps from `first` to `last` as one operator. They may be the same.
pub fn translate<'p>(
    first: &'p AggregateExec,
    last: &AggregateExec,
) -> Supported<(Operator, HostColumns<'p>)> {
    check_keys_and_calls(first.group_expr().expr().len() + first.aggr_expr().len())?;
    let mut input = HostColumns::new(first.input())?;
    let (schema, group_by) = (first.input().schema(), first.group_expr());
    let mut expressions: Vec<_> = group_by.input_exprs().iter().map(Opaque::reveal).collect();
    // DataFusion stops at the batch that gives it enough groups, and a kernel reads a whole chunk.
    // So the CPU computes the keys, which also keeps the operators below out of that kernel.
    let goes_by_batch = enough_groups(first).is_some() && plan_may_fail(first);
    input.needs_order = goes_by_batch;
    let (mut keys, mut key_types) = (Vec::new(), Vec::new());
    for key in &expressions {
        let value =
            if goes_by_batch { input.on_host(Arc::clone(key))? } else { input.anywhere(key)? };
        key_types.push(value.ty);
        keys.push(for_grouping(value, &key.data_type(&schema)?));
    }
    let mut calls = Vec::new();
    for aggregate in first.aggr_expr() {
        let arguments = aggregate
            .expressions()
            .into_iter()
            .map(|argument| argument.data_type(&first.input_schema()));
        let mut arguments = arguments.collect::<Result<Vec<_>, _>>()?;
        let recipes = arguments.iter().map(|argument| Recipe::of(aggregate, argument));
        let Some(recipe) = recipes.collect::<Supported<Vec<_>>>()?.pop() else {
            refuse!("{} has no GPU implementation", aggregate.name());
        };
        calls.push(Call { aggregate, recipe, input: arguments.swap_remove(0), state: Vec::new() });
    }
    let is_variance = |call: &&Call| matches!(call.recipe, Recipe::Variance { .. });
    check_variances(calls.iter().filter(is_variance).count())?;

    let mut nodes = match first.mode().input_mode() {
        AggregateInputMode::Raw => {
            expressions
                .extend(first.aggr_expr().iter().flat_map(|aggregate| aggregate.expressions()));
            expressions.extend(first.filter_expr().iter().flatten().cloned());
            from_rows(first, keys, &mut calls, &mut input)?
        }
        AggregateInputMode::Partial => from_states(keys, &mut calls, &mut input)?,
    };
    let Some(Node::Aggregate(grouping)) = nodes.last_mut() else {
        unreachable!("an aggregate ends by grouping");
    };
    grouping.enough_groups = enough_groups(first);

    let mut columns = numbered(&grouping.keys, 0);
    for (column, ty) in columns.iter_mut().zip(key_types) {
        *column = column.clone().reinterpreted(ty);
    }
    for call in &calls {
        match last.mode().output_mode() {
            AggregateOutputMode::Final => {
                let output = call.aggregate.field();
                columns.push(call.recipe.finish(
                    &call.state,
                    &call.input,
                    output.data_type(),
                    !grouping.keys.is_empty(),
                )?);
            }
            AggregateOutputMode::Partial => {
                let types = call.state_types()?.into_iter();
                columns.extend(
                    call.state.iter().zip(types).map(|(part, ty)| part.clone().converted(ty)),
                );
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
    details.extend(
        group_by
            .has_grouping_set()
            .then(|| ("grouping_sets", Detail::text(group_by.groups().len()))),
    );
    details.push((
        "aggr",
        Detail::Names(calls.iter().map(|call| call.aggregate.name().into()).collect()),
    ));
    nodes.push(Node::Project(columns));
    Ok((Operator { nodes, details, expressions, ..Operator::default() }, input))
}

/// A column for each expression, from `first` on.
fn numbered(exprs: &[Expr], first: usize) -> Vec<Expr> {
    exprs.iter().zip(first..).map(|(expr, at)| Expr::column(expr.ty, at)).collect()
}

fn from_states(
    keys: Vec<Expr>,
    calls: &mut [Call],
    input: &mut HostColumns,
) -> Supported<Vec<Node>> {
    let mut columns = input.read_all()?.into_iter().skip(keys.len());
    let mut grouping = Grouping { keys, ..Grouping::default() };
    for call in calls {
        let types = call.state_types()?;
        let state: Vec<_> = columns.by_ref().take(types.len()).collect();
        if !state.iter().map(|column| column.ty).eq(types) {
            refuse!("its input is not the state of {}", call.aggregate.name());
        }
        call.state = call.recipe.merge(&state, &mut grouping);
    }
    Ok(vec![Node::Aggregate(grouping)])
}

fn from_rows(
    exec: &AggregateExec,
    keys: Vec<Expr>,
    calls: &mut [Call],
    input: &mut HostColumns,
) -> Supported<Vec<Node>> {
    let operands = calls
        .iter()
        .zip(exec.filter_expr())
        .map(|(call, filter)| call.operands(filter.as_ref(), input));
    let operands: Vec<_> = operands.collect::<Supported<_>>()?;
    let (mut nodes, mut width) = (Vec::new(), input.width());
    let mut grouping = Grouping { keys, ..Grouping::default() };
    if exec.group_expr().has_grouping_set() {
        let sets = grouping_sets::translate(
            exec.group_expr(),
            &exec.input().schema(),
            &grouping.keys,
            width,
        )?;
        (grouping.keys, grouping.seeds) = (sets.keys, sets.seeds);
        nodes.push(Node::Repeat(sets.ids));
        width += 1;
    }
    if calls.iter().any(Call::is_distinct) {
        nodes.extend(with_distinct(grouping, width, calls, operands));
        return Ok(nodes);
    }
    for (call, (value, filter)) in calls.iter_mut().zip(operands) {
        call.state = call.recipe.accumulate(value, filter, &mut grouping);
    }
    nodes.push(Node::Aggregate(grouping));
    Ok(nodes)
}
