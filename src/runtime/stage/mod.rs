//! The steps of a program. Each kind is one file, and an arm of [`of`].

mod interface;
mod pipelines;
mod publish_bounds;

pub use interface::Stage;

use crate::ir;

pub fn of(stage: &ir::Stage) -> &dyn Stage {
    match stage {
        ir::Stage::Pipelines(stage) => stage,
        ir::Stage::PublishBounds(stage) => stage,
    }
}
