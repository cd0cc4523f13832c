//! Finds the cached columns that a scan is sure to read in order, and so can ask for ahead of time.

use std::sync::Arc;

use crate::column::ResidentColumn;
use crate::ir::{Expr, Op, Pipeline, RowVariable, Source, Step};

/// The columns so far, each of which is asked for once.
pub struct Prefetches {
    columns: Vec<Arc<ResidentColumn>>,
    is_scan: bool,
}

/// More would crowd the cache before they are read.
const MAX_COLUMNS: usize = 12;

impl Prefetches {
    pub fn new(source: Source) -> Self {
        Self { columns: Vec::new(), is_scan: matches!(source, Source::Cached(_)) }
    }

    /// The new ones that these read, each with the width of its values.
    pub fn of<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Vec<(Arc<ResidentColumn>, usize)> {
        let (mut found, mut open) = (Vec::new(), Vec::from_iter(exprs));
        while let Some(Expr { op, args, .. }) = open.pop().filter(|_| self.is_scan) {
            match op {
                Op::Cached(column) if args[0].op == Op::Row(RowVariable::SOURCE) => {
                    if let Some(width) = column.width()
                        && self.columns.len() < MAX_COLUMNS
                        && !self.columns.contains(column)
                    {
                        self.columns.push(Arc::clone(column));
                        found.push((Arc::clone(column), width));
                    }
                }
                Op::And | Op::Or | Op::Case => open.push(&args[0]),
                Op::Lambda(_) => {}
                _ => open.extend(args),
            }
        }
        found
    }
}

/// What is evaluated for every row that the `selected` steps let through.
pub fn always_evaluated<'p>(pipeline: &'p Pipeline, selected: &[(usize, &Expr)]) -> Vec<&'p Expr> {
    let mut exprs = Vec::new();
    for (index, step) in pipeline.steps.iter().enumerate() {
        if selected.iter().all(|&(at, _)| at != index) {
            exprs.extend(step.leading_expr());
            if matches!(step, Step::Filter(_) | Step::Probe { .. }) {
                return exprs;
            }
        }
    }
    exprs.into_iter().chain(&pipeline.columns).collect()
}
