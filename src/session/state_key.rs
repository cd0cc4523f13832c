//! All of a session's state that planning depends on, apart from its tables.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::execution::SessionState;

pub struct StateKey {
    /// It stands for what cannot be read from a state, nor changed in one.
    session: String,
    /// While this holds them, a change copies them.
    options: Arc<ConfigOptions>,
    /// The address of each rule, planner and function, and what keeps that from being used again.
    parts: Vec<(usize, Box<dyn Send + Sync>)>,
}

impl StateKey {
    pub fn of(state: &SessionState) -> Self {
        let parts = (state.analyzer().rules.iter().map(identity))
            .chain(state.analyzer().function_rewrites().iter().map(identity))
            .chain(state.optimizers().iter().map(identity))
            .chain(state.physical_optimizers().iter().map(identity))
            .chain(state.expr_planners().iter().map(identity))
            .chain(state.relation_planners().iter().map(identity))
            .chain(state.scalar_functions().values().map(identity))
            .chain(state.higher_order_functions().values().map(identity))
            .chain(state.aggregate_functions().values().map(identity))
            .chain(state.window_functions().values().map(identity))
            .chain([identity(state.query_planner())]);
        let (session, options) = (state.session_id().into(), Arc::clone(state.config().options()));
        Self { session, options, parts: parts.collect() }
    }
}

impl PartialEq for StateKey {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.options, &other.options)
            && self.session == other.session
            && self.parts.iter().map(|part| part.0).eq(other.parts.iter().map(|part| part.0))
    }
}

fn identity<T: ?Sized + Send + Sync + 'static>(item: &Arc<T>) -> (usize, Box<dyn Send + Sync>) {
    (Arc::as_ptr(item).addr(), Box::new(Arc::downgrade(item)))
}
