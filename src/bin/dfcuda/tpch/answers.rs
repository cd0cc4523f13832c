//! Compares query results.

use std::cmp::Ordering;
use std::fmt;

use anyhow::{Result, bail, ensure};
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float64Type, Schema};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};

/// The relative difference that adding floats in another order may make.
const ROUNDING: f64 = 1e-9;

#[derive(Debug)]
enum Cell {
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

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn has_floats(&self) -> bool {
        self.types.iter().any(DataType::is_floating)
    }

    /// Exactly, but for the rounding of floats.
    pub fn check(&self, expected: &Self) -> Result<()> {
        ensure!(self.types == expected.types, "types {:?}, not {:?}", self.types, expected.types);
        self.check_rows(&expected.rows, Cell::agrees)
    }

    /// Against the TPC's published answer, whose numbers have two decimals. A final `??` stands for
    /// two digits that are not known.
    pub fn check_official(&self, rows: &[Vec<String>]) -> Result<()> {
        let checked = self.check_rows(rows, |cell, official| cell.rounds_to(official));
        checked.or_else(|difference| bail!("the answer is not the official one: {difference}"))
    }

    fn check_rows<T: fmt::Debug>(
        &self,
        expected: &[Vec<T>],
        agrees: impl Fn(&Cell, &T) -> bool,
    ) -> Result<()> {
        ensure!(self.len() == expected.len(), "{} rows, not {}", self.len(), expected.len());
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

/// By the exact columns first, so that rounding rarely decides the order.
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

    /// A value with more decimals than the official one was computed, and TPC-H lets a sum be off
    /// by 100 and a ratio by 1%, after rounding to cents. Both limits are applied to both.
    fn rounds_to(&self, official: &str) -> bool {
        let text = match self {
            Self::Null => return false,
            Self::Float(float) => format!("{float:.6}"),
            Self::Exact(text) => text.trim().to_owned(),
        };
        let decimals = |number: &str| number.split_once('.').map_or(0, |(_, digits)| digits.len());
        match (text.parse::<f64>(), official.parse::<f64>()) {
            (Ok(ours), Ok(theirs)) if decimals(&text) > 2 => {
                ((ours * 100.0).round() / 100.0 - theirs).abs() <= (theirs.abs() / 100.0).min(100.0)
            }
            (Ok(ours), Ok(theirs)) => ours == theirs,
            _ if official.ends_with("??") => {
                text.get(..text.len().saturating_sub(2)) == official.strip_suffix("??")
            }
            _ => text == official,
        }
    }
}
