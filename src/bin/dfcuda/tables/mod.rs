//! Makes tables of files and folders, as people really save them.
//!
//! CSV and JSON files are read twice. Schema inference checks every record and finds the types, and
//! then a scan gives the rows. A file is *clean* if DataFusion's own reader gets it right, and then
//! that reader does the scan.

mod binary;
mod builder;
mod csv;
mod files;
mod format;
mod json;
mod options;
mod partitions;
mod text;
mod text_order;
mod types;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use datafusion::common::TableReference;
use datafusion::prelude::SessionContext;

use crate::messages::{cannot_read, warn};
pub use files::location;
use files::{Files, KNOWN_FORMATS};
use format::{is_auxiliary, stem};
pub use options::Options;
use text::Sampling;
use text_order::RefuseTextOrder;

pub async fn register(ctx: &SessionContext, name: &str, path: &Path) -> Result<()> {
    builder::register(ctx, name, &Files::find(path)?, &Options::default(), Sampling::Full).await?;
    Ok(())
}

#[derive(Default)]
pub struct Tables {
    binary: Vec<Files>,
}

impl Tables {
    /// `words` are those of the statements, in lower case. A file in `dir` is read to its end, and
    /// can stop the command, only if they name it.
    pub async fn register(
        ctx: &SessionContext,
        dir: Option<&Path>,
        named: &[(String, PathBuf)],
        options: &Options,
        words: &HashSet<String>,
    ) -> Result<Self> {
        let entries = dir.map(files::entries).transpose()?.unwrap_or_default();
        let (found, others): (Vec<_>, Vec<_>) = (entries.into_iter())
            .map(|path| (stem(&path), path))
            .partition(|(_, path)| files::first_data_file(path).is_some());
        let add = async |name: &str, path: &Path, sampling| {
            if ctx.table_exist(TableReference::bare(name))? {
                bail!("{} would be a second table named {name}", path.display());
            }
            let files = Files::find(path)?;
            Ok((builder::register(ctx, name, &files, options, sampling).await?, files))
        };
        let (mut tables, mut rule) = (Self::default(), RefuseTextOrder::default());
        for (index, (name, path)) in found.iter().chain(named).enumerate() {
            // SQL folds an unquoted name to lower case.
            let name = name.to_lowercase();
            if index < found.len() && !words.contains(&name) {
                add(&name, path, Sampling::FirstChunk).await.map_or_else(warn, drop);
                continue;
            }
            let (fallbacks, files) = add(&name, path, Sampling::Full).await?;
            for fallback in fallbacks {
                if fallback.is_ambiguous && words.contains(&fallback.column.to_lowercase()) {
                    bail!("cannot read {}", fallback.message);
                }
                warn(&fallback.message);
                rule.0.insert((name.clone(), fallback.column), fallback.message);
            }
            tables.binary.extend(files.format.is_binary().then_some(files));
        }
        for (name, path) in others.iter().filter(|(_, path)| !is_auxiliary(path)) {
            let name = name.to_lowercase();
            if words.contains(&name) && !ctx.table_exist(TableReference::bare(name))? {
                warn(cannot_read(path, KNOWN_FORMATS));
            }
        }
        if !rule.0.is_empty() {
            ctx.add_analyzer_rule(Arc::new(rule));
        }
        Ok(tables)
    }

    /// Names the file in an error that a damaged one caused.
    pub async fn blame<T>(&self, outcome: Result<T, impl Into<anyhow::Error>>) -> Result<T> {
        match outcome.map_err(Into::into) {
            Err(error) => Err(binary::find_damage(&error, &self.binary).await.unwrap_or(error)),
            done => done,
        }
    }
}
