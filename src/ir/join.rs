//! What a join computes.

use super::expr::Expr;

#[derive(Clone, Debug)]
pub struct Join {
    pub kind: JoinKind,
    pub build_keys: Vec<Expr>,
    pub probe_keys: Vec<Expr>,
    pub nulls_match: bool,
    /// Rows come in probe order, and one probe row's in build order. Only for a kind whose rows all
    /// come from probe rows.
    pub keeps_order: bool,
    /// Over the build columns, then the probe columns.
    pub filter: Option<Expr>,
    /// The host applies the filter.
    pub lists_candidates: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JoinKind {
    /// Build columns, then probe columns, for each match and for the unmatched rows asked for.
    Pairs {
        unmatched_build: bool,
        unmatched_probe: bool,
    },
    BuildRows(Keep),
    ProbeRows(Keep),
    /// The build rows for which `key NOT IN (the probe keys)` is true.
    NotIn,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Keep {
    Matched,
    Unmatched,
    /// Every row, with one more column that says whether it matched.
    Marked,
}

impl JoinKind {
    pub const INNER: Self = Self::Pairs { unmatched_build: false, unmatched_probe: false };

    /// Whether some results come from what is known of a build row once all probing is done.
    pub fn needs_build_rows(self) -> bool {
        matches!(self, Self::Pairs { unmatched_build: true, .. } | Self::BuildRows(_) | Self::NotIn)
    }

    /// Whether a probe row with no match can give a result.
    pub fn needs_every_probe_row(self) -> bool {
        use Keep::{Marked, Unmatched};
        matches!(
            self,
            Self::Pairs { unmatched_probe: true, .. } | Self::ProbeRows(Unmatched | Marked)
        )
    }
}
