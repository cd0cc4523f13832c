//! What is to be computed: typed expressions, relational operators, and the pipelines that they are
//! lowered to. It is data only, and launches nothing.

mod expr;
mod function;
mod join;
mod limit;
mod literal;
mod plan;
mod program;
mod properties;
mod scan;

pub use expr::{Expr, Op, RowVariable, ScratchId, StageId, WindowOp, intern};
pub(crate) use function::device_functions;
pub use function::{
    CONVERT, DEVICE_FUNCTIONS, EQUAL, Function, LESS, NOT, Nulls, Ranges, Rewrite, Selectivity,
};
pub use join::{FilterId, Join, JoinKind, JoinLayout, Keep, KeyBounds, KeyFilter, MAX_LISTED_KEYS};
pub use limit::Limit;
pub use literal::{Literal, Scalar};
pub use plan::{
    Frame, Grouping, Node, Plan, PrimitiveAggregate, Ranking, Sort, SortKey, TopK, Window,
    WindowColumn,
};
pub use program::{
    Accumulator, Fold, FoldStage, GroupMethod, INDEX_BYTES, Pipeline, PipelineStage, Program,
    PublishBounds, PublishKeys, Reduction, RowCounter, RunsStage, Scratch, Sink, SortStage, Source,
    Stage, StateLayout, Step, StoredKey, bitmap_bytes,
};
pub use properties::{Interval, ValueProperties};
pub use scan::{Scan, fetch, source_row};
