//! Bounds the chains of operators that are fused, since they are planned and lowered by recursion.

use std::sync::Arc;

use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;

use super::physical::{is_join, is_union, is_window, skip_exchanges_and_sorts};
use crate::functions::{Supported, refuse};
use crate::operators::PlanRef;

/// A filter, a projection or a union counts for 1.
const MAX_LENGTH: usize = 150;
const JOIN_OR_WINDOW_LENGTH: usize = 3;

/// The operators that would make the chain above them too long.
#[derive(Default)]
pub struct TooLong(Vec<PlanRef>);

impl TooLong {
    pub fn find(root: &PlanRef) -> Self {
        let (mut found, mut open) = (Self::default(), vec![(root, 0)]);
        while let Some((plan, above)) = open.pop() {
            let mut length = if is_join(plan) || is_window(plan) {
                above + JOIN_OR_WINDOW_LENGTH
            } else if plan.is::<FilterExec>() || plan.is::<ProjectionExec>() || is_union(plan) {
                above + 1
            } else {
                0
            };
            if length > MAX_LENGTH {
                found.0.push(Arc::clone(plan));
                length = 0;
            }
            let inputs = plan.children().into_iter().map(skip_exchanges_and_sorts);
            open.extend(inputs.map(|input| (input, length)));
        }
        found
    }

    pub fn check(&self, plan: &PlanRef) -> Supported<()> {
        if self.0.iter().any(|found| Arc::ptr_eq(found, plan)) {
            refuse!("with the operators above it, it would make too long a chain");
        }
        Ok(())
    }
}
