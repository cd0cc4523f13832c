//! The rules for estimating row counts. The planner applies them to DataFusion's plans, and the
//! optimizer refines them with statistics where it has some.

use crate::ir::{Expr, Op, Selectivity};

/// Assumed of a source that does not know its size.
const UNKNOWN_ROWS: f64 = 1e7;
/// Assumed of a column without statistics, so an equality on one keeps one row in this many.
pub const DEFAULT_DISTINCT: f64 = 10.0;
/// Assumed of keys without statistics.
const GROUPS_PER_ROW: f64 = 0.25;

/// Selectivities, where statistics do not give one.
const COMPARISON: f64 = 1.0 / 3.0;
const PATTERN: f64 = 0.1;
const COMPUTED_EQUALITY: f64 = 0.05;
const OTHER: f64 = 0.5;
/// A negation is taken to keep at least this fraction of its rows.
const MIN_NEGATED: f64 = 0.1;

/// The estimated size of a relation. Its methods are the rules for columns without statistics.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cardinality {
    pub rows: f64,
    /// The rows that it would have if its tables had no filters.
    pub unfiltered: f64,
}

impl Cardinality {
    pub fn of_table(rows: Option<f64>) -> Self {
        let rows = rows.unwrap_or(UNKNOWN_ROWS);
        Self { rows, unfiltered: rows }
    }

    pub fn of_union(inputs: impl Iterator<Item = Self>) -> Self {
        inputs.fold(Self::default(), |sum, input| Self {
            rows: sum.rows + input.rows,
            unfiltered: sum.unfiltered + input.unfiltered,
        })
    }

    /// `None` stands for a predicate that has no translation.
    pub fn filter(self, predicate: Option<&Expr>) -> Self {
        let kept = predicate.map_or(OTHER, |test| selectivity(test, &|_| DEFAULT_DISTINCT));
        Self { rows: self.rows * kept, ..self }
    }

    /// Of an inner join, whose keys are taken to be unique in the smaller table.
    pub fn join(self, other: Self) -> Self {
        Self {
            rows: self.rows * other.rows / self.unfiltered.min(other.unfiltered).max(1.0),
            unfiltered: self.unfiltered.max(other.unfiltered),
        }
    }

    /// Of a whole aggregate that has keys.
    pub fn group(self) -> Self {
        Self::of_table(Some(GROUPS_PER_ROW * self.rows))
    }
}

pub fn selectivity(test: &Expr, distinct: &impl Fn(&Expr) -> f64) -> f64 {
    let each = || test.args.iter().map(|arg| selectivity(arg, distinct));
    let one_value = || {
        let fraction = test.args.iter().map(distinct).fold(1.0, f64::max).recip();
        // A function of a column may have far fewer values than the column.
        let is_plain = test.args.iter().all(|arg| arg.args.is_empty());
        if is_plain { fraction } else { fraction.max(COMPUTED_EQUALITY) }
    };
    match &test.op {
        Op::And => each().product(),
        Op::Or => each().sum::<f64>().min(1.0),
        Op::InList(list) => (list.len() as f64 * one_value()).min(1.0),
        Op::Call(function) => match function.selectivity {
            Selectivity::Negation => negated(selectivity(&test.args[0], distinct)),
            Selectivity::Equality => one_value(),
            Selectivity::Comparison => COMPARISON,
            Selectivity::Pattern => PATTERN,
            Selectivity::Unknown => OTHER,
        },
        _ => OTHER,
    }
}

pub fn negated(selectivity: f64) -> f64 {
    (1.0 - selectivity).max(MIN_NEGATED)
}
