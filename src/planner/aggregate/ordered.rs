//! Aggregates that need each group's rows sorted. A window below the grouping computes them.

use crate::functions::intrinsics::NORMALIZE_ZERO;
use crate::functions::window::positions::{RunsBy, position};
use crate::functions::{AggregateCall, Arguments, Pick, Supported, refuse};
use crate::ir::{Expr, Node, SortKey, Window, WindowColumn};
use crate::planner::row_operators::Projection;

/// Returns the nodes, which add to these columns. Each such call's argument becomes its result.
pub fn with_sorted_groups(
    columns: Vec<Expr>,
    keys: &[Expr],
    calls: &[AggregateCall],
    args: &mut [Arguments],
) -> Supported<Vec<Node>> {
    let group = RunsBy(keys.len()).own();
    let mut sorted = Vec::from_iter(calls.iter().zip(args).filter(|(call, _)| call.needs_sort()));
    if sorted.is_empty() {
        return Ok(Vec::new());
    }
    let mut projection = Projection(columns);
    for (call, args) in &mut sorted {
        if call.is_distinct() {
            refuse!("{} has no GPU implementation", call.expr.name());
        }
        args.values[0] = projection.add(args.value());
    }
    let group_key = |key: &Expr| match key.ty.is_float() {
        true => Expr::call(&NORMALIZE_ZERO, key.ty, [key.clone()]),
        false => key.clone(),
    };
    let keys =
        keys.iter().map(|key| SortKey { value: group_key(key), options: Default::default() });

    let is_first = position().equals(group.begin.clone());
    let mut windows: Vec<Window> = Vec::new();
    for (call, args) in sorted {
        let Pick { keys: own, result } = call.pick(args, group.clone())?;
        let keys = Vec::from_iter(keys.clone().chain(own));
        if windows.last().is_none_or(|last| last.keys != keys) {
            windows
                .push(Window::new(windows.last().map_or(projection.0.len(), Window::width), keys));
        }
        let window = windows.last_mut().expect("there is one now");
        *args =
            Arguments::new(vec![window.add(WindowColumn::Value(result.only_if(is_first.clone())))]);
    }
    Ok([Node::Project(projection.0)]
        .into_iter()
        .chain(windows.into_iter().map(Node::Window))
        .collect())
}
