//! Aggregates with DISTINCT arguments.

use crate::column::Type;
use crate::functions::{AggregateCall, Arguments};
use crate::ir::{Expr, Grouping, Node, intern};
use crate::planner::expr::as_bits;

/// Groups twice. The first grouping makes a pass over each row for each distinct argument, which is
/// then a further key, and one more for the other calls. The second has only the query's own keys.
///
/// Returns the nodes, and each call's state over their result.
pub fn with_distinct(
    outer: Grouping,
    width: usize,
    calls: &[AggregateCall],
    args: Vec<Arguments>,
) -> ([Node; 4], Vec<Vec<Expr>>) {
    let is_pass = |pass: usize| Expr::column(Type::U64, width).equals(Expr::u64(pass as u64));
    let mut distinct = Vec::new();
    // DISTINCT in an aggregate tells the two zeros apart.
    let passes: Vec<_> = (calls.iter().zip(&args))
        .map(|(call, args)| {
            call.is_distinct().then(|| intern(&mut distinct, as_bits(args.value())))
        })
        .collect();
    let (key_count, others_pass) = (outer.keys.len(), distinct.len());
    let pass_count = others_pass + usize::from(passes.contains(&None));

    let mut inner = Grouping { keys: outer.keys, ..Grouping::default() };
    inner.keys.extend((0..).zip(distinct).map(|(pass, value)| value.only_if(is_pass(pass))));
    let mut between = Expr::columns_for(&inner.keys, 0);
    let mut outer = Grouping { keys: between[..key_count].into(), ..outer };
    let mut states = Vec::new();
    for ((call, args), pass) in calls.iter().zip(args).zip(passes) {
        states.push(match pass {
            Some(pass) => {
                let value = between[key_count + pass].clone().reinterpreted(args.values[0].ty);
                call.update(Arguments::new(vec![value]), &mut outer)
            }
            None => {
                let filter = Some(args.filter.into_iter().fold(is_pass(others_pass), Expr::and));
                let state =
                    call.update(Arguments { filter, ..Arguments::new(args.values) }, &mut inner);
                let columns = Expr::columns_for(&state, between.len());
                between.extend(state);
                call.merge(&columns, &mut outer)
            }
        });
    }
    let repeat = Node::Expand((0..pass_count as u64).collect());
    ([repeat, Node::Aggregate(inner), Node::Project(between), Node::Aggregate(outer)], states)
}
