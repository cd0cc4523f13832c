//! Which operator of a rewritten plan does the work of which original one.

use std::cell::RefCell;
use std::sync::Arc;

use super::rule::Plan;

#[derive(Default)]
pub struct Replacements(RefCell<Vec<(Plan, Plan)>>);

impl Replacements {
    /// Returns `replacement`.
    pub(super) fn add(&self, original: &Plan, replacement: Plan) -> Plan {
        self.0.borrow_mut().push((Arc::clone(original), Arc::clone(&replacement)));
        replacement
    }

    /// `original` itself if it was kept, or dropped as needless.
    #[cfg(feature = "distributed")]
    pub fn of(&self, original: &Plan) -> Plan {
        // A replacement may in turn have been replaced, later on.
        self.0.borrow().iter().fold(Arc::clone(original), |plan, (old, new)| {
            if Arc::ptr_eq(old, &plan) { Arc::clone(new) } else { plan }
        })
    }
}
