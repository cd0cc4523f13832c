//! Aggregates with DISTINCT arguments.

use crate::column::Type;
use crate::functions::{AggregateCall, Arguments, rank_of, register_of};
use crate::ir::{Expr, Grouping, Node, PrimitiveAggregate, intern};
use crate::planner::expr::as_bits;
use crate::planner::row_operators::Projection;

/// Replaces the argument of each call that keeps a HyperLogLog by its hash, which the node adds to
/// the columns.
pub fn with_hashes(
    columns: &mut Vec<Expr>,
    calls: &[AggregateCall],
    args: &mut [Arguments],
) -> Option<Node> {
    let mut projection = Projection(columns.clone());
    for (call, args) in calls.iter().zip(args) {
        if let Some(hash) = call.hasher() {
            *args = Arguments::new(vec![projection.add(hash(args.value(), &call.input))]);
        }
    }
    (projection.0.len() > columns.len()).then(|| {
        *columns = Expr::columns_for(&projection.0, 0);
        Node::Project(projection.0)
    })
}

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
            let key = if call.hasher().is_some() { register_of } else { as_bits };
            call.is_distinct().then(|| intern(&mut distinct, key(args.value())))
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
            Some(pass) if call.hasher().is_some() => {
                let rank = rank_of(args.value()).only_if(is_pass(pass));
                let greatest = Expr::column(rank.ty, between.len());
                between.push(inner.add(PrimitiveAggregate::Max(rank)));
                call.update(Arguments::new(vec![greatest]), &mut outer)
            }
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
