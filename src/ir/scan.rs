//! The leaves of a plan. Each kind of source is a constructor, which says what is known of it.

use std::sync::Arc;

use super::expr::{Expr, Op, RowVariable};
use super::program::Source;
use super::properties::Interval;
use crate::column::{Encoding, ResidentColumn, Statistics, Type};

#[derive(Clone, Debug)]
pub struct Scan {
    /// What the join order calls it in `EXPLAIN`.
    pub name: String,
    pub source: Source,
    /// How a pipeline reads each column from the source.
    pub columns: Vec<Expr>,
    /// `None` also if the scan must not run sooner or later than DataFusion would run it.
    pub rows: Option<usize>,
    pub statistics: Option<Vec<Statistics>>,
    /// Without those, a guess at the distinct values of some columns. No result may depend on it.
    pub distinct: Vec<Option<usize>>,
    /// The columns by whose values it can skip parts of its files.
    pub prunable: Vec<usize>,
    /// Whether it is large, and the host can drop its rows by a join's keys.
    pub has_prefilter: bool,
    /// Whether its rows reach the host in their order, unless a later node gives that up.
    pub keeps_order: bool,
}

/// Equal scans give the same rows. The other fields only describe those.
impl PartialEq for Scan {
    fn eq(&self, other: &Self) -> bool {
        (self.source, &self.columns, self.keeps_order)
            == (other.source, &other.columns, other.keeps_order)
    }
}

impl Scan {
    /// Of the batches of a CPU plan, which is the region's input with this number.
    pub fn host(name: String, input: usize, types: &[Type], rows: Option<usize>) -> Self {
        let columns = (0..).zip(types).map(|(at, &ty)| Expr::leaf(ty, Op::Uploaded(at))).collect();
        let source = Source::Host(input);
        Self {
            name,
            source,
            columns,
            rows,
            statistics: None,
            distinct: Vec::new(),
            prunable: Vec::new(),
            has_prefilter: false,
            keeps_order: true,
        }
    }

    /// Of the first `rows` rows of a cached table's columns.
    pub fn cached(
        name: String,
        columns: &[Arc<ResidentColumn>],
        rows: usize,
        keeps_order: bool,
    ) -> Self {
        Self {
            name,
            source: Source::Cached(rows),
            columns: columns.iter().map(|column| fetch(column, source_row(rows))).collect(),
            rows: Some(rows),
            statistics: Some(columns.iter().map(|column| column.statistics.clone()).collect()),
            distinct: Vec::new(),
            prunable: Vec::new(),
            has_prefilter: false,
            keeps_order,
        }
    }
}

pub fn source_row(rows: usize) -> Expr {
    Expr::known(Type::U32, Op::Row(RowVariable::SOURCE), Some(Interval::below(rows)), false)
}

pub fn fetch(column: &Arc<ResidentColumn>, row: Expr) -> Expr {
    match &column.encoding {
        Encoding::Dictionary { codes, entries } => fetch(entries, fetch(codes, row)),
        _ => Expr::new(column.ty, Op::Cached(Arc::clone(column)), [row]),
    }
}
