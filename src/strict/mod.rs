//! Sessions in which a query gives the right answer or an error, where stock DataFusion would
//! silently give a wrong one. `dfcuda` runs all its SQL this way. No other session changes.
//!
//! [`configure`] fixes arithmetic, aggregates and top-k, in data frames too. The rest needs SQL that
//! goes through `Statement`, from the `connection` feature. `docs/strict.md` lists each difference.

mod adapters;
mod arithmetic;
mod extreme;
mod grouping_sets;
mod opaque;
mod rules;
#[cfg(feature = "connection")]
mod sql;
mod sum;
mod top_k;

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;

pub(crate) use adapters::BottomUpRule;
pub(crate) use arithmetic::Checked;
pub(crate) use extreme::FloatExtreme;
pub(crate) use opaque::Opaque;
#[cfg(feature = "connection")]
pub(crate) use sql::{Flow, tokenize};
#[cfg(feature = "connection")]
pub use sql::{STACK_BYTES, Statement};
pub(crate) use sum::CheckedSum;

pub(crate) const TOP_K_RULE: &str = "restore_top_k_keys";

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
    rules.push(Arc::new(BottomUpRule(TOP_K_RULE, top_k::restore_top_k_keys)));
    with_functions(builder)
        .with_analyzer_rule(Arc::new(rules::CheckArithmetic))
        .with_analyzer_rule(Arc::new(rules::KeepZoneCasts))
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
