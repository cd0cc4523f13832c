//! Translates the arguments and the `FILTER` of an aggregate call.

use std::sync::Arc;

use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::CaseExpr;
use datafusion::physical_expr_common::physical_expr::is_volatile;

use crate::column::Type;
use crate::functions::{AggregateCall, Arguments, Supported, refuse};
use crate::planner::host_columns::HostColumns;

pub fn translate(
    call: &AggregateCall,
    filter: Option<&PhysicalExprRef>,
    input: &mut HostColumns,
) -> Supported<Arguments> {
    let mut values = Vec::new();
    for argument in call.expr.expressions() {
        values.push(match (input.on_device(&argument), filter) {
            (Some(value), _) => value,
            (None, None) => input.on_host(argument)?,
            (None, Some(filter)) if is_volatile(filter) => {
                refuse!("{filter} would be evaluated twice")
            }
            // An argument may fail on a row that the filter keeps from it.
            (None, Some(filter)) => {
                let guarded = CaseExpr::try_new(None, vec![(Arc::clone(filter), argument)], None)?;
                input.on_host(Arc::new(guarded))?
            }
        });
    }
    if values.len() > 1 && call.is_distinct() {
        refuse!("{} has no GPU implementation", call.expr.name());
    }
    let filter = filter.map(|filter| input.anywhere(filter)).transpose()?;
    Ok(Arguments { values, filter: filter.map(|filter| filter.converted(Type::Bool)) })
}
