//! The relational plan of a region. The planner makes its nodes, GPU operators hold them, and the
//! optimizer turns a tree of them into a program.

use arrow::compute::SortOptions;

use super::expr::Expr;
use super::join::Join;
use super::limit::Limit;
use super::scan::Scan;
use crate::column::Type;

#[derive(Clone, Debug)]
pub struct Plan {
    pub node: Node,
    pub inputs: Vec<Plan>,
    /// The ids of the operators whose output rows are counted here, for `EXPLAIN ANALYZE`.
    pub counted_operators: Vec<usize>,
    /// The optimizer gives equal subplans the same one.
    pub class: Option<usize>,
}

impl Plan {
    pub fn new(node: Node, inputs: Vec<Self>) -> Self {
        Self { node, inputs, counted_operators: Vec::new(), class: None }
    }
}

/// A relational operator, apart from its inputs. Its expressions name their columns by position.
#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Scan(Scan),
    Filter(Expr),
    Project(Vec<Expr>),
    /// Repeats each row once for each of these numbers, which becomes a last, 64-bit column.
    Expand(Vec<u64>),
    /// Gives the keys, then the aggregates. Without keys it gives exactly one row.
    Aggregate(Grouping),
    TopK(TopK),
    Sort(Sort),
    /// Adds columns to its input's.
    Window(Window),
    /// Its inputs are the build side, then the probe side.
    Join(Join),
    /// The rows of all its inputs, in no order. For each input, it lists the columns to take.
    Union(Vec<Vec<Expr>>),
}

impl Node {
    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Self::Scan(_) | Self::Expand(_) => Vec::new(),
            Self::Filter(predicate) => vec![predicate],
            Self::Project(exprs) => exprs.iter_mut().collect(),
            Self::Aggregate(Grouping { keys, aggregates, .. }) => {
                let operands = aggregates.iter_mut().flat_map(PrimitiveAggregate::operands_mut);
                keys.iter_mut().chain(operands).collect()
            }
            Self::Union(lists) => lists.iter_mut().flatten().collect(),
            Self::TopK(TopK { keys, .. }) | Self::Sort(Sort { keys, .. }) => {
                keys.iter_mut().map(|key| &mut key.value).collect()
            }
            Self::Window(Window { keys, columns, .. }) => {
                let columns = columns.iter_mut().flat_map(WindowColumn::exprs_mut);
                keys.iter_mut().map(|key| &mut key.value).chain(columns).collect()
            }
            Self::Join(Join { build_keys, probe_keys, filter, .. }) => {
                build_keys.iter_mut().chain(probe_keys).chain(filter).collect()
            }
        }
    }
}

/// Keeps the first `k` rows of a sort, in any order, and may keep more.
#[derive(Clone, Debug, PartialEq)]
pub struct TopK {
    pub keys: Vec<SortKey>,
    pub k: usize,
}

/// Ties keep their input's order, if it has one. So with no keys it is only a limit.
#[derive(Clone, Debug, PartialEq)]
pub struct Sort {
    pub keys: Vec<SortKey>,
    pub limit: Limit,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SortKey {
    pub value: Expr,
    pub options: SortOptions,
}

/// Sorts its rows, so that its columns can look at a row's neighbours through [`super::WindowOp`].
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    pub input_width: usize,
    pub keys: Vec<SortKey>,
    pub columns: Vec<WindowColumn>,
    /// Whether its rows reach the host in that order, unless a later node gives it up.
    pub keeps_order: bool,
    pub ranking: Option<Ranking>,
}

/// Describes a window whose columns are all `row_number`, `rank` or `dense_rank`. None of those
/// depends on a partition's later rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ranking {
    /// How many first keys a partition's rows share, and how many peers do.
    pub partition_keys: usize,
    pub peer_keys: usize,
    /// Whether any is a `dense_rank`.
    pub is_dense: bool,
    /// A filter above drops each row for which they are all greater.
    pub max_rank: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "a plan has few")]
pub enum WindowColumn {
    Value(Expr),
    /// Never of [`PrimitiveAggregate::Deviations`].
    Aggregate(Frame, PrimitiveAggregate),
}

/// The rows at the positions `begin..end`, which may be reversed if there are none.
#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub begin: Expr,
    pub end: Expr,
}

impl Window {
    pub fn new(input_width: usize, keys: Vec<SortKey>) -> Self {
        Self { input_width, keys, columns: Vec::new(), keeps_order: false, ranking: None }
    }

    /// Returns the column in the result.
    pub fn add(&mut self, column: WindowColumn) -> Expr {
        let result = Expr::column(column.ty(), self.width());
        self.columns.push(column);
        result
    }

    pub fn width(&self) -> usize {
        self.input_width + self.columns.len()
    }
}

impl WindowColumn {
    pub fn ty(&self) -> Type {
        match self {
            Self::Value(value) => value.ty,
            Self::Aggregate(_, aggregate) => aggregate.ty(),
        }
    }

    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Self::Value(value) => vec![value],
            Self::Aggregate(Frame { begin, end }, aggregate) => {
                [begin, end].into_iter().chain(aggregate.operands_mut()).collect()
            }
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grouping {
    pub keys: Vec<Expr>,
    pub aggregates: Vec<PrimitiveAggregate>,
    /// The constant keys of groups that exist even if no row has them.
    pub default_groups: Vec<Vec<Expr>>,
    /// A soft limit: any result with at least this many groups will do.
    pub soft_limit: Option<usize>,
}

impl Grouping {
    /// Adds an aggregate, and returns its column in the result.
    pub fn add(&mut self, aggregate: PrimitiveAggregate) -> Expr {
        let result = Expr::column(aggregate.ty(), self.keys.len() + self.aggregates.len());
        self.aggregates.push(aggregate);
        result
    }
}

/// The aggregates that the device computes, of which SQL's aggregate functions are composed. Each
/// skips NULLs. Over no values a count is 0, and the others are NULL.
#[derive(Clone, Debug, PartialEq)]
pub enum PrimitiveAggregate {
    CountRows,
    Count(Expr),
    /// Takes a type of at least 32 bits. Integers wrap.
    Sum(Expr),
    Min(Expr),
    Max(Expr),
    /// These three take a `u64`.
    BitAnd(Expr),
    BitOr(Expr),
    BitXor(Expr),
    /// The value, NULL or not, of the first or last source row for which `filter` is true. Nothing
    /// between the source and here may give one group two rows from one source row.
    FirstOrLast {
        last: bool,
        value: Expr,
        filter: Expr,
    },
    /// The sum of the products of two floats' deviations from their means, where each row counts
    /// `weight` times. The two are NULL in the same rows, and it never is.
    Deviations {
        weight: Expr,
        values: [Expr; 2],
    },
}

impl PrimitiveAggregate {
    pub fn ty(&self) -> Type {
        use PrimitiveAggregate::*;
        match self {
            CountRows | Count(_) => Type::I64,
            Sum(x) | Min(x) | Max(x) | BitAnd(x) | BitOr(x) | BitXor(x) => x.ty,
            FirstOrLast { value, .. } => value.ty,
            Deviations { .. } => Type::F64,
        }
    }

    fn operands_mut(&mut self) -> Vec<&mut Expr> {
        use PrimitiveAggregate::*;
        match self {
            CountRows => Vec::new(),
            Count(x) | Sum(x) | Min(x) | Max(x) | BitAnd(x) | BitOr(x) | BitXor(x) => vec![x],
            FirstOrLast { value, filter, .. } => vec![value, filter],
            Deviations { values: [x, y], weight } => vec![x, y, weight],
        }
    }
}
