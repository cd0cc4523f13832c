//! Whether an expression could fail on some row. If in doubt, the answer is yes.

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, Column, DynamicFilterPhysicalExpr, InListExpr, IsNotNullExpr, IsNullExpr,
    LikeExpr, Literal, NotExpr,
};
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_plan::ExecutionPlan;

use super::physical::has_expression;

pub fn may_fail(expr: &PhysicalExprRef) -> bool {
    expr.exists(|term| Ok(!never_fails_itself(term))).unwrap_or(true)
}

/// Whether an expression of `plan`, or of any operator below it, may fail.
pub fn plan_may_fail(plan: &dyn ExecutionPlan) -> bool {
    has_expression(plan, may_fail)
        || plan.children().iter().any(|child| plan_may_fail(child.as_ref()))
}

fn never_fails_itself(term: &PhysicalExprRef) -> bool {
    use Operator::*;
    if let Some(binary) = term.downcast_ref::<BinaryExpr>() {
        return matches!(
            binary.op(),
            And | Or | Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom
        );
    }
    term.is::<Column>()
        || term.is::<Literal>()
        || term.is::<ScalarSubqueryExpr>()
        || term.is::<DynamicFilterPhysicalExpr>()
        || term.is::<NotExpr>()
        || term.is::<IsNullExpr>()
        || term.is::<IsNotNullExpr>()
        || term.is::<CaseExpr>()
        || term.is::<InListExpr>()
        || term.downcast_ref::<LikeExpr>().is_some_and(|like| like.pattern().is::<Literal>())
}
