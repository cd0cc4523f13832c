//! Any immutable expression of one dictionary-coded column. The CPU computes it once for each entry,
//! and a kernel looks the result up by the row's code.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, RecordBatch, new_null_array};
use arrow::compute::{cast, concat};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::Volatility;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr,
    Literal, NegativeExpr, NotExpr, TryCastExpr,
};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};

use crate::Gpu;
use crate::column::{ColumnLoader, ResidentColumn, Type, is_row_encoded};
use crate::device::Stream;
use crate::ir::{Expr, Op, fetch};
use crate::operators::PlanRef;
use crate::planner::dictionaries::entries_of;

/// `None` also if it fails on some entry, which no row may have. The CPU then sees only the rows.
pub fn translate(expr: &PhysicalExprRef, origins: &[(&PlanRef, usize)]) -> Option<Expr> {
    let [column] = &Vec::from_iter(collect_columns(expr))[..] else { return None };
    let &(input, at) = origins.get(column.index())?;
    let (gpu, entries) = entries_of(input, at)?;
    let data_type = input.schema().field(at).data_type().clone();
    if is_row_encoded(&data_type) || expr.exists(|term| Ok(!is_immutable(term))).ok()? {
        return None;
    }
    let log = |error: &_| log::info!("{expr} is not computed for a dictionary's entries: {error}");
    let strings = entries.statistics.entries.as_ref()?;
    let results = evaluate(expr, strings, &data_type).inspect_err(log).ok()?;
    Type::of(results.data_type())?;
    let results = Arc::new(upload(gpu, results).inspect_err(log).ok()?);

    let count = Expr::count(entries.rows);
    let operands = [Expr::column(Type::Text, column.index()), count.clone()];
    let code = Expr::new(Type::U32, Op::Code(Arc::clone(entries)), operands);
    Some(fetch(&results, code.clone().if_else(code.is_not_null(), count)))
}

fn is_immutable(term: &PhysicalExprRef) -> bool {
    match term.downcast_ref::<ScalarFunctionExpr>() {
        Some(call) => call.fun().signature().volatility == Volatility::Immutable,
        None => {
            term.is::<Column>()
                || term.is::<Literal>()
                || term.is::<BinaryExpr>()
                || term.is::<CaseExpr>()
                || term.is::<CastExpr>()
                || term.is::<TryCastExpr>()
                || term.is::<InListExpr>()
                || term.is::<IsNullExpr>()
                || term.is::<IsNotNullExpr>()
                || term.is::<LikeExpr>()
                || term.is::<NegativeExpr>()
                || term.is::<NotExpr>()
        }
    }
}

/// For each entry, and then for NULL.
fn evaluate(
    expr: &PhysicalExprRef,
    entries: &BinaryArray,
    data_type: &DataType,
) -> Result<ArrayRef> {
    let values = cast(&concat(&[entries, &new_null_array(&DataType::Binary, 1)])?, data_type)?;
    let batch = RecordBatch::try_from_iter([("entry", values)])?;
    let of_entry = Arc::clone(expr).transform_up(|term| match term.is::<Column>() {
        true => Ok(Transformed::yes(Arc::new(Column::new("entry", 0)) as PhysicalExprRef)),
        false => Ok(Transformed::no(term)),
    })?;
    of_entry.data.evaluate(&batch)?.into_array(batch.num_rows())
}

fn upload(gpu: &Gpu, values: ArrayRef) -> Result<ResidentColumn> {
    let loader =
        ColumnLoader::new(&Stream::new(gpu)?, values.data_type()).expect("it has the type");
    loader.add((0, 0), &[RecordBatch::try_from_iter([("", values)])?], 0)?;
    Ok(loader.finish()?)
}
