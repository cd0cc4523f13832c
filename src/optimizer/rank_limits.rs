//! Tells a window of ranks that a filter above it keeps only the top n of each partition.

use crate::ir::{EQUAL, Expr, LESS, NOT, Node, Op, Plan, Ranking};

pub fn push_down_rank_limits(plan: &mut Plan) {
    if let Node::Filter(predicate) = &plan.node
        && !predicate.properties.can_fail
        && let Some((ranking, ranks)) = rank_columns(&mut plan.inputs[0])
    {
        let max_rank = max_rank(predicate, &ranks).and_then(|max| max.max(1).try_into().ok());
        ranking.max_rank = max_rank;
    }
    plan.inputs.iter_mut().for_each(push_down_rank_limits);
}

/// The window that the plan is a projection of, and which of the plan's columns are its ranks.
fn rank_columns(plan: &mut Plan) -> Option<(&mut Ranking, Vec<usize>)> {
    match &mut plan.node {
        Node::Window(window) => {
            let ranks = (window.input_width..window.width()).collect();
            Some((window.ranking.as_mut()?, ranks))
        }
        Node::Project(exprs) if !exprs.iter().any(|expr| expr.properties.can_fail) => {
            let (ranking, ranks) = rank_columns(&mut plan.inputs[0])?;
            Some((ranking, (0..exprs.len()).filter(|&at| is_among(&exprs[at], &ranks)).collect()))
        }
        _ => None,
    }
}

fn is_among(expr: &Expr, columns: &[usize]) -> bool {
    expr.as_column().is_some_and(|column| columns.contains(&column))
}

/// In each row that passes, one of the ranks is no greater.
fn max_rank(test: &Expr, ranks: &[usize]) -> Option<i128> {
    let bound = |rank: &Expr, by: &Expr| {
        by.properties.range.filter(|_| is_among(rank, ranks)).map(|range| range.max)
    };
    match (&test.op, &test.args[..]) {
        (Op::And, terms) => terms.iter().filter_map(|term| max_rank(term, ranks)).min(),
        (Op::Or, [a, b]) => Some(max_rank(a, ranks)?.max(max_rank(b, ranks)?)),
        (Op::Call(function), [a, b]) if **function == EQUAL => bound(a, b).or(bound(b, a)),
        (Op::Call(function), [a, b]) if **function == LESS => Some(bound(a, b)? - 1),
        (Op::Call(function), [Expr { op: Op::Call(negated), args, .. }])
            if **function == NOT && **negated == LESS =>
        {
            bound(&args[1], &args[0])
        }
        _ => None,
    }
}
