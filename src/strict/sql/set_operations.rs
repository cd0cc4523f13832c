//! `EXCEPT ALL` and `INTERSECT ALL`, which DataFusion plans as a bare anti or semi join.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{JoinType, NullEquality, Result};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{Expr, ExprFunctionExt, Join, LogicalPlan, LogicalPlanBuilder, col};

const LEFT_COPY: &str = "__left_copy";
const RIGHT_COPY: &str = "__right_copy";

/// Numbers the copies of each row on both sides, so that one cancels or matches exactly one.
///
/// It takes a plan straight from SQL, where only a set operation makes a join whose NULLs match.
pub fn count_duplicates(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let mut join = match node {
        LogicalPlan::Join(join) if ignores_duplicates(&join) => join,
        _ => return Ok(Transformed::no(node)),
    };
    let columns = join.schema.columns().into_iter().map(Expr::Column);
    join.on.push((col(LEFT_COPY), col(RIGHT_COPY)));
    join.left = with_copy_numbers(join.left, LEFT_COPY)?;
    join.right = with_copy_numbers(join.right, RIGHT_COPY)?;
    let numbered = LogicalPlanBuilder::from(LogicalPlan::Join(join).recompute_schema()?);
    Ok(Transformed::yes(numbered.project(columns)?.build()?))
}

fn ignores_duplicates(join: &Join) -> bool {
    matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
        && join.null_equality == NullEquality::NullEqualsNull
        && !matches!(*join.left, LogicalPlan::Distinct(_))
        // A view's plan has been here before.
        && !join.schema.has_column_with_unqualified_name(LEFT_COPY)
}

fn with_copy_numbers(side: Arc<LogicalPlan>, name: &str) -> Result<Arc<LogicalPlan>> {
    let columns = side.schema().columns().into_iter().map(Expr::Column).collect();
    let number = row_number().partition_by(columns).build()?.alias(name);
    Ok(LogicalPlanBuilder::from(side).window([number])?.build()?.into())
}
