//! What a pipeline's kernel does with the rows that get past its steps.

use crate::column::Type;
use crate::ir::{Expr, GroupMethod, Pipeline, Reduction, StateLayout};

#[derive(Clone, Copy)]
pub enum SinkCode<'a> {
    Discard,
    /// Stores the columns. A row that finds no room is suspended until the next launch.
    AppendRows,
    /// The same, but each source row goes straight to its own place, which keeps the order.
    PlaceRows,
    /// The columns are this many keys, and then the aggregates' arguments.
    Aggregate(&'a StateLayout, usize),
}

impl SinkCode<'_> {
    pub(super) fn may_suspend(self) -> bool {
        match self {
            Self::Aggregate(state, _) => state.method == GroupMethod::Numbered,
            _ => !matches!(self, Self::Discard),
        }
    }

    /// Whether a row may find no room, and make the stage start again.
    pub(super) fn may_overflow(self) -> bool {
        matches!(self, Self::Aggregate(StateLayout { method: GroupMethod::Hashed { .. }, .. }, _))
    }
}

/// What each accumulator takes in, for a pipeline whose columns start with this many keys.
pub fn aggregate_args(pipeline: &Pipeline, keys: usize) -> Vec<Expr> {
    pipeline.aggregate_args.iter().map(|input| input.bind(&pipeline.columns[keys..])).collect()
}

pub fn cuda_name(reduction: Reduction) -> String {
    match reduction {
        Reduction::FloatSum => "FloatSum".into(),
        Reduction::VarianceShift => "VarianceShift".into(),
        Reduction::BitOr => "BitOr".into(),
        Reduction::BitXor => "BitXor".into(),
        Reduction::Min(Type::Text) => "TextExtreme<true>".into(),
        Reduction::Max(Type::Text) => "TextExtreme<false>".into(),
        Reduction::Sum(ty) => format!("Sum<{}>", ty.cuda_name()),
        Reduction::Min(ty) => format!("Min<{}>", ty.cuda_name()),
        Reduction::Max(ty) => format!("Max<{}>", ty.cuda_name()),
    }
}
