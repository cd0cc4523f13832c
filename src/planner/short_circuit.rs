//! Short-circuit evaluation of `AND` and `OR` on the CPU, row by row.
//!
//! Whether DataFusion skips the right side depends on the batch, and a CPU operator beside a GPU
//! operator gets different batches. Skipping row by row never fails on a row that DataFusion skips.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{and_kleene, cast, or_kleene};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::BinaryExpr;
use datafusion::physical_expr::{PhysicalExprRef, conjunction_opt, split_conjunction};
use datafusion::physical_expr_common::physical_expr::{fmt_sql, is_volatile};
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ColumnarValue, ExecutionPlan, PhysicalExpr};

use super::physical::{has_expression, may_fail};
use crate::functions::{Supported, refuse};
use crate::operators::PlanRef;

pub fn expression(expr: &PhysicalExprRef) -> Result<PhysicalExprRef> {
    let replace = |term| {
        Ok(match replacement(&term) {
            Some(replaced) => Transformed::yes(Arc::new(replaced) as PhysicalExprRef),
            None => Transformed::no(term),
        })
    };
    Arc::clone(expr).transform_up(replace).data()
}

pub fn join_filter(filter: &JoinFilter) -> Result<JoinFilter> {
    let (columns, schema) = (filter.column_indices().into(), Arc::clone(filter.schema()));
    Ok(JoinFilter::new(expression(filter.expression())?, columns, schema))
}

/// For a CPU operator with a GPU operator somewhere below it.
pub fn operator(plan: PlanRef) -> Supported<PlanRef> {
    if !has_expression(plan.as_ref(), depends_on_batches) {
        return Ok(plan);
    }
    match rebuild(&plan)? {
        Some(rebuilt) if rebuilt.schema() == plan.schema() => Ok(rebuilt),
        _ => refuse!(
            "the {} above it has an AND or OR that could fail on other batches",
            plan.name()
        ),
    }
}

fn replacement(term: &PhysicalExprRef) -> Option<ShortCircuitExpr> {
    let binary = term.downcast_ref::<BinaryExpr>()?;
    (binary.op().is_logic_operator() && may_fail(binary.right())).then(|| ShortCircuitExpr {
        decisive: *binary.op() == Operator::Or,
        sides: [binary.left(), binary.right()].map(Arc::clone),
    })
}

fn depends_on_batches(expr: &PhysicalExprRef) -> bool {
    expr.exists(|term| Ok(replacement(term).is_some())).unwrap_or(true)
}

/// `None` if the operator's expressions cannot be replaced.
fn rebuild(plan: &PlanRef) -> Result<Option<PlanRef>> {
    Ok(Some(if let Some(exec) = plan.downcast_ref::<FilterExec>() {
        Arc::new(filter(exec)?)
    } else if let Some(exec) = plan.downcast_ref::<ProjectionExec>() {
        let items =
            exec.expr().iter().map(|item| Ok((expression(&item.expr)?, item.alias.clone())));
        let (items, input) = (items.collect::<Result<Vec<_>>>()?, Arc::clone(exec.input()));
        Arc::new(ProjectionExec::try_new_with_schema_metadata(items, input, &plan.schema())?)
    } else if let Some(exec) = plan.downcast_ref::<HashJoinExec>()
        && !exec.on().iter().flat_map(|(build, probe)| [build, probe]).any(depends_on_batches)
    {
        exec.builder().with_filter(exec.filter().map(join_filter).transpose()?).build_exec()?
    } else if let Some(exec) = plan.downcast_ref::<NestedLoopJoinExec>() {
        Arc::new(NestedLoopJoinExec::try_new(
            Arc::clone(exec.left()),
            Arc::clone(exec.right()),
            exec.filter().map(join_filter).transpose()?,
            exec.join_type(),
            exec.projection().as_deref().map(Vec::from),
        )?)
    } else {
        return Ok(None);
    }))
}

/// Operators above may rely on a filter's equalities, which DataFusion finds only under its own
/// `AND`. So a second filter, which every row passes, states them again.
fn filter(exec: &FilterExec) -> Result<FilterExec> {
    let predicate = expression(exec.predicate())?;
    let is_equality = |term: &&PhysicalExprRef| {
        let binary = term.downcast_ref::<BinaryExpr>();
        binary.is_some_and(|binary| *binary.op() == Operator::Eq) && !is_volatile(term)
    };
    let equalities = split_conjunction(exec.predicate()).into_iter().filter(is_equality);
    let Some(equalities) = conjunction_opt(equalities.map(expression).collect::<Result<Vec<_>>>()?)
    else {
        return FilterExecBuilder::from(exec).with_predicate(predicate).build();
    };
    let first = FilterExecBuilder::new(predicate, Arc::clone(exec.input()))
        .with_batch_size(exec.batch_size())
        .with_fetch(exec.fetch());
    FilterExecBuilder::from(exec)
        .with_input(Arc::new(first.build()?))
        .with_predicate(equalities)
        .build()
}

/// `AND` or `OR` that skips its right side row by row, as the GPU's does.
/// Unlike a `CASE` with the same meaning, it evaluates each side once.
#[derive(Debug, PartialEq, Eq, Hash)]
struct ShortCircuitExpr {
    /// The value of one side that settles the result: false for `AND`, and true for `OR`.
    decisive: bool,
    sides: [PhysicalExprRef; 2],
}

impl fmt::Display for ShortCircuitExpr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [left, right] = &self.sides;
        write!(f, "({left}) {} ({right})", if self.decisive { "OR ELSE" } else { "AND THEN" })
    }
}

impl PhysicalExpr for ShortCircuitExpr {
    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn nullable(&self, schema: &Schema) -> Result<bool> {
        Ok(self.sides[0].nullable(schema)? || self.sides[1].nullable(schema)?)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let truths = |value: ColumnarValue| -> Result<BooleanArray> {
            let array = value.into_array(batch.num_rows())?;
            Ok(cast(&array, &DataType::Boolean)?.as_boolean().clone())
        };
        let left = truths(self.sides[0].evaluate(batch)?)?;
        let mut is_open = if self.decisive { !left.values() } else { left.values().clone() };
        if let Some(nulls) = left.nulls() {
            is_open = &is_open | &!nulls.inner();
        }
        if is_open.count_set_bits() == 0 {
            return Ok(ColumnarValue::Array(Arc::new(left)));
        }
        let right = truths(self.sides[1].evaluate_selection(batch, &is_open.into())?)?;
        let combine = if self.decisive { or_kleene } else { and_kleene };
        Ok(ColumnarValue::Array(Arc::new(combine(&left, &right)?)))
    }

    fn children(&self) -> Vec<&PhysicalExprRef> {
        self.sides.iter().collect()
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<PhysicalExprRef>,
    ) -> Result<PhysicalExprRef> {
        match children.try_into() {
            Ok(sides) => Ok(Arc::new(Self { decisive: self.decisive, sides })),
            Err(_) => internal_err!("{self} has two sides"),
        }
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [left, right] = self.sides.each_ref().map(|side| fmt_sql(side.as_ref()));
        write!(f, "({left}) {} ({right})", if self.decisive { "OR" } else { "AND" })
    }
}
