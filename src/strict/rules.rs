//! Puts the fixed functions into a plan.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema, Result};
use datafusion::functions_aggregate::average::Avg;
use datafusion::functions_aggregate::sum::Sum;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, Cast, Expr, ExprSchemable, LogicalPlan, Operator, Projection, ScalarUDF, TryCast,
    WindowFunctionDefinition, cast,
};
use datafusion::optimizer::{AnalyzerRule, ApplyOrder, OptimizerConfig, OptimizerRule};

use super::{Checked, CheckedSum, FloatExtreme, Opaque};

/// Makes integer operators checked. It runs once types are settled, and before constants are folded.
#[derive(Debug)]
pub struct CheckArithmetic;

impl AnalyzerRule for CheckArithmetic {
    fn name(&self) -> &str {
        "check_arithmetic"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_up_with_subqueries(|node| rewrite_subexpressions(node, check_operator))
            .data()
    }
}

/// Hides the casts that give a local time its zone. DataFusion would drop one that is compared
/// with a literal, as if it did not change the instant.
#[derive(Debug)]
pub struct KeepZoneCasts;

impl AnalyzerRule for KeepZoneCasts {
    fn name(&self) -> &str {
        "keep_zone_casts"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_up_with_subqueries(|node| rewrite_subexpressions(node, hide_zone_cast))
            .data()
    }
}

fn hide_zone_cast(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    // DataFusion must see the cast to turn a correlated equality into a join.
    if let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = &mut expr
        && (left.contains_outer() || right.contains_outer())
    {
        for side in [left, right].into_iter().filter(|side| !side.contains_outer()) {
            if let Expr::ScalarFunction(call) = &mut **side
                && call.func.inner().is::<Opaque>()
            {
                **side = call.args.remove(0);
            }
        }
        return Ok(Transformed::yes(expr));
    }
    if let Expr::Cast(Cast { expr: time, field }) | Expr::TryCast(TryCast { expr: time, field }) =
        &expr
        && let DataType::Timestamp(_, Some(zone)) = field.data_type()
        && !["UTC", "+00:00"].contains(&&**zone)
        && matches!(time.get_type(schema)?, DataType::Timestamp(_, None))
    {
        return Ok(Transformed::yes(ScalarUDF::from(Opaque).call(vec![expr])));
    }
    Ok(Transformed::no(expr))
}

/// Replaces `sum`, `avg`, `min` and `max` where they can be wrong. It runs last, because
/// DataFusion's rule for `DISTINCT` arguments knows functions by their names.
#[derive(Debug)]
pub struct FixAggregates;

impl OptimizerRule for FixAggregates {
    fn name(&self) -> &str {
        "fix_aggregates"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        node: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let has_groups = match &node {
            LogicalPlan::Aggregate(aggregate) => !aggregate.group_expr.is_empty(),
            LogicalPlan::Window(_) => false,
            _ => return Ok(Transformed::no(node)),
        };
        let fixed =
            rewrite_subexpressions(node, |expr, schema| fix_call(expr, schema, has_groups))?;
        if fixed.transformed { fixed.map_data(with_types_kept) } else { Ok(fixed) }
    }
}

fn rewrite_subexpressions(
    node: LogicalPlan,
    rewrite: impl Fn(Expr, &DFSchema) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    rewrite_expressions(node, |expr, schema| expr.transform_up(|expr| rewrite(expr, schema)))
}

pub fn rewrite_expressions(
    node: LogicalPlan,
    rewrite: impl Fn(Expr, &DFSchema) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let schema = match &node {
        LogicalPlan::TableScan(scan) => {
            DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())?
        }
        _ => merge_schema(&node.inputs()),
    };
    let names = NamePreserver::new(&node);
    let rewrite_named = |expr: Expr| {
        let name = names.save(&expr);
        Ok(rewrite(expr, &schema)?.update_data(|expr| name.restore(expr)))
    };
    node.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(rewrite_named),
        _ => rewrite_named(expr),
    })
}

fn check_operator(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let is_integer = |operand: &Expr| match operand {
        // Asking each link of a long chain for its type would take cubic time.
        Expr::ScalarFunction(call) if call.func.inner().is::<Checked>() => Ok(true),
        _ => operand.get_type(schema).map(|data_type| data_type.is_integer()),
    };
    let (checked, operands) = match expr {
        Expr::Negative(operand) if is_integer(&operand)? => (Checked::Negate, vec![*operand]),
        Expr::BinaryExpr(binary) => {
            let checked = Checked::ALL.into_iter().find(|one| one.operator() == Some(binary.op));
            match checked {
                Some(checked) if is_integer(&binary.right)? && is_integer(&binary.left)? => {
                    (checked, chain(checked, binary))
                }
                _ => return Ok(Transformed::no(Expr::BinaryExpr(binary))),
            }
        }
        _ => return Ok(Transformed::no(expr)),
    };
    Ok(Transformed::yes(ScalarUDF::from(checked).call(operands)))
}

fn chain(checked: Checked, BinaryExpr { left, right, .. }: BinaryExpr) -> Vec<Expr> {
    let mut operands = match *left {
        Expr::ScalarFunction(call) if call.func.inner().downcast_ref() == Some(&checked) => {
            call.args
        }
        left => vec![left],
    };
    operands.push(*right);
    operands
}

fn fix_call(mut expr: Expr, schema: &DFSchema, has_groups: bool) -> Result<Transformed<Expr>> {
    let (function, args) = match &mut expr {
        Expr::AggregateFunction(call) => (&mut call.func, &mut call.params.args),
        Expr::WindowFunction(call) => match &mut call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => (function, &mut call.params.args),
            WindowFunctionDefinition::WindowUDF(_) => return Ok(Transformed::no(expr)),
        },
        _ => return Ok(Transformed::no(expr)),
    };
    let [argument] = &mut args[..] else { return Ok(Transformed::no(expr)) };
    let input = argument.get_type(schema)?;
    let extreme = FloatExtreme::both().into_iter().find(|extreme| extreme.0 == *function);
    if function.inner().is::<Sum>() && CheckedSum::is_needed_for(&input) {
        *function = Arc::new(CheckedSum::default().into());
    } else if function.inner().is::<Avg>() && matches!(input, DataType::Duration(_)) {
        // The sum inside an average of decimals has 128 bits.
        *argument = cast(cast(argument.clone(), DataType::Int64), DataType::Decimal128(19, 0));
    } else if function.inner().is::<Avg>() && input.is_null() {
        *argument = cast(argument.clone(), DataType::Float64);
    } else if let Some(extreme) = extreme.filter(|_| has_groups && input.is_floating()) {
        *function = Arc::new(extreme.into());
    } else {
        return Ok(Transformed::no(expr));
    }
    Ok(Transformed::yes(expr))
}

/// Casts the averages of durations back from decimals.
fn with_types_kept(node: LogicalPlan) -> Result<LogicalPlan> {
    let declared = Arc::clone(node.schema());
    let node = node.recompute_schema()?;
    if node.schema().logically_equivalent_names_and_types(&declared) {
        return Ok(node);
    }
    let columns = declared.iter().zip(node.schema().fields()).map(|((table, field), given)| {
        let column = Expr::Column(Column::from((table, field)));
        if given.data_type() == field.data_type() {
            return column;
        }
        cast(cast(column, DataType::Int64), field.data_type().clone())
            .alias_qualified(table.cloned(), field.name())
    });
    Ok(LogicalPlan::Projection(Projection::try_new(columns.collect(), Arc::new(node))?))
}
