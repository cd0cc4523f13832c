//! The steps of a program. Each kind is one file, and an arm of [`of`].

mod fold;
mod interface;
mod pipelines;
mod publish_bounds;
mod publish_keys;
mod sort;

pub use fold::FOLD_SOURCE;
pub use interface::Stage;

use crate::ir;

pub fn of(stage: &ir::Stage) -> &dyn Stage {
    match stage {
        ir::Stage::Pipelines(stage) => stage,
        ir::Stage::PublishBounds(stage) => stage,
        ir::Stage::PublishKeys(stage) => stage,
        ir::Stage::Sort(stage) => stage,
        ir::Stage::Runs(stage) => stage,
        ir::Stage::Fold(stage) => stage,
    }
}
