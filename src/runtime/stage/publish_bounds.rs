//! Hands the bounds of a join's build keys to its dynamic filter.

use datafusion::error::Result;

use super::interface::Stage;
use crate::codegen::Kernel;
use crate::column::download;
use crate::ir::{PublishBounds, StageId};
use crate::runtime::run::{Relation, Run, StageResult};

impl Stage for PublishBounds {
    fn inputs(&self) -> Vec<StageId> {
        vec![self.bounds]
    }

    fn run(&self, run: &mut Run, _: &[Kernel]) -> Result<StageResult> {
        // There is no row if the probe side, which would use the bounds, is not to run.
        if let Some(StageResult::OnDevice(Relation { len: len @ 1.., rows: Some(rows), .. })) =
            &mut run.results[self.bounds]
        {
            run.context.dynamic_filters[&self.filter].publish(&download(rows, 0..*len)?)?;
        }
        Ok(StageResult::OnDevice(Relation::default()))
    }
}
