//! What a region of GPU operators becomes: stages of pipelines, run in order.

use super::Expr;
use crate::column::Type;

/// An index into [`Program::stages`].
pub type StageId = usize;

#[derive(Default)]
pub struct Program {
    pub(super) stages: Vec<Stage>,
}

/// Pipelines that fill one sink, one after another. The result stays on the device.
pub struct Stage {
    pub pipelines: Vec<Pipeline>,
    /// The sink's columns: the stored row, or an aggregate's keys.
    pub types: Vec<Type>,
    pub sink: Sink,
}

/// One kernel: each source row goes through the steps, and its `columns` to the sink.
#[derive(Clone)]
pub struct Pipeline {
    pub source: Source,
    pub steps: Vec<Step>,
    pub columns: Vec<Expr>,
    /// Row numbers that sort the rows as one thread would make them; empty if no order is kept.
    pub order: Vec<Expr>,
}

#[derive(Clone, Copy)]
pub enum Source {
    /// The host's input with this number, in chunks. One partition's come in order.
    Host(usize),
    /// An earlier stage's rows or groups.
    Stage(StageId),
    /// This many rows with no columns.
    Rows(usize),
}

#[derive(Clone)]
pub enum Step {
    Filter(Expr),
    Compute(Expr),
    /// Repeats the later steps for each of these 64-bit numbers, which is the step's result.
    Repeat(Vec<u64>),
    /// Repeats the later steps for each build row with this hash that meets `condition`.
    Probe {
        build: StageId,
        hash: Expr,
        condition: Expr,
        outer: bool,
        marks: bool,
    },
    /// Records that the probe side has a row, and whether its key is NULL.
    NoteProbe {
        build: StageId,
        hash: Expr,
    },
}

pub enum Sink {
    /// Rows go to the host, sorted by their last `order_columns` columns, which are dropped.
    Output { order_columns: usize },
    /// Its one row goes to the host, for the join with this number: the bounds of its build keys.
    Bounds(usize),
    /// Rows are stored, and indexed by their last column, a hash.
    Build,
    /// The pipelines' columns are the keys, then an input for each accumulator. The result's are
    /// the keys, then [`State::columns`].
    Aggregate(State),
    /// The pipelines run only for the marks they leave.
    Discard,
}

/// The accumulators of one group.
pub struct State {
    pub accumulators: Vec<Accumulator>,
    /// The byte offset of each value that later stages read.
    pub columns: Vec<usize>,
    /// The byte offsets of the address and the length of each string.
    pub texts: Vec<[usize; 2]>,
    pub bytes: usize,
    /// With this many groups, the rest of the input need not be read.
    pub enough_groups: Option<usize>,
}

pub struct Accumulator {
    pub reduction: Reduction,
    pub offset: usize,
}

/// A reduction in `kernels/dfcuda/reduction.cuh` or `kernels/dfcuda/sql/`.
#[derive(Clone, Copy, PartialEq)]
pub enum Reduction {
    Sum(Type),
    /// Holds two floats, whose sum is the result.
    FloatSum,
    Min(Type),
    Max(Type),
    BitOr,
    BitXor,
    /// Some value of the group's, which [`super::Op::Pivot`] sets and reads.
    Pivot,
}

impl Reduction {
    pub fn bytes(self) -> usize {
        match self {
            Self::FloatSum => 2 * Type::F64.bytes(),
            Self::BitOr | Self::BitXor | Self::Pivot => Type::U64.bytes(),
            Self::Sum(ty) | Self::Min(ty) | Self::Max(ty) => ty.bytes(),
        }
    }
}
