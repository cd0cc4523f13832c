//! Finds the files that make a table. None that could be data is left out.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::format::{Format, is_auxiliary, stem};
use super::messages::cannot_read;

pub const KNOWN_FORMATS: &str = "expected .parquet, .csv, .tsv, .json, .jsonl, .arrow or .feather";
pub const SEPARATE_TABLES: &str =
    "Give it a table of its own, and join the two with UNION ALL BY NAME";

#[derive(Clone)]
pub struct Files {
    pub format: Format,
    /// At least one, in order.
    pub paths: Vec<PathBuf>,
    /// The file itself, or the folder below which KEY=VALUE folders give columns.
    pub root: PathBuf,
    /// It changes with the files, and with the contents of their folders.
    pub stamp: u64,
}

impl Files {
    /// `path` is a file, a folder, or else a pattern.
    pub fn find(path: &Path, format: Option<Format>) -> Result<Self> {
        let is_pattern = |path: &Path| path.to_string_lossy().contains(['*', '?', '[']);
        let (root, paths) = match fs::metadata(path) {
            Ok(metadata) if metadata.is_dir() => (path, in_folder(path, format)?),
            Ok(_) => (path, vec![path.to_owned()]),
            Err(_) if is_pattern(path) => {
                let root = path.ancestors().find(|path| !is_pattern(path));
                (root.unwrap_or(path), matching(path).map_err(|error| cannot_read(path, error))?)
            }
            Err(error) => bail!(cannot_read(path, error)),
        };
        let below_root = |file| Path::ancestors(file).take_while(|path| path.starts_with(root));
        let watched = BTreeSet::from_iter(paths.iter().map(PathBuf::as_path).flat_map(below_root));
        let stamp = stamp(Vec::from_iter(watched.into_iter().map(|path| (path, version(path)))));
        Self::of(path, root, paths, format, stamp)
    }

    /// The files that were found at `path`. Unless it is given, they must agree on a format.
    pub fn of(
        path: &Path,
        root: &Path,
        paths: Vec<PathBuf>,
        format: Option<Format>,
        stamp: u64,
    ) -> Result<Self> {
        let Some(first) = paths.first() else {
            bail!(cannot_read(path, format!("it has no data files: {KNOWN_FORMATS}")))
        };
        let format_of = |file| {
            format
                .or_else(|| Format::of_named(file))
                .ok_or_else(|| cannot_read(file, KNOWN_FORMATS))
        };
        let format = format_of(first)?;
        for other in &paths {
            if format_of(other)? != format {
                let cause =
                    format!("{} has another format than {}", other.display(), first.display());
                bail!(suggest_pattern(path, first, &cause));
            }
        }
        Ok(Self { format, root: root.into(), paths, stamp })
    }

    pub fn has_folder(&self) -> bool {
        self.root.is_dir() || self.root.to_string_lossy().ends_with('/')
    }

    pub fn folders_of<'a>(&self, file: &'a Path) -> impl Iterator<Item = Cow<'a, str>> + use<'a> {
        let folders = file.parent().and_then(|parent| parent.strip_prefix(&self.root).ok());
        folders.into_iter().flatten().map(|name| name.to_string_lossy())
    }
}

pub fn stamp(versions: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(versions)
}

/// No program can set the time of the last change, as it can that of the last write.
pub fn version(path: &Path) -> Option<u64> {
    let file = path.metadata().ok()?;
    Some(stamp((file.ino(), file.len(), file.ctime(), file.ctime_nsec())))
}

fn matching(pattern: &Path) -> Result<Vec<PathBuf>> {
    let options =
        glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let mut paths: Vec<_> =
        glob::glob_with(&pattern.to_string_lossy(), options)?.collect::<Result<_, _>>()?;
    paths.retain(|path| !path.is_dir() && (Format::of(path).is_some() || !is_auxiliary(path)));
    Ok(paths)
}

fn in_folder(folder: &Path, format: Option<Format>) -> Result<Vec<PathBuf>> {
    let (mut files, mut strays) = (Vec::new(), Vec::new());
    let mut waiting = vec![(folder.to_owned(), true)];
    while let Some((next, is_dir)) = waiting.pop() {
        if !is_dir {
            match Format::of(&next).or(format.filter(|_| !is_auxiliary(&next))) {
                Some(_) => files.push(next),
                None => strays.extend((!is_auxiliary(&next)).then_some(next)),
            }
        } else if next == folder || is_partition(&next) {
            waiting.extend(entries_and_kinds(&next)?.into_iter().rev());
        } else {
            strays.extend(first_data_file(&next));
        }
    }
    check_stray(folder, &files, strays.first())?;
    Ok(files)
}

/// A stray is in the table's folder, and is neither surely data nor surely not.
pub fn check_stray(folder: &Path, files: &[PathBuf], stray: Option<&PathBuf>) -> Result<()> {
    let Some(stray) = stray else { return Ok(()) };
    let cause = match Format::of(stray) {
        Some(_) => "is in a subfolder that is not named KEY=VALUE",
        None => "has no known format",
    };
    let cause = format!("{} {cause}, and may or may not belong to the table", stray.display());
    bail!(suggest_pattern(folder, files.first().unwrap_or(stray), &cause))
}

pub fn suggest_pattern(folder: &Path, example: &Path, cause: &str) -> anyhow::Error {
    let Ok(inner) = example.strip_prefix(folder) else { return cannot_read(folder, cause) };
    let mut pattern = PathBuf::from(glob::Pattern::escape(&folder.to_string_lossy()));
    pattern.extend(inner.iter().map(|_| "*"));
    pattern.set_extension(example.extension().unwrap_or_default());
    let remedy = format!("Choose the files with a pattern: '{}'", pattern.display());
    cannot_read(folder, format!("{cause}. {remedy}"))
}

pub fn first_data_file(path: &Path) -> Option<PathBuf> {
    if !path.is_dir() {
        return Format::of(path).map(|_| path.into());
    }
    entries(path).ok()?.iter().find_map(|entry| first_data_file(entry))
}

/// A folder's entries in order, without the hidden ones.
pub fn entries(dir: &Path) -> Result<Vec<PathBuf>> {
    Ok(entries_and_kinds(dir)?.into_iter().map(|(path, _)| path).collect())
}

/// With whether each is a folder, which except for a link takes no system call.
fn entries_and_kinds(dir: &Path) -> Result<Vec<(PathBuf, bool)>> {
    let with_kind = |entry: fs::DirEntry| {
        let (kind, path) = (entry.file_type()?, entry.path());
        let is_dir = if kind.is_symlink() { path.is_dir() } else { kind.is_dir() };
        Ok((path, is_dir))
    };
    let listed = fs::read_dir(dir).and_then(|entries| entries.map(|it| with_kind(it?)).collect());
    let mut paths: Vec<(PathBuf, _)> = listed.map_err(|error| cannot_read(dir, error))?;
    paths.retain(|(path, _)| !stem(path).starts_with('.'));
    paths.sort();
    Ok(paths)
}

fn is_partition(dir: &Path) -> bool {
    dir.file_name().is_some_and(|name| name.to_string_lossy().contains('='))
}
