//! Finds the files of a table in a bucket or on a web server, and downloads those of text.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use datafusion::execution::runtime_env::RuntimeEnv;
use futures::{StreamExt, TryStreamExt, stream};
use glob::{MatchOptions, Pattern};
use object_store::{ObjectMeta, ObjectStoreExt};
use percent_encoding::percent_decode_str;

use super::format::{Format, is_auxiliary};
use super::listing::{Files, check_stray, stamp};
use super::location::location;
use super::messages::cannot_read;

const DOWNLOADS_AT_ONCE: usize = 16;

/// `key` is that of a file or a folder, or a pattern. A web server has only files.
pub async fn find(
    runtime: &RuntimeEnv,
    (origin, key): (&str, &str),
    format: Option<Format>,
) -> Result<Files> {
    let is_web = origin.starts_with("http");
    let key = if is_web { percent_decode_str(key).decode_utf8()? } else { key.into() };
    let path_of = |key: &str| PathBuf::from(format!("{origin}/{key}"));
    let path = path_of(&key);
    // Its download would land outside the temporary folder.
    if key.split('/').any(|name| name == "..") {
        bail!(cannot_read(&path, "a URL may not have .. in its path"));
    }
    let url = location(&path)?;
    let store = runtime.object_store(&url)?;
    let version =
        |it: &ObjectMeta| (it.location.clone(), it.size, it.last_modified, it.e_tag.clone());

    let wildcard = key.find(['*', '[']).filter(|_| !is_web);
    if is_web || wildcard.is_none() && !url.is_collection() {
        match store.head(url.prefix()).await {
            Ok(file) => {
                return Files::of(&path, &path, vec![path.clone()], format, stamp(version(&file)));
            }
            Err(object_store::Error::NotFound { .. }) if !is_web => {}
            Err(error) => bail!(cannot_read(&path, error)),
        }
    }

    let folder = match wildcard {
        Some(at) => key[..at].rsplit_once('/').map_or("", |(folder, _)| folder),
        None => key.trim_end_matches('/'),
    };
    let root = path_of(folder).join("");
    let listed = store.list(Some(location(&root)?.prefix())).try_collect().await;
    let mut listed: Vec<ObjectMeta> = listed.map_err(|error| cannot_read(&path, error))?;
    let stamp = stamp(Vec::from_iter(listed.iter().map(version)));

    let is_hidden = |key: &str| key[folder.len()..].split('/').any(|name| name.starts_with('.'));
    listed.retain(|file| file.size > 0 && !is_hidden(file.location.as_ref()));
    if wildcard.is_some() {
        let pattern = Pattern::new(&key).map_err(|error| cannot_read(&path, error))?;
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        listed.retain(|file| pattern.matches_with(file.location.as_ref(), options));
    }
    let mut paths = Vec::from_iter(listed.iter().map(|file| path_of(file.location.as_ref())));
    paths.retain(|path| Format::of(path).is_some() || !is_auxiliary(path));
    paths.sort();
    let files = Files::of(&path, &root, paths, format, stamp)?;
    if wildcard.is_none() {
        let is_stray = |path: &&PathBuf| files.folders_of(path).any(|name| !name.contains('='));
        check_stray(&root, &files.paths, files.paths.iter().find(is_stray))?;
    }
    Ok(files)
}

/// Copies the files into `folder`, each under its key. Inference reads them to their end anyway.
pub async fn download(
    runtime: &RuntimeEnv,
    files: &Files,
    origin: &str,
    folder: &Path,
) -> Result<Files> {
    let local = |path: &Path| anyhow::Ok(folder.join(path.strip_prefix(origin)?));
    let paths = files.paths.iter().map(|path| local(path)).collect::<Result<Vec<_>>>()?;
    let copies = files.paths.iter().zip(&paths).map(|(from, to)| copy(runtime, from, to));
    stream::iter(Vec::from_iter(copies))
        .buffer_unordered(DOWNLOADS_AT_ONCE)
        .try_collect::<()>()
        .await?;
    Ok(Files { paths, root: local(&files.root)?, ..*files })
}

async fn copy(runtime: &RuntimeEnv, from: &Path, to: &Path) -> Result<()> {
    let copy = async {
        let url = location(from)?;
        let mut chunks = runtime.object_store(&url)?.get(url.prefix()).await?.into_stream();
        to.parent().map(fs::create_dir_all).transpose()?;
        let mut file = File::create(to)?;
        while let Some(chunk) = chunks.try_next().await? {
            file.write_all(&chunk)?;
        }
        anyhow::Ok(())
    };
    copy.await.map_err(|error| cannot_read(from, error))
}
