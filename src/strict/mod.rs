//! Sessions in which a query gives the right answer or an error, where stock DataFusion would
//! silently give a wrong one. `dfcuda` runs all its SQL this way. No other session changes.
//!
//! | Stock DataFusion | Here |
//! |---|---|
//! | `sum`, and integer `+ - * << >>` and negation, wrap | A result that does not fit is an error |
//! | `avg` of durations wraps | It is exact |
//! | A grouped `min` or `max` of infinite floats is finite | It is infinite |
//! | A top-k over a union can ignore a key that is constant in each branch | It counts |
//! | `ROLLUP` of a constant or sorted key can repeat a total, or ignore `ORDER BY` | It does neither |
//! | `SMALLINT * SMALLINT` is a `SMALLINT` | Narrow operands become 64 bits wide |
//! | `EXCEPT ALL` and `INTERSECT ALL` do not count duplicates | They do |
//! | `IN` and `NOT IN` with a subquery often ignore NULLs | They follow SQL's three-valued logic |
//! | `PRIMARY KEY` and `UNIQUE` are trusted, but never checked | No answer rests on them |
//! | Some clauses, such as `TABLESAMPLE`, are parsed and then ignored | They take effect, or are an error |
//! | `COPY` adds to a folder's files, and writes a NULL partition key as `''` or 0 | Both are errors |
//! | A deep query overflows the stack | It is an error |
//!
//! [`configure`] adds the first five, which hold for data frames too. The rest need SQL that goes
//! through `Statement`, from the `cli` feature.

mod adapters;
mod arithmetic;
mod extreme;
mod grouping_sets;
mod rules;
#[cfg(feature = "cli")]
mod sql;
mod sum;
mod top_k;

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;

pub(crate) use adapters::BottomUpRule;
pub(crate) use arithmetic::Checked;
pub(crate) use extreme::FloatExtreme;
pub(crate) use grouping_sets::Opaque;
#[cfg(feature = "cli")]
pub use sql::{STACK_BYTES, Statement};
pub(crate) use sum::CheckedSum;

/// Fixes arithmetic, aggregates and top-k: on the CPU, on a GPU and on workers.
///
/// ```
/// use datafusion::execution::SessionStateBuilder;
/// use datafusion::prelude::SessionContext;
/// use datafusion_cuda::{Gpu, GpuExt, strict};
///
/// let builder = strict::configure(SessionStateBuilder::new().with_default_features());
/// let ctx = SessionContext::new_with_state(builder.with_gpu(Gpu::open(0).ok()).build());
/// ```
pub fn configure(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    // Among DataFusion's own rules, so that they come before the GPU's.
    let rules = &mut builder.physical_optimizers().get_or_insert_default().rules;
    rules
        .insert(0, Arc::new(BottomUpRule("hide_optional_keys", grouping_sets::hide_optional_keys)));
    rules.push(Arc::new(BottomUpRule("restore_top_k_keys", top_k::restore_top_k_keys)));
    with_functions(builder)
        .with_analyzer_rule(Arc::new(rules::CheckArithmetic))
        .with_optimizer_rule(Arc::new(rules::FixAggregates))
}

/// A plan names its functions, and whoever decodes it must know them.
pub(crate) fn with_functions(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    let scalars = builder.scalar_functions().get_or_insert_default();
    scalars.extend(Checked::ALL.map(|checked| Arc::new(checked.into())));
    scalars.push(Arc::new(Opaque.into()));
    let aggregates = builder.aggregate_functions().get_or_insert_default();
    aggregates.push(Arc::new(CheckedSum::default().into()));
    aggregates.extend(FloatExtreme::both().map(|extreme| Arc::new(extreme.into())));
    builder
}
