//! Compares query results.

use std::cmp::Ordering;
use std::fmt;

use anyhow::{Result, ensure};
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float64Type, Schema};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};

/// The relative difference that adding floats in another order may make.
const ROUNDING: f64 = 1e-9;

#[derive(Debug)]
pub enum Cell {
    Null,
    Float(f64),
    /// Any other value, as Arrow prints it: in full.
    Exact(String),
}

pub struct Answer {
    types: Vec<DataType>,
    rows: Vec<Vec<Cell>>,
}

impl Answer {
    /// Neighbouring rows that are equal in the `sorted_by` columns may come in any order: with no
    /// columns that is all rows, and with `None` no rows.
    pub fn new(
        schema: &Schema,
        batches: &[RecordBatch],
        sorted_by: Option<&[usize]>,
    ) -> Result<Self> {
        let mut rows = Vec::new();
        for batch in batches {
            let first = rows.len();
            rows.resize_with(first + batch.num_rows(), Vec::new);
            for column in batch.columns() {
                rows[first..].iter_mut().zip(cells(column)?).for_each(|(row, cell)| row.push(cell));
            }
        }
        if let Some(columns) = sorted_by {
            for tied in rows.chunk_by_mut(|a, b| columns.iter().all(|&at| a[at].agrees(&b[at]))) {
                tied.sort_by(|a, b| compare_rows(a, b));
            }
        }
        Ok(Self { types: schema.fields().iter().map(|f| f.data_type().clone()).collect(), rows })
    }

    pub fn num_rows(&self) -> usize {
        self.rows.len()
    }

    pub fn has_floats(&self) -> bool {
        self.types.iter().any(DataType::is_floating)
    }

    /// Compares exactly, but for the rounding of floats.
    pub fn check(&self, expected: &Self) -> Result<()> {
        ensure!(self.types == expected.types, "types {:?}, not {:?}", self.types, expected.types);
        self.check_rows(&expected.rows, Cell::agrees)
    }

    pub fn check_rows<T: fmt::Debug>(
        &self,
        expected: &[Vec<T>],
        agrees: impl Fn(&Cell, &T) -> bool,
    ) -> Result<()> {
        let rows = self.rows.len();
        ensure!(rows == expected.len(), "{rows} rows, not {}", expected.len());
        for (number, (row, expected)) in (1..).zip(self.rows.iter().zip(expected)) {
            let is_same =
                row.len() == expected.len() && row.iter().zip(expected).all(|(a, b)| agrees(a, b));
            ensure!(is_same, "row {number} is {row:?}, not {expected:?}");
        }
        Ok(())
    }
}

fn cells(column: &ArrayRef) -> Result<Vec<Cell>> {
    if column.data_type().is_floating() {
        let floats = cast(column, &DataType::Float64)?;
        let floats = floats.as_primitive::<Float64Type>().iter();
        return Ok(floats.map(|float| float.map_or(Cell::Null, Cell::Float)).collect());
    }
    let (formatter, nulls) =
        (ArrayFormatter::try_new(column, &FormatOptions::new())?, column.logical_nulls());
    let cell = |row| match nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
        true => Cell::Null,
        false => Cell::Exact(formatter.value(row).to_string()),
    };
    Ok((0..column.len()).map(cell).collect())
}

/// Compares the exact columns first, so that rounding rarely decides the order.
fn compare_rows(a: &[Cell], b: &[Cell]) -> Ordering {
    fn exact(cell: &Cell) -> Option<&str> {
        if let Cell::Exact(text) = cell { Some(text) } else { None }
    }
    let float = |cell: &Cell| if let Cell::Float(x) = cell { Some(x.to_bits()) } else { None };
    let by_floats = || a.iter().map(float).cmp(b.iter().map(float));
    a.iter().map(exact).cmp(b.iter().map(exact)).then_with(by_floats)
}

impl Cell {
    fn agrees(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Exact(a), Self::Exact(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => {
                a.to_bits() == b.to_bits() || ((a - b) / a.abs().max(b.abs())).abs() <= ROUNDING
            }
            _ => false,
        }
    }
}
