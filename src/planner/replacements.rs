//! Which operator of a rewritten plan does the work of which original one.

use std::sync::Arc;

use super::physical::PlanRef;

#[derive(Default)]
pub struct Replacements(Vec<(PlanRef, PlanRef)>);

impl Replacements {
    /// Returns `replacement`.
    pub(super) fn add(&mut self, original: &PlanRef, replacement: PlanRef) -> PlanRef {
        self.0.push((Arc::clone(original), Arc::clone(&replacement)));
        replacement
    }

    /// `original` itself if it was kept, or dropped as needless.
    #[cfg(feature = "distributed")]
    pub fn of(&self, original: &PlanRef) -> PlanRef {
        // A replacement may in turn have been replaced, later on.
        self.0.iter().fold(Arc::clone(original), |plan, (old, new)| {
            if Arc::ptr_eq(old, &plan) { Arc::clone(new) } else { plan }
        })
    }
}
