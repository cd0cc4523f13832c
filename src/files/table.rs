//! A table of files, and what is needed to read it again when they change.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use datafusion::catalog::TableProvider;
use datafusion::execution::SessionState;
use datafusion::execution::runtime_env::RuntimeEnv;
use tempfile::TempDir;

use super::builder::{self, Built};
use super::format::Format;
use super::listing::Files;
use super::location::{check_credentials, split_remote};
use super::options::FileOptions;
use super::remote;
use super::text::Sampling;
use super::types::TextFallback;

#[derive(Clone, PartialEq)]
pub struct FileSource {
    /// A file, a folder or a pattern, which may be a URL.
    pub path: PathBuf,
    /// `None` goes by the extensions.
    pub format: Option<Format>,
    pub options: FileOptions,
}

impl FileSource {
    pub fn new(path: &Path, options: &FileOptions) -> Self {
        Self { path: path.into(), format: None, options: options.clone() }
    }

    async fn find(&self, runtime: &RuntimeEnv) -> Result<Files> {
        check_credentials(&self.path)?;
        match split_remote(&self.path) {
            Some(url) => remote::find(runtime, url, self.format).await,
            None => Files::find(&self.path, self.format),
        }
    }
}

pub struct FileTable {
    pub source: FileSource,
    pub files: Files,
    pub provider: Arc<dyn TableProvider>,
    /// The columns that had to be read as text.
    pub fallbacks: Vec<TextFallback>,
    pub warnings: Vec<String>,
    /// The copies of remote text files, which `provider` reads.
    pub download: Option<Arc<TempDir>>,
}

impl FileTable {
    pub async fn open(
        state: &SessionState,
        name: &str,
        source: FileSource,
        sampling: Sampling,
    ) -> Result<Self> {
        let files = source.find(state.runtime_env()).await?;
        let (built, download) = match split_remote(&source.path) {
            Some((origin, _)) if !files.format.is_binary() => {
                let folder = TempDir::with_prefix("dfcuda-")?;
                let runtime = state.runtime_env();
                let copies = remote::download(runtime, &files, origin, folder.path()).await?;
                let built = builder::build(state, name, &copies, &source.options, sampling).await;
                (naming_origin(built, folder.path(), origin)?, Some(Arc::new(folder)))
            }
            _ => (builder::build(state, name, &files, &source.options, sampling).await?, None),
        };
        let Built { provider, fallbacks, warnings } = built;
        Ok(Self { source, files, provider, fallbacks, warnings, download })
    }

    /// Whether its source has the same files as when it was opened, and none has changed.
    pub async fn is_current(&self, runtime: &RuntimeEnv) -> Result<bool> {
        Ok(self.source.find(runtime).await?.stamp == self.files.stamp)
    }
}

/// Has the messages name the remote files, in place of their copies in `folder`.
fn naming_origin(built: Result<Built>, folder: &Path, origin: &str) -> Result<Built> {
    let reword = |message: &str| message.replace(&*folder.to_string_lossy(), origin);
    let mut built = built.map_err(|error| anyhow!(reword(&error.to_string())))?;
    let fallbacks = built.fallbacks.iter_mut().map(|fallback| &mut fallback.message);
    fallbacks.chain(&mut built.warnings).for_each(|message| *message = reword(message));
    Ok(built)
}
