//! What an aggregate computes.

use super::expr::Expr;

#[derive(Clone, Debug, Default)]
pub struct Grouping {
    pub keys: Vec<Expr>,
    pub measures: Vec<Measure>,
    /// The constant keys of groups that exist even if no row has them.
    pub seeds: Vec<Vec<Expr>>,
    /// Any result with at least this many groups will do.
    pub enough_groups: Option<usize>,
}

impl Grouping {
    /// All that read the input.
    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.keys.iter_mut().chain(self.measures.iter_mut().flat_map(Measure::operands_mut))
    }
}

/// Each skips NULLs. Over no values a count is 0, and the others are NULL.
#[derive(Clone, Debug)]
pub enum Measure {
    CountRows,
    Count(Expr),
    /// Of a type of at least 32 bits. Integers wrap.
    Sum(Expr),
    Min(Expr),
    Max(Expr),
    /// These three are of a `u64`.
    BitAnd(Expr),
    BitOr(Expr),
    BitXor(Expr),
    /// The value, NULL or not, of the first or last source row for which `among` is true. Nothing
    /// between the source and here may give one group two rows from one source row.
    Pick {
        last: bool,
        value: Expr,
        among: Expr,
    },
    /// From their mean, of float values that each count `weight` times. It is never NULL.
    SquaredDeviations {
        weight: Expr,
        value: Expr,
    },
}

impl Measure {
    pub fn operands_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Self::CountRows => Vec::new(),
            Self::Count(value)
            | Self::Sum(value)
            | Self::Min(value)
            | Self::Max(value)
            | Self::BitAnd(value)
            | Self::BitOr(value)
            | Self::BitXor(value) => vec![value],
            Self::Pick { value, among: other, .. }
            | Self::SquaredDeviations { value, weight: other } => vec![value, other],
        }
    }
}
