//! Keeps a session's tables of files up to date: each is read when a statement first names it, and
//! again once its files have changed.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::anyhow;
use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::prelude::SessionContext;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::cache;
use super::error::{Error, Result};
use crate::files::{
    FileOptions, FileSource, FileTable, KNOWN_FORMATS, RefuseTextOrder, Sampling, cannot_read,
    entries, find_damage, first_data_file, is_auxiliary, stem,
};

pub struct Catalog {
    pub ctx: SessionContext,
    text_order: Arc<RefuseTextOrder>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The entries of folders that no statement has named yet.
    unread: BTreeMap<String, Unread>,
    /// Entries of no known format.
    strays: HashMap<String, PathBuf>,
    /// By their names, or by the text with which a statement gave their paths.
    tables: HashMap<String, Arc<FileTable>>,
    /// They are kept to the end, since a view may still read them.
    downloads: Vec<Arc<TempDir>>,
    warnings: Vec<String>,
}

#[derive(Clone)]
struct Unread {
    source: FileSource,
    /// Another entry with the same stem.
    twin: Option<PathBuf>,
    is_sampled: bool,
}

impl Catalog {
    pub fn new(ctx: SessionContext, text_order: Arc<RefuseTextOrder>) -> Self {
        Self { ctx, text_order, state: Mutex::default() }
    }

    pub fn take_warnings(&self) -> Vec<String> {
        mem::take(&mut self.state.lock().warnings)
    }

    pub fn table_names(&self) -> Result<Vec<String>> {
        let mut names = self.ctx.state().schema_for_ref("")?.table_names();
        names.extend(self.state.lock().unread.keys().cloned());
        names.sort();
        names.dedup();
        Ok(names)
    }

    pub fn add_dir(&self, dir: &Path, options: &FileOptions) -> Result<()> {
        let mut state = self.state.lock();
        for path in entries(dir).map_err(Error::file)? {
            let name = stem(&path).to_lowercase();
            if first_data_file(&path).is_none() {
                state.strays.extend((!is_auxiliary(&path)).then_some((name, path)));
            } else if let Some(first) = state.unread.get_mut(&name) {
                first.twin = Some(path);
            } else {
                let source = FileSource::new(&path, options);
                state.unread.insert(name, Unread { source, twin: None, is_sampled: false });
            }
        }
        Ok(())
    }

    pub async fn add_files(&self, name: &str, source: FileSource) -> Result<()> {
        let table = self.open(name, source).await?;
        self.replace(name, Arc::clone(&table.provider))?;
        self.keep(name, &table);
        Ok(())
    }

    /// Gives the name to `provider`, whatever had it.
    pub fn replace(&self, name: &str, provider: Arc<dyn TableProvider>) -> Result<()> {
        let mut state = self.state.lock();
        state.unread.remove(name);
        state.tables.remove(name);
        self.text_order.set(name, &[]);
        Ok(cache::swap(&self.ctx, TableReference::bare(name), provider)?)
    }

    async fn open(&self, name: &str, source: FileSource) -> Result<Arc<FileTable>> {
        let state = self.ctx.state();
        let table = FileTable::open(&state, name, source, Sampling::Full).await;
        Ok(Arc::new(table.map_err(Error::file)?))
    }

    fn keep(&self, name: &str, table: &Arc<FileTable>) {
        let mut state = self.state.lock();
        self.text_order.set(name, &table.fallbacks);
        state.warnings.extend(table.warnings.iter().cloned());
        state.warnings.extend(table.fallbacks.iter().map(|fallback| fallback.message.clone()));
        state.downloads.extend(table.download.clone());
        state.tables.insert(name.into(), Arc::clone(table));
    }

    fn get(&self, name: &str) -> Option<Arc<FileTable>> {
        self.state.lock().tables.get(name).cloned()
    }

