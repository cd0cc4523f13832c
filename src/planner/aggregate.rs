//! Translates an `AggregateExec`, or a partial and final pair of them.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::CaseExpr;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::{
    AggregateExec, AggregateInputMode, AggregateMode, AggregateOutputMode,
};

use super::demands::skip_exchanges;
use super::expr::{Physical, list};
use super::grouping_sets;
use super::host_columns::HostColumns;
use super::recipe::Recipe;
use super::refusal::{Supported, check_key_type, device_type, refuse};
use crate::column::Type;
use crate::operators::{Operation, Operator, Phase};
use crate::pipeline::{Expr, Grouping, intern};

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

/// One aggregate function in the query.
struct Call<'a> {
    aggregate: &'a AggregateFunctionExpr,
    recipe: Recipe,
    input: DataType,
    /// Over the columns that the phases so far give.
    state: Vec<Expr>,
}

/// The steps from `first` to `last` as one operator. They may be the same.
pub fn translate<'p>(
    first: &'p AggregateExec,
    last: &AggregateExec,
) -> Supported<(Operator, HostColumns<'p>)> {
    let mut input = HostColumns::new(first.input())?;
    let (schema, group_by) = (first.input().schema(), first.group_expr());
    let mut expressions = group_by.input_exprs();
    let mut keys = Vec::new();
    for key in &expressions {
        check_key_type(&key.data_type(&schema)?)?;
        keys.push(input.anywhere(key)?);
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

    let mut phases = match first.mode().input_mode() {
        AggregateInputMode::Raw => {
            expressions
                .extend(first.aggr_expr().iter().flat_map(|aggregate| aggregate.expressions()));
            expressions.extend(first.filter_expr().iter().flatten().cloned());
            from_rows(first, keys, &mut calls, &mut input)?
        }
        AggregateInputMode::Partial => from_states(keys, &mut calls, &mut input)?,
    };
    let Some(Phase::Group(grouping)) = phases.last_mut() else {
        unreachable!("an aggregate ends by grouping");
    };
    // A limit with no direction is on DISTINCT, where any groups will do.
    let limit =
        first.limit_options().filter(|limit| limit.descending().is_none() && calls.is_empty());
    grouping.enough_groups = limit.map(|limit| limit.limit());

    let mut columns = numbered(&grouping.keys, 0);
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
    let mut details = Vec::from_iter(mode.map(|mode| ("mode", format!("{mode:?}"))));
    details
        .push(("gby", list(group_by.expr().iter().map(|(key, name)| format!("{key} as {name}")))));
    details.extend(
        group_by.has_grouping_set().then(|| ("grouping_sets", group_by.groups().len().to_string())),
    );
    details.push(("aggr", list(calls.iter().map(|call| call.aggregate.name()))));
    Ok((Operator { operation: Operation::Aggregate(phases), columns, details, expressions }, input))
}

/// A column for each expression, from `first` on.
fn numbered(exprs: &[Expr], first: usize) -> Vec<Expr> {
    exprs.iter().zip(first..).map(|(expr, at)| Expr::column(expr.ty, at)).collect()
}

impl Call<'_> {
    fn is_distinct(&self) -> bool {
        self.aggregate.is_distinct() && !self.recipe.is_idempotent()
    }

    /// Of the state as DataFusion's own operators exchange it.
    fn state_types(&self) -> Supported<Vec<Type>> {
        if self.is_distinct() || matches!(self.recipe, Recipe::Mean { is_wide: true, .. }) {
            refuse!(
                "the GPU cannot exchange the state of {} with another step",
                self.aggregate.name()
            );
        }
        self.aggregate.state_fields()?.iter().map(|field| device_type(field.data_type())).collect()
    }

    /// Returns the argument and the filter. Only `count` has several, and asks if none is NULL.
    fn operands(
        &self,
        filter: Option<&Physical>,
        input: &mut HostColumns,
    ) -> Supported<(Expr, Option<Expr>)> {
        let mut values = Vec::new();
        for argument in self.aggregate.expressions() {
            values.push(match (input.on_device(&argument), filter) {
                (Some(value), _) => value,
                (None, None) => input.on_host(argument)?,
                (None, Some(filter)) if is_volatile(filter) => {
                    refuse!("{filter} would be evaluated twice")
                }
                // An argument may fail on a row that the filter keeps from it.
                (None, Some(filter)) => {
                    let guarded =
                        CaseExpr::try_new(None, vec![(Arc::clone(filter), argument)], None)?;
                    input.on_host(Arc::new(guarded))?
                }
            });
        }
        if values.len() > 1 && (self.is_distinct() || !matches!(self.recipe, Recipe::Count)) {
            refuse!("{} has no GPU implementation", self.aggregate.name());
        }
        let value =
            values.into_iter().reduce(|value, other| value.only_if(other.tested_for_value()));
        let filter = filter.map(|filter| input.anywhere(filter)).transpose()?;
        Ok((
            value.expect("a call has an argument"),
            filter.map(|filter| filter.converted(Type::Bool)),
        ))
    }
}

