//! Finds the files that make a table.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::cannot_read;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Parquet,
    Csv,
    Tsv,
    JsonLines,
    Arrow,
}

impl Format {
    fn of(file: &Path) -> Option<Self> {
        match file.extension()?.to_str()?.to_lowercase().as_str() {
            "parquet" => Some(Self::Parquet),
            "csv" => Some(Self::Csv),
            "tsv" => Some(Self::Tsv),
            "json" | "jsonl" | "ndjson" => Some(Self::JsonLines),
            "arrow" => Some(Self::Arrow),
            _ => None,
        }
    }
}

pub struct Files {
    pub format: Format,
    /// At least one.
    pub paths: Vec<PathBuf>,
    /// Data in the table's folder that is no part of it.
    pub left_out: Vec<PathBuf>,
}

impl Files {
    /// A file, or a folder's files that have the format of its first. As in DataFusion, the only
    /// subfolders that count are partitions, named KEY=VALUE.
    pub fn find(path: &Path) -> Result<Self> {
        fs::metadata(path).map_err(|error| cannot_read(path, error))?;
        let (mut files, mut left_out) = (Vec::new(), Vec::new());
        let mut waiting = vec![path.to_owned()];
        while let Some(next) = waiting.pop() {
            if !next.is_dir() {
                files.extend(Format::of(&next).map(|format| (next, format)));
            } else if next == path || is_partition(&next) {
                waiting.extend(entries(&next)?.into_iter().rev());
            } else if holds_data(&next) {
                left_out.push(next);
            }
        }
        let Some(&(_, format)) = files.first() else {
            let cause = match left_out.first() {
                Some(inner) => format!("its data is in subfolders: name {}", inner.display()),
                None => "expected .parquet, .csv, .tsv, .jsonl or .arrow files. \
                         For others, such as .csv.gz, use CREATE EXTERNAL TABLE"
                    .into(),
            };
            bail!(cannot_read(path, cause));
        };
        left_out.extend(files.extract_if(.., |file| file.1 != format).map(|(path, _)| path));
        Ok(Self { format, paths: files.into_iter().map(|(path, _)| path).collect(), left_out })
    }
}

fn is_partition(dir: &Path) -> bool {
    dir.file_name().is_some_and(|name| name.to_string_lossy().contains('='))
}

/// Whether there is a data file at or under `path`.
pub fn holds_data(path: &Path) -> bool {
    if !path.is_dir() {
        return Format::of(path).is_some();
    }
    entries(path).is_ok_and(|entries| entries.iter().any(|entry| holds_data(entry)))
}

/// In order, and without hidden files.
pub fn entries(dir: &Path) -> Result<Vec<PathBuf>> {
    let listed = fs::read_dir(dir).and_then(|entries| entries.map(|e| Ok(e?.path())).collect());
    let mut paths: Vec<PathBuf> = listed.map_err(|error| cannot_read(dir, error))?;
    paths.retain(|path| !stem(path).starts_with('.'));
    paths.sort();
    Ok(paths)
}

pub fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
