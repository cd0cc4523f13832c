//! Fetches the pages of a task's row groups.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::Result;

use super::row_group::RowGroup;
use crate::parquet::ColumnChunk;

/// For each of a row group's columns, its pages, unless the CPU decodes it.
pub type Pages = Arc<Vec<Option<ColumnChunk>>>;

#[derive(Default)]
pub struct Fetched {
    /// Of each row group before the first error.
    pub pages: Vec<Pages>,
    /// All of them, if they were read into pinned memory.
    pub pinned: Bytes,
}

impl Fetched {
    pub async fn fetch(&mut self, groups: &[RowGroup]) -> Result<()> {
        if let Some(pinned) = read_local(groups).await {
            return self.split(groups, pinned);
        }
        for same_file in by_file(groups) {
            let mut reader = same_file[0].file.file.reader()?;
            for group in same_file {
                let bytes = reader.get_byte_ranges(group.byte_ranges()?).await;
                let bytes = bytes.map_err(|error| group.cannot_fetch(error))?;
                self.pages.push(Arc::new(group.parse(&mut bytes.into_iter())?));
            }
        }
        Ok(())
    }

    fn split(&mut self, groups: &[RowGroup], mut rest: Bytes) -> Result<()> {
        self.pinned = rest.clone();
        for group in groups {
            group.file.file.metrics.bytes_scanned.add(group.stored_bytes());
            let ranges = group.byte_ranges()?.into_iter();
            let mut bytes = ranges.map(|range| rest.split_to((range.end - range.start) as usize));
            self.pages.push(Arc::new(group.parse(&mut bytes)?));
        }
        Ok(())
    }
}

fn by_file(groups: &[RowGroup]) -> impl Iterator<Item = &[RowGroup]> {
    groups.chunk_by(|a, b| Arc::ptr_eq(&a.file, &b.file))
}

async fn read_local(groups: &[RowGroup]) -> Option<Bytes> {
    let context = &groups[0].file.file.context;
    let (local, mut files) = (context.local.as_ref()?, Vec::new());
    for same_file in by_file(groups) {
        let mut ranges: Vec<Range<u64>> = Vec::new();
        for group in same_file {
            ranges.extend(group.byte_ranges().ok()?);
        }
        files.push((&same_file[0].file.file.entry.object_meta.location, ranges));
    }
    local.read(&context.gpu, files).await
}
