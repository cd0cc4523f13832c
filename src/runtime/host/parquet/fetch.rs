//! Fetches the pages of a task's row groups.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::row_group::RowGroup;
use crate::parquet::ColumnChunk;

/// Of one task, to an object store.
const REQUESTS: usize = 4;

/// For each of a row group's columns, its pages, unless the CPU decodes it.
pub type Pages = Arc<Vec<Option<ColumnChunk>>>;

#[derive(Default)]
pub struct Fetched {
    /// Of each row group before the first error.
    pub pages: Vec<Pages>,
    /// The pinned memory that they were read into, if they were.
    pub pinned: Vec<Bytes>,
}

impl Fetched {
    pub async fn fetch(&mut self, groups: &[RowGroup]) -> Result<()> {
        if let Some(pinned) = read_local(groups).await {
            return self.split(groups, pinned);
        }
        let mut fetched = stream::iter(Vec::from_iter(groups.iter().map(read))).buffered(REQUESTS);
        while let Some(pages) = fetched.try_next().await? {
            self.pages.push(pages);
        }
        Ok(())
    }

    fn split(&mut self, groups: &[RowGroup], pinned: Vec<Bytes>) -> Result<()> {
        self.pinned = pinned.clone();
        let (mut buffers, mut rest) = (pinned.into_iter(), Bytes::new());
        let mut take = |range: Range<u64>| {
            while rest.is_empty() && !range.is_empty() {
                rest = buffers.next().expect("each range was read");
            }
            rest.split_to((range.end - range.start) as usize)
        };
        for group in groups {
            group.file.file.metrics.bytes_scanned.add(group.stored_bytes());
            let mut bytes = group.byte_ranges()?.into_iter().map(&mut take);
            self.pages.push(Arc::new(group.parse(&mut bytes)?));
        }
        Ok(())
    }
}

async fn read(group: &RowGroup) -> Result<Pages> {
    let mut reader = group.file.file.reader()?;
    let bytes = reader.get_byte_ranges(group.byte_ranges()?).await;
    let bytes = bytes.map_err(|error| group.cannot_fetch(error))?;
    Ok(Arc::new(group.parse(&mut bytes.into_iter())?))
}

async fn read_local(groups: &[RowGroup]) -> Option<Vec<Bytes>> {
    let context = &groups[0].file.file.context;
    let (local, mut ranges) = (context.local.as_ref()?, Vec::new());
    for group in groups {
        let path = &group.file.file.entry.object_meta.location;
        ranges.extend(group.byte_ranges().ok()?.into_iter().map(|range| (path, range)));
    }
    local.read(&context.gpu, &ranges).await
}
