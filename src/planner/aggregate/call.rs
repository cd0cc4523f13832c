//! One aggregate function as a query calls it: its arguments, its filter and its state.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::CaseExpr;
use datafusion::physical_expr_common::physical_expr::is_volatile;

use super::recipe::Recipe;
use crate::column::Type;
use crate::functions::{Supported, device_type, refuse};
use crate::ir::Expr;
use crate::planner::host_columns::HostColumns;

pub struct Call<'a> {
    pub aggregate: &'a AggregateFunctionExpr,
    pub recipe: Recipe,
    pub input: DataType,
    /// Over the columns that the nodes so far give.
    pub state: Vec<Expr>,
}

impl Call<'_> {
    pub fn is_distinct(&self) -> bool {
        self.aggregate.is_distinct() && !self.recipe.is_idempotent()
    }

    /// Of the state as DataFusion's own operators exchange it.
    pub fn state_types(&self) -> Supported<Vec<Type>> {
        if self.is_distinct() || matches!(self.recipe, Recipe::Mean { is_wide: true, .. }) {
            refuse!(
                "the GPU cannot exchange the state of {} with another step",
                self.aggregate.name()
            );
        }
        self.aggregate.state_fields()?.iter().map(|field| device_type(field.data_type())).collect()
    }

    /// Returns the argument and the filter. Only `count` has several, and asks if none is NULL.
    pub fn operands(
        &self,
        filter: Option<&PhysicalExprRef>,
        input: &mut HostColumns,
    ) -> Supported<(Expr, Option<Expr>)> {
        let mut values = Vec::new();
        for argument in self.aggregate.expressions() {
            values.push(match (input.on_device(&argument), filter) {
                (Some(value), _) => value,
                (None, None) => input.on_host(argument)?,
                (None, Some(filter)) if is_volatile(filter) => {
                    refuse!("{filter} would be evaluated twice")
                }
                // An argument may fail on a row that the filter keeps from it.
                (None, Some(filter)) => {
                    let guarded =
                        CaseExpr::try_new(None, vec![(Arc::clone(filter), argument)], None)?;
                    input.on_host(Arc::new(guarded))?
                }
            });
        }
        if values.len() > 1 && (self.is_distinct() || !matches!(self.recipe, Recipe::Count)) {
            refuse!("{} has no GPU implementation", self.aggregate.name());
        }
        let value =
            values.into_iter().reduce(|value, other| value.only_if(other.tested_for_value()));
        let filter = filter.map(|filter| input.anywhere(filter)).transpose()?;
        Ok((
            value.expect("a call has an argument"),
            filter.map(|filter| filter.converted(Type::Bool)),
        ))
    }
}