    /// Reads the entries that are among a statement's `words` to their end. Of the others it reads
    /// only enough to list their columns, and a fault in them is only a warning.
    pub async fn read_entries(&self, words: &HashSet<String>) -> Result<()> {
        let unread = self.state.lock().unread.clone();
        for (name, Unread { source, twin, is_sampled }) in unread {
            let twin =
                twin.map(|it| anyhow!("{} would be a second table named {name}", it.display()));
            if words.contains(&name) {
                twin.map_or(Ok(()), |error| Err(Error::file(error)))?;
                self.add_files(&name, source).await?;
            } else if !is_sampled {
                let state = self.ctx.state();
                let sample = FileTable::open(&state, &name, source, Sampling::FirstChunk).await;
                self.keep_sample(&name, twin.map_or(sample, Err))?;
            }
        }
        let mut state = self.state.lock();
        for name in words {
            if let Some(path) = state.strays.get(name)
                && !self.ctx.table_exist(TableReference::bare(&**name))?
            {
                let warning = cannot_read(path, KNOWN_FORMATS).to_string();
                state.warnings.push(warning);
            }
        }
        Ok(())
    }

    fn keep_sample(&self, name: &str, sample: anyhow::Result<FileTable>) -> Result<()> {
        let mut state = self.state.lock();
        let Some(unread) = state.unread.get_mut(name) else { return Ok(()) };
        unread.is_sampled = true;
        match sample {
            Ok(table) => cache::swap(&self.ctx, TableReference::bare(name), table.provider)?,
            Err(error) => state.warnings.push(error.to_string()),
        }
        Ok(())
    }

    /// Readies a table for a statement with these `words`.
    pub async fn refresh(&self, table: &TableReference, words: &HashSet<String>) -> Result<()> {
        let (name, bare) = (table.table(), TableReference::bare(table.table()));
        let Some(known) = self.get(name) else { return Ok(()) };
        let current = self.ctx.table_provider(bare).await.ok();
        let is_known = |other: &Arc<dyn TableProvider>| Arc::ptr_eq(other, &known.provider);
        if current.as_ref().is_some_and(is_known) {
            self.reopen_if_changed(name, &known.provider).await?;
        } else if !current.as_ref().and_then(cache::set_aside_by).as_ref().is_some_and(is_known) {
            // It has been dropped or replaced in SQL.
            self.state.lock().tables.remove(name);
            self.text_order.set(name, &[]);
        }
        self.get(name).map_or(Ok(()), |table| self.check_columns(&table, words))
    }

    /// If `table` is the name's table of files, and they have changed, a new one gets the name. If
    /// they cannot be read, what has the name keeps it.
    pub async fn reopen_if_changed(
        &self,
        name: &str,
        table: &Arc<dyn TableProvider>,
    ) -> Result<()> {
        if let Some(known) = self.get(name).filter(|known| Arc::ptr_eq(&known.provider, table))
            && !known.is_current(&self.ctx.runtime_env()).await.map_err(Error::file)?
        {
            self.add_files(name, known.source.clone()).await?;
        }
        Ok(())
    }

    /// The table of a path that a statement gives as `text`.
    pub async fn table_at(
        &self,
        text: &str,
        source: FileSource,
        words: &HashSet<String>,
    ) -> Result<Arc<dyn TableProvider>> {
        let table = match self.get(text) {
            Some(known)
                if known.source == source
                    && known.is_current(&self.ctx.runtime_env()).await.map_err(Error::file)? =>
            {
                known
            }
            _ => self.open(text, source).await.inspect(|table| self.keep(text, table))?,
        };
        self.check_columns(&table, words)?;
        Ok(Arc::clone(&table.provider))
    }

    /// A column that could be read in two ways is an error for the statements that name it.
    fn check_columns(&self, table: &FileTable, words: &HashSet<String>) -> Result<()> {
        let mut ambiguous = table.fallbacks.iter().filter(|fallback| fallback.is_ambiguous);
        let Some(named) = ambiguous.find(|it| words.contains(&it.column.to_lowercase())) else {
            return Ok(());
        };
        self.state.lock().warnings.retain(|warning| *warning != named.message);
        Err(Error::file(anyhow!("cannot read {}", named.message)))
    }

    /// Names the file, if a damaged one among these tables caused the error.
    pub async fn blame(&self, error: Error, tables: &[String]) -> Error {
        let message = error.to_string();
        for name in tables {
            if let Some(table) = self.get(name)
                && let Some(damage) = find_damage(&message, &table.files).await
            {
                return Error::file(damage);
            }
        }
        error
    }
}
