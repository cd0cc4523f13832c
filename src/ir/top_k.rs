//! The first rows of a sort.

use super::expr::Expr;

#[derive(Clone, Debug)]
pub struct TopK {
    pub keys: Vec<SortKey>,
    pub k: usize,
}

#[derive(Clone, Debug)]
pub struct SortKey {
    pub value: Expr,
    pub descending: bool,
    pub nulls_first: bool,
}

impl TopK {
    /// Finding the threshold takes time in the square of k.
    pub const MOST_ROWS: usize = 2048;
}