fn from_states(
    keys: Vec<Expr>,
    calls: &mut [Call],
    input: &mut HostColumns,
) -> Supported<Vec<Phase>> {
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
    Ok(vec![Phase::Group(grouping)])
}

fn from_rows(
    exec: &AggregateExec,
    keys: Vec<Expr>,
    calls: &mut [Call],
    input: &mut HostColumns,
) -> Supported<Vec<Phase>> {
    let operands = calls
        .iter()
        .zip(exec.filter_expr())
        .map(|(call, filter)| call.operands(filter.as_ref(), input));
    let operands: Vec<_> = operands.collect::<Supported<_>>()?;
    let (mut phases, mut width) = (Vec::new(), input.width());
    let mut grouping = Grouping { keys, ..Grouping::default() };
    if exec.group_expr().has_grouping_set() {
        let sets = grouping_sets::translate(
            exec.group_expr(),
            &exec.input().schema(),
            &grouping.keys,
            width,
        )?;
        (grouping.keys, grouping.seeds) = (sets.keys, sets.seeds);
        phases.push(Phase::Repeat(sets.ids));
        width += 1;
    }
    if calls.iter().any(Call::is_distinct) {
        phases.extend(with_distinct(grouping, width, calls, operands));
        return Ok(phases);
    }
    for (call, (value, filter)) in calls.iter_mut().zip(operands) {
        call.state = call.recipe.accumulate(value, filter, &mut grouping);
    }
    phases.push(Phase::Group(grouping));
    Ok(phases)
}

/// DISTINCT in an aggregate tells the two zeros apart, which a float key does not.
fn as_bits(value: Expr) -> Expr {
    match value.ty {
        Type::F32 => value.reinterpreted(Type::U32),
        Type::F64 => value.reinterpreted(Type::U64),
        _ => value,
    }
}

/// Groups twice. First each row comes once for each distinct argument, which is then a further key,
/// and once more for the other calls. Then the query's own keys bring each group together.
fn with_distinct(
    outer: Grouping,
    width: usize,
    calls: &mut [Call],
    operands: Vec<(Expr, Option<Expr>)>,
) -> [Phase; 4] {
    let is_turn =
        |turn: usize| Expr::column(Type::U64, width).equals(Expr::number(Type::U64, turn as u128));
    let mut distinct = Vec::new();
    let turns: Vec<_> = (calls.iter().zip(&operands))
        .map(|(call, (value, filter))| {
            let value = filter.clone().into_iter().fold(value.clone(), Expr::only_if);
            call.is_distinct().then(|| intern(&mut distinct, as_bits(value)))
        })
        .collect();
    let (key_count, others_turn) = (outer.keys.len(), distinct.len());
    let turn_count = others_turn + usize::from(turns.contains(&None));

    let mut inner = Grouping { keys: outer.keys, ..Grouping::default() };
    inner
        .keys
        .extend(distinct.into_iter().enumerate().map(|(turn, value)| value.only_if(is_turn(turn))));
    let mut between = numbered(&inner.keys, 0);
    let mut outer = Grouping { keys: between[..key_count].into(), ..outer };
    for ((call, (value, filter)), turn) in calls.iter_mut().zip(operands).zip(turns) {
        call.state = match turn {
            Some(turn) => {
                let value = between[key_count + turn].clone().reinterpreted(value.ty);
                call.recipe.accumulate(value, None, &mut outer)
            }
            None => {
                let among = filter.into_iter().fold(is_turn(others_turn), Expr::and);
                let state = call.recipe.accumulate(value, Some(among), &mut inner);
                let columns = numbered(&state, between.len());
                between.extend(state);
                call.recipe.merge(&columns, &mut outer)
            }
        };
    }
    [
        Phase::Repeat((0..turn_count as u64).collect()),
        Phase::Group(inner),
        Phase::Project(between),
        Phase::Group(outer),
    ]
}
