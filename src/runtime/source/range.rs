//! Row numbers alone, for a kernel that reads columns which are already on the device.

use std::collections::VecDeque;
use std::ops::Range;

use datafusion::error::Result;

use super::interface::{Morsel, Source};
use crate::runtime::launcher::Work;
use crate::runtime::run::Run;

/// Its ranges ascend, and none is empty.
pub struct RangeSource(pub VecDeque<Range<usize>>);

impl RangeSource {
    pub fn all(rows: usize) -> Self {
        Self((rows > 0).then_some(0..rows).into_iter().collect())
    }
}

impl Source for RangeSource {
    fn next(&mut self, _: &mut Run, max_rows: usize) -> Result<Option<Morsel>> {
        let Some(mut rows) = self.0.pop_front() else { return Ok(None) };
        if rows.len() > max_rows {
            self.0.push_front(rows.start + max_rows..rows.end);
            rows.end = rows.start + max_rows;
        }
        Ok(Some(Morsel { work: Work::on_device(rows), chunk: None }))
    }
}
