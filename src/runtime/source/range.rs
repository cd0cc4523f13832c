//! Row numbers alone, for a kernel that reads columns which are already on the device.

use std::ops::Range;

use datafusion::error::Result;

use super::interface::{Morsel, Source};
use crate::runtime::launcher::Work;
use crate::runtime::run::Run;

pub struct RangeSource(pub Range<usize>);

impl Source for RangeSource {
    fn next(&mut self, _: &mut Run, max_rows: usize) -> Result<Option<Morsel>> {
        let rows = self.0.start..self.0.start + max_rows.min(self.0.len());
        self.0.start = rows.end;
        Ok((!rows.is_empty()).then(|| Morsel { work: Work::on_device(rows), chunk: None }))
    }
}
