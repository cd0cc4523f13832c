//! Translates nested loop, cross and sort-merge joins.

use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::physical_plan::joins::{
    HashJoinExec, HashJoinExecBuilder, NestedLoopJoinExec, SortMergeJoinExec,
};

use super::host_columns::{HostColumns, Translated};
use super::join::translate_filter;
use super::physical::kind_of;
use super::row_operators::select;
use crate::functions::Supported;
use crate::ir::{Expr, Join, Node};
use crate::operators::{Detail, Operator, PlanRef};

/// `plan` is a `NestedLoopJoinExec` or a `CrossJoinExec`.
pub fn nested_loop(plan: &PlanRef, may_reorder: bool) -> Supported<Translated> {
    let exec = plan.downcast_ref::<NestedLoopJoinExec>();
    let (join_type, filter) =
        exec.map_or((JoinType::Inner, None), |it| (*it.join_type(), it.filter()));
    let mut inputs =
        plan.children().into_iter().map(HostColumns::new).collect::<Supported<Vec<_>>>()?;
    let sides = [inputs[0].read_all()?, inputs[1].read_all()?];
    let join = Join {
        kind: kind_of(join_type),
        filter: filter
            .map(|filter| translate_filter(filter, plan.as_ref(), &sides, sides[0].len()))
            .transpose()?,
        may_reorder,
        ..Join::default()
    };
    let [build, probe] = sides.map(|side| side.into_iter().map(|column| column.ty));
    let types = join.layout().arrange(build, probe, join.layout().added.iter().copied());
    let columns = (0..).zip(types).map(|(at, ty)| Expr::column(ty, at)).collect();
    let output = select(columns, exec.and_then(|exec| exec.projection().as_deref()));

    let expressions = Vec::from_iter(filter.map(|filter| Arc::clone(filter.expression())));
    let mut details = vec![("join_type", Detail::text(join_type))];
    details.extend(expressions.iter().map(|filter| ("filter", Detail::Expr(Arc::clone(filter)))));
    let nodes = vec![Node::Join(join), output];
    Ok((Operator { nodes, details, expressions, ..Operator::default() }, inputs))
}

/// It gives the same rows, in no order.
pub fn as_hash_join(exec: &SortMergeJoinExec) -> Supported<HashJoinExec> {
    let (left, right) = (Arc::clone(exec.left()), Arc::clone(exec.right()));
    let builder = HashJoinExecBuilder::new(left, right, exec.on().into(), exec.join_type());
    Ok(builder
        .with_filter(exec.filter().clone())
        .with_null_equality(exec.null_equality())
        .build()?)
}
