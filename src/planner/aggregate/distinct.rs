//! Aggregates with DISTINCT arguments.

use super::call::Call;
use super::numbered;
use crate::column::Type;
use crate::ir::{Expr, Grouping, Node, intern};
use crate::planner::key::as_bits;

/// Groups twice. First each row comes once for each distinct argument, which is then a further key,
/// and once more for the other calls. Then the query's own keys bring each group together.
pub fn with_distinct(
    outer: Grouping,
    width: usize,
    calls: &mut [Call],
    operands: Vec<(Expr, Option<Expr>)>,
) -> [Node; 4] {
    let is_turn =
        |turn: usize| Expr::column(Type::U64, width).equals(Expr::number(Type::U64, turn as u128));
    let mut distinct = Vec::new();
    let turns: Vec<_> = (calls.iter().zip(&operands))
        .map(|(call, (value, filter))| {
            let value = filter.clone().into_iter().fold(value.clone(), Expr::only_if);
            // DISTINCT in an aggregate tells the two zeros apart.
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
        Node::Repeat((0..turn_count as u64).collect()),
        Node::Aggregate(inner),
        Node::Project(between),
        Node::Aggregate(outer),
    ]
}
