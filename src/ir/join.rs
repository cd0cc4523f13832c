//! What a join computes, and which columns it gives.

use super::expr::Expr;
use crate::column::Type;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Join {
    pub kind: JoinKind,
    pub build_keys: Vec<Expr>,
    pub probe_keys: Vec<Expr>,
    /// Over the build columns, then the probe columns.
    pub filter: Option<Expr>,
    pub nulls_match: bool,
    /// Rows come in probe order, and one probe row's in build order. Only for a kind whose rows all
    /// come from probe rows.
    pub keeps_order: bool,
    /// It gives candidates, from which the host makes the result by applying a filter of its own.
    ///
    /// First come the pairs with equal keys, in probe order, and among them the probe rows with no
    /// such pair if the kind needs those. Then come all the build rows, if it needs them. Both sides
    /// must come straight from the host.
    pub has_cpu_filter: bool,
    /// If not, it keeps its sides and its place among other joins.
    pub may_reorder: bool,
    pub bounds: Vec<KeyBounds>,
}

/// Asks for the least and greatest value of some build keys, for a dynamic filter on the host. If the
/// build side has at most [`MAX_LISTED_KEYS`] rows, it asks for all their values.
#[derive(Clone, Debug, PartialEq)]
pub struct KeyBounds {
    /// Positions among the join's keys.
    pub keys: Vec<usize>,
    pub filter: FilterId,
}

/// As in DataFusion's joins.
pub const MAX_LISTED_KEYS: usize = 150;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FilterId {
    /// One that DataFusion planned, by its number in the region.
    Planned(usize),
    /// One that the optimizer adds, to a column of a Parquet input.
    Added { number: usize, input: usize, column: usize },
}

/// Asks for all the values of an integer build key, so that the host can drop rows before it uploads them.
#[derive(Clone)]
pub struct KeyFilter {
    /// A position among the join's keys.
    pub key: usize,
    /// The inputs that it applies to, each with its column.
    pub columns: Vec<(usize, usize)>,
    /// With more build rows, it would cost more than it saves.
    pub max_keys: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JoinKind {
    /// An inner or outer join: each match, and the unmatched rows asked for.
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

/// A join's output columns: the build side's, then the probe side's, then those that it adds.
#[derive(Clone, Copy)]
pub struct JoinLayout {
    pub has_build: bool,
    pub has_probe: bool,
    pub added: &'static [Type],
}

impl JoinLayout {
    /// The pair, and the number of its row on each side, which is NULL if there is none.
    pub const CANDIDATES: Self = Self { has_build: true, has_probe: true, added: &[Type::U64; 2] };

    /// Given an item for each column of each part, returns one for each output column.
    pub fn arrange<T>(
        self,
        build: impl IntoIterator<Item = T>,
        probe: impl IntoIterator<Item = T>,
        added: impl IntoIterator<Item = T>,
    ) -> Vec<T> {
        let build = build.into_iter().filter(|_| self.has_build);
        build.chain(probe.into_iter().filter(|_| self.has_probe)).chain(added).collect()
    }
}

impl Join {
    pub fn layout(&self) -> JoinLayout {
        if self.has_cpu_filter { JoinLayout::CANDIDATES } else { self.kind.layout() }
    }

    /// Whether it is an ordinary equi-join, whose row order and sides nothing outside relies on.
    pub fn is_plain(&self) -> bool {
        !(self.nulls_match || self.keeps_order || self.has_cpu_filter)
            && self.kind != JoinKind::NotIn
    }

    /// Whether the probe rows whose key no build row has may be dropped before they reach it.
    pub fn may_filter_probe_side(&self) -> bool {
        let may_drop_rows = !self.kind.needs_every_probe_row() && self.kind != JoinKind::NotIn;
        may_drop_rows && !self.nulls_match && !self.has_cpu_filter
    }

    /// Without keys, all build rows are candidates for each probe row: its hash table has one entry.
    pub fn is_nested_loop(&self) -> bool {
        self.build_keys.is_empty()
    }

    pub fn may_move(&self) -> bool {
        self.is_plain() && self.may_reorder
    }

    pub fn is_inner(&self) -> bool {
        self.kind == JoinKind::INNER
    }

    /// For a semi join, the input whose rows it keeps.
    pub fn semi_side(&self) -> Option<usize> {
        let kinds = [JoinKind::BuildRows(Keep::Matched), JoinKind::ProbeRows(Keep::Matched)];
        kinds.iter().position(|&kind| kind == self.kind)
    }
}

impl Default for JoinKind {
    fn default() -> Self {
        Self::INNER
    }
}

impl JoinKind {
    pub const INNER: Self = Self::Pairs { unmatched_build: false, unmatched_probe: false };

    pub fn layout(self) -> JoinLayout {
        let is_marked = [self.build_rows(), self.probe_rows()].contains(&Some(Keep::Marked));
        JoinLayout {
            has_build: !matches!(self, Self::ProbeRows(_)),
            has_probe: matches!(self, Self::Pairs { .. } | Self::ProbeRows(_)),
            added: if is_marked { &[Type::Bool] } else { &[] },
        }
    }

    /// The build rows that it gives with no partner. They are known only once all probing is done.
    pub fn build_rows(self) -> Option<Keep> {
        match self {
            Self::Pairs { unmatched_build: true, .. } | Self::NotIn => Some(Keep::Unmatched),
            Self::BuildRows(keep) => Some(keep),
            _ => None,
        }
    }

    pub fn probe_rows(self) -> Option<Keep> {
        match self {
            Self::Pairs { unmatched_probe: true, .. } => Some(Keep::Unmatched),
            Self::ProbeRows(keep) => Some(keep),
            _ => None,
        }
    }

    pub fn needs_build_rows(self) -> bool {
        self.build_rows().is_some()
    }

    /// Whether a probe row with no match can give a result.
    pub fn needs_every_probe_row(self) -> bool {
        self.probe_rows().is_some_and(|keep| keep.keeps(false))
    }
}

impl Keep {
    pub fn keeps(self, is_matched: bool) -> bool {
        self == Self::Marked || is_matched == (self == Self::Matched)
    }
}
