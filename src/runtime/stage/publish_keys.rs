//! Hands a join's build keys to the prefilters of the inputs under its probe side.

use std::sync::Arc;

use arrow::array::AsArray;
use datafusion::error::Result;

use super::interface::Stage;
use crate::codegen::Kernel;
use crate::column::download_pinned;
use crate::device::Gpu;
use crate::ir::{PublishKeys, StageId};
use crate::runtime::host::KeySet;
use crate::runtime::run::{Relation, Run, StageResult};

impl Stage for PublishKeys {
    fn inputs(&self) -> Vec<StageId> {
        vec![self.build]
    }

    fn generate(&self, gpu: &Gpu) -> Vec<Kernel> {
        self.keys.generate(gpu)
    }

    fn run(&self, run: &mut Run, kernels: &[Kernel]) -> Result<StageResult> {
        let mut keys = None;
        // Without build rows, the probe side does not run.
        if !run.is_spilled(self.build)
            && (1..=self.filter.max_keys).contains(&run.relation(self.build).len)
            && let StageResult::OnDevice(Relation { len, rows: Some(mut rows), .. }) =
                self.keys.run(run, kernels)?
        {
            let listed = download_pinned(&mut rows, 0..len)?.to_physical_batch()?;
            keys = Some(Arc::new(KeySet::new(listed.column(0).as_primitive())));
        }
        for &(input, column) in &self.filter.columns {
            run.context.inputs[input].receive_keys(column, keys.clone());
        }
        Ok(StageResult::OnDevice(Relation::default()))
    }
}
