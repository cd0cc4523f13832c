//! Makes arithmetic on narrow integers 64 bits wide, so that `SMALLINT * SMALLINT` has room.
//! A `sum` of a column that has no values, and so no type, gets that width too.
//!
//! It happens while SQL is planned, so that views, subqueries and `INSERT` see the result's type.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannerResult, RawAggregateExpr, RawBinaryExpr, RawWindowExpr,
};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, DmlStatement, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator,
    ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, WriteOp,
};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::BinaryOperator;

pub async fn plan(statement: Statement, state: &SessionState) -> Result<LogicalPlan> {
    match plan_arithmetic(statement.clone(), state).await {
        // A planner of calls cannot see types, so it is used only once one is known to be missing.
        Err(error) if error.to_string().contains("SUM not supported for Null") => {
            let mut widening = state.clone();
            widening.register_expr_planner(Arc::new(WideSums))?;
            plan_arithmetic(statement, &widening).await
        }
        outcome => outcome,
    }
}

async fn plan_arithmetic(statement: Statement, state: &SessionState) -> Result<LogicalPlan> {
    let mut widening = state.clone();
    widening.register_expr_planner(Arc::new(WideOperands))?;
    let plan = widening.statement_to_plan(statement.clone()).await?;
    // DataFusion cannot run these once two of their casts are the same.
    if let LogicalPlan::Dml(DmlStatement { op: WriteOp::Update | WriteOp::Delete, .. }) = plan {
        return state.statement_to_plan(statement).await;
    }
    // A few names, such as a window's, quote their expression in full.
    let shows = |field: &FieldRef| field.name().contains("wide(");
    if !plan.exists(|node| Ok(node.schema().fields().iter().any(shows)))? {
        return Ok(plan);
    }
    with_names_of(plan, &state.statement_to_plan(statement).await?)
}

/// The two are plans of one statement.
fn with_names_of(plan: LogicalPlan, other: &LogicalPlan) -> Result<LogicalPlan> {
    use LogicalPlan::{Analyze, Copy, Ddl, Dml, Explain, Statement};
    if let Analyze(_) | Copy(_) | Ddl(_) | Dml(_) | Explain(_) | Statement(_) = plan {
        let rename = |rows| with_names_of(rows, other.inputs()[0]).map(Transformed::yes);
        return plan.map_children(rename).data();
    }
    let columns = plan.schema().columns().into_iter().zip(other.schema().columns());
    let renamed = columns.map(|(own, other)| match own == other {
        true => Expr::Column(own),
        false => Expr::Column(own).alias_qualified(other.relation, other.name),
    });
    LogicalPlanBuilder::from(plan).project(renamed)?.build()
}

fn is_narrow(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => is_narrow(values),
        _ => data_type.is_integer() && data_type.primitive_width() < Some(8),
    }
}

#[derive(Debug)]
struct WideOperands;

impl ExprPlanner for WideOperands {
    fn plan_binary_op(
        &self,
        mut expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::{Minus, Multiply, PGBitwiseShiftLeft, Plus};
        let is_narrow = |operand: &Expr| match operand {
            // It has been here already, and a long chain's type takes long to find.
            Expr::BinaryExpr(binary) if matches!(binary.op, Operator::Plus | Operator::Minus) => {
                false
            }
            _ => operand.get_type(schema).is_ok_and(|data_type| is_narrow(&data_type)),
        };
        if matches!(expr.op, Plus | Minus | Multiply | PGBitwiseShiftLeft)
            && is_narrow(&expr.right)
            && is_narrow(&expr.left)
        {
            expr.left = ScalarUDF::from(Wide::Narrow).call(vec![expr.left]);
        }
        Ok(PlannerResult::Original(expr))
    }
}

#[derive(Debug)]
struct WideSums;

impl ExprPlanner for WideSums {
    fn plan_aggregate(
        &self,
        mut call: RawAggregateExpr,
    ) -> Result<PlannerResult<RawAggregateExpr>> {
        widen_summand(call.func.name(), &mut call.args);
        Ok(PlannerResult::Original(call))
    }

    fn plan_window(&self, mut call: RawWindowExpr) -> Result<PlannerResult<RawWindowExpr>> {
        widen_summand(call.func_def.name(), &mut call.args);
        Ok(PlannerResult::Original(call))
    }
}

fn widen_summand(function: &str, args: &mut [Expr]) {
    if let ("sum", [summand]) = (function, args) {
        *summand = ScalarUDF::from(Wide::Null).call(vec![summand.clone()]);
    }
}

/// A cast to `BIGINT`, if its argument is still a narrow integer, or still NULL, once types are
/// settled. The column of a union may yet turn out to be a float.
#[derive(Debug, PartialEq, Eq, Hash)]
enum Wide {
    Narrow,
    Null,
}

impl ScalarUDFImpl for Wide {
    fn name(&self) -> &str {
        "wide"
    }

    fn schema_name(&self, args: &[Expr]) -> Result<String> {
        Ok(args[0].schema_name().to_string())
    }

    fn signature(&self) -> &Signature {
        static OWN: LazyLock<Signature> =
            LazyLock::new(|| Signature::user_defined(Volatility::Immutable));
        &OWN
    }

    fn coerce_types(&self, arg_types: &[DataType]) -> Result<Vec<DataType>> {
        Ok(vec![self.return_type(arg_types)?])
    }

    fn return_type(&self, arg_types: &[DataType]) -> Result<DataType> {
        let own = &arg_types[0];
        let applies = if *self == Self::Null { own.is_null() } else { is_narrow(own) };
        Ok(if applies { DataType::Int64 } else { own.clone() })
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::clone(&args.arg_fields[0]))
    }

    /// `PREPARE` simplifies before types are settled.
    fn simplify(&self, mut args: Vec<Expr>, info: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let wide = self.return_type(&[info.get_data_type(&args[0])?])?;
        Ok(ExprSimplifyResult::Simplified(args.remove(0).cast_to(&wide, info.schema())?))
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(call.args.remove(0))
    }
}
