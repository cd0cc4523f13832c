//! SQL's aggregate functions, a file to each family, and what the registry holds for each.

pub mod approx_distinct;
pub mod average;
pub mod bivariate;
pub mod first_last;
pub mod general;
pub mod ordered;
mod primitives;
pub mod statistical;

use arrow::datatypes::DataType;
use datafusion::logical_expr::{AggregateUDF, AggregateUDFImpl};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use super::refusal::{Supported, refuse};
use super::types::{Signature, device_type};
use crate::column::Type;
use crate::ir::{Expr, Frame, Grouping, SortKey};

/// Recognises DataFusion's function. Never by name, since a user's function may take any name.
pub type Recognizer = fn(&AggregateUDF) -> bool;

pub struct AggregateFunction {
    pub is: Recognizer,
    pub signature: Signature,
    pub implementation: &'static dyn AggregateImpl,
}

pub fn is<T: AggregateUDFImpl>(udf: &AggregateUDF) -> bool {
    udf.inner().is::<T>()
}

/// The steps of DataFusion's `Accumulator`, composed of primitive aggregates.
///
/// `update` and `merge` add those to a grouping, and return the state as expressions over its
/// result. The state has DataFusion's own fields, so that either step can run on the CPU.
pub trait AggregateImpl {
    /// The state of a group of rows.
    fn update(&self, call: &AggregateCall, args: Arguments, grouping: &mut Grouping) -> Vec<Expr>;

    /// The state of a group of states.
    fn merge(&self, call: &AggregateCall, state: &[Expr], grouping: &mut Grouping) -> Vec<Expr>;

    fn evaluate(&self, _: &AggregateCall, state: &[Expr]) -> Supported<Expr> {
        Ok(state[0].clone())
    }

    fn order_by(&self) -> OrderBy {
        OrderBy::Never
    }

    /// For a function that needs each group's rows sorted. What is picked is then `update`'s argument.
    fn picker(&self) -> Option<Picker> {
        None
    }

    /// Whether it can give the call's result type.
    fn supports(&self, _: &AggregateCall) -> bool {
        true
    }

    fn ignores_duplicates(&self) -> bool {
        false
    }

    /// Whether it needs each value only once, even without `DISTINCT`.
    fn is_always_distinct(&self) -> bool {
        false
    }

    /// For such a function that keeps a HyperLogLog. `update` is then given each register's rank.
    fn hasher(&self, _: &AggregateCall) -> Option<Hasher> {
        None
    }

    /// False where the device cannot hold DataFusion's state, and keeps another.
    fn can_exchange_state(&self, _: &AggregateCall) -> bool {
        true
    }
}

/// Whether the calls that an implementation is for have an `ORDER BY`.
#[derive(Clone, Copy, PartialEq)]
pub enum OrderBy {
    Never,
    Optional,
    Required,
}

/// It is given the positions of the row's group. The first argument is NULL outside the `FILTER`.
pub type Picker = fn(&AggregateCall, &Arguments, Frame) -> Supported<Pick>;

/// Hashes a value of this type.
pub type Hasher = fn(Expr, &DataType) -> Expr;

/// A window's value for the first row of each group, when the group is sorted by `keys`.
pub struct Pick {
    pub keys: Vec<SortKey>,
    pub result: Expr,
}

/// A call's arguments, its `FILTER` and its `ORDER BY`, for one row.
pub struct Arguments {
    pub values: Vec<Expr>,
    pub filter: Option<Expr>,
    pub order: Vec<SortKey>,
}

impl Arguments {
    pub fn new(values: Vec<Expr>) -> Self {
        Self { values, filter: None, order: Vec::new() }
    }

    /// `value` in the rows that pass the filter, and NULL in the others.
    pub fn filtered(&self, value: Expr) -> Expr {
        self.filter.clone().into_iter().fold(value, Expr::only_if)
    }

    pub fn value(&self) -> Expr {
        self.filtered(self.values[0].clone())
    }
}

pub struct AggregateCall<'a> {
    pub expr: &'a AggregateFunctionExpr,
    pub implementation: &'static dyn AggregateImpl,
    /// The type of the first argument.
    pub input: DataType,
    pub output: DataType,
    pub is_grouped: bool,
}

impl AggregateCall<'_> {
    pub fn update(&self, args: Arguments, grouping: &mut Grouping) -> Vec<Expr> {
        self.implementation.update(self, args, grouping)
    }

    pub fn needs_sort(&self) -> bool {
        self.implementation.picker().is_some()
    }

    pub fn pick(&self, args: &Arguments, group: Frame) -> Supported<Pick> {
        self.implementation.picker().expect("it needs a sort")(self, args, group)
    }

    pub fn merge(&self, state: &[Expr], grouping: &mut Grouping) -> Vec<Expr> {
        self.implementation.merge(self, state, grouping)
    }

    pub fn evaluate(&self, state: &[Expr]) -> Supported<Expr> {
        self.implementation.evaluate(self, state)
    }

    pub fn is_distinct(&self) -> bool {
        self.implementation.is_always_distinct()
            || self.expr.is_distinct() && !self.implementation.ignores_duplicates()
    }

    pub fn hasher(&self) -> Option<Hasher> {
        self.implementation.hasher(self)
    }

    /// The types of the state as DataFusion's own operators exchange it.
    pub fn state_types(&self) -> Supported<Vec<Type>> {
        if self.is_distinct() || !self.implementation.can_exchange_state(self) {
            refuse!("the GPU cannot exchange the state of {} with another step", self.expr.name());
        }
        self.expr.state_fields()?.iter().map(|field| device_type(field.data_type())).collect()
    }
}
