//! Tables of files, in a session that may be stock DataFusion's.

use std::path::Path;

use anyhow::Result;
use datafusion::common::TableReference;
use datafusion::prelude::SessionContext;

pub use crate::files::location;
use crate::files::{FileOptions, FileSource, FileTable, Sampling};

/// Makes a table of a file or a folder.
pub async fn register(ctx: &SessionContext, name: &str, path: &Path) -> Result<()> {
    let source = FileSource::new(path, &FileOptions::default());
    let table = FileTable::open(&ctx.state(), name, source, Sampling::Full).await?;
    ctx.register_table(TableReference::bare(name), table.provider)?;
    Ok(())
}
