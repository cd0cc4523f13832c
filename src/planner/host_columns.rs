//! The expressions that the GPU cannot evaluate. A CPU projection just below their operator, which
//! sees the same rows, computes them as extra columns.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::physical_expr::expressions::{Column, IsNotNullExpr, lit};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::projection::ProjectionExec;

use super::expr::{Translator, for_grouping};
use super::short_circuit;
use crate::column::value_type;
use crate::functions::{Refusal, Supported, device_type, refuse};
use crate::ir::{Expr, SortKey};
use crate::operators::{Operator, PlanRef};

/// The extra columns' names start with this.
pub const HOST_COLUMN: &str = "__cpu_";

/// A GPU operator, and its inputs.
pub type Translated = (Operator, Vec<HostColumns>);

/// One input of a GPU operator, with the extra columns that the CPU computes for it.
pub struct HostColumns {
    pub input: PlanRef,
    /// Whether a single partition's rows must come in DataFusion's order.
    pub needs_order: bool,
    schema: SchemaRef,
    computed: Vec<PhysicalExprRef>,
    /// The input's own, then those.
    columns: Vec<Expr>,
    /// The input's own columns that the GPU reads.
    read: HashSet<usize>,
    /// The number of terms in the expressions that the GPU evaluates.
    terms: usize,
}

impl HostColumns {
    pub fn new(input: &PlanRef) -> Supported<Self> {
        let schema = input.schema();
        let columns = device_columns(&schema)?;
        let (computed, read) = Default::default();
        Ok(Self {
            input: Arc::clone(input),
            needs_order: false,
            schema,
            computed,
            columns,
            read,
            terms: 0,
        })
    }

    /// The input's own columns.
    pub fn read_all(&mut self) -> Supported<Vec<Expr>> {
        self.read.extend(0..self.schema.fields().len());
        device_columns(&self.schema)
    }

    /// Those so far. One of the input's own is NULL unless something reads it.
    pub fn columns(&self) -> Vec<Expr> {
        self.columns.clone()
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    pub fn is_empty(&self) -> bool {
        self.computed.is_empty()
    }

    /// `None` if the GPU cannot evaluate it.
    pub fn on_device(&mut self, expr: &PhysicalExprRef) -> Option<Expr> {
        let mut translator = Translator::new(&self.schema).over(&self.input);
        translator.terms = self.terms;
        let log = |reason: &Refusal| log::info!("the CPU computes a column: {reason}");
        let translated = translator.translate(expr).inspect_err(log).ok()?;
        self.terms = translator.terms;
        self.read.extend(collect_columns(expr).iter().map(Column::index));
        Some(translated)
    }

    pub fn on_host(&mut self, expr: PhysicalExprRef) -> Supported<Expr> {
        let column = Expr::column(device_type(&expr.data_type(&self.schema)?)?, self.width());
        self.computed.push(short_circuit::expression(&expr)?);
        self.columns.push(column.clone());
        Ok(column)
    }

    pub fn on_device_or_host(&mut self, expr: &PhysicalExprRef) -> Supported<Expr> {
        self.on_device(expr).map_or_else(|| self.on_host(Arc::clone(expr)), Ok)
    }

    pub fn sort_key(&mut self, key: &PhysicalSortExpr) -> Supported<SortKey> {
        // The row format places a nested value's own NULLs otherwise than a sort does.
        let data_type = key.expr.data_type(&self.schema)?;
        if value_type(&data_type).is_nested() || matches!(data_type, DataType::RunEndEncoded(..)) {
            refuse!("the GPU cannot sort by {data_type}");
        }
        Ok(SortKey { value: self.on_device_or_host(&key.expr)?, options: key.options })
    }

    pub fn join_key(&mut self, key: &PhysicalExprRef, data_type: &DataType) -> Supported<Expr> {
        let value = for_grouping(self.on_device_or_host(key)?, data_type);
        if !matches!(data_type, DataType::Union(..)) {
            return Ok(value);
        }
        if is_volatile(key) {
            refuse!("{key} would be evaluated twice");
        }
        // The NULL of each of a union's members is a group of its own, but to a join all are NULL.
        Ok(value.only_if(self.on_host(Arc::new(IsNotNullExpr::new(Arc::clone(key))))?))
    }

    /// Puts the projection, if one is needed, on the rewritten input.
    pub fn add_to(&self, input: PlanRef) -> Result<PlanRef> {
        if self.is_empty() {
            return Ok(input);
        }
        // A column that only the projection needs keeps its place, with nothing to upload.
        let own = self.schema.fields().iter().enumerate().map(|(index, field)| {
            let column = Arc::new(Column::new(field.name(), index));
            let expr = if self.read.contains(&index) { column } else { lit(ScalarValue::Null) };
            (expr, field.name().clone())
        });
        let computed =
            (1..).zip(&self.computed).map(|(n, it)| (it.clone(), format!("{HOST_COLUMN}{n}")));
        Ok(Arc::new(ProjectionExec::try_new(own.chain(computed).collect::<Vec<_>>(), input)?))
    }
}

/// `None` if the GPU could compute it by itself, but not in its place.
#[cfg(feature = "connection")]
pub fn host_column_reason(expr: &PhysicalExprRef, schema: &Schema) -> Option<String> {
    Translator::new(schema).translate(expr).err().map(|reason| reason.0)
}

pub fn device_columns(schema: &Schema) -> Supported<Vec<Expr>> {
    let columns = schema.fields().iter().enumerate().map(|(index, field)| {
        let named = |reason| Refusal(format!("{reason}, which column {} has", field.name()));
        Ok(Expr::column(device_type(field.data_type()).map_err(named)?, index))
    });
    columns.collect()
}
