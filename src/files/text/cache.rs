//! Remembers the schema of a table whose files are clean, so that later runs read them only once.

use std::fmt::Write;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use arrow::datatypes::DataType;
use serde_json::json;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::infer::TextSchema;
use crate::GpuOptions;
use crate::files::listing::version;
use crate::files::options::FileOptions;

/// Inference over less takes no time.
const MIN_BYTES: u64 = 1 << 20;
/// A file's times are coarse, so one that has just changed could change again and keep them.
const SETTLING_SECONDS: i64 = 2;

pub struct CacheEntry {
    path: PathBuf,
    /// A digest of all that inference depends on: the files, the options and this code.
    stamp: String,
}

impl CacheEntry {
    /// Call this before inference, during which the files may change.
    pub fn of(paths: &[PathBuf], options: &FileOptions) -> Option<Self> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_secs() as i64;
        let (mut names, mut stamp, mut bytes) =
            (String::new(), format!("{:?} {options:?}", library_version()?), 0);
        for path in paths {
            let file = path.metadata().ok().filter(|file| file.ctime() + SETTLING_SECONDS < now)?;
            write!(stamp, "{:?}", version(path)?).ok()?;
            write!(names, "{:?}", std::path::absolute(path).ok()?).ok()?;
            bytes += file.len();
        }
        let path = GpuOptions::default().cache_dir()?.join("tables").join(digest(&names));
        (bytes >= MIN_BYTES).then(|| Self { path, stamp: digest(&stamp) })
    }

    pub fn get(&self) -> Option<TextSchema> {
        let (stamp, columns, has_line_breaks): (String, String, bool) =
            serde_json::from_slice(&fs::read(&self.path).ok()?).ok()?;
        let DataType::Struct(fields) = columns.parse().ok()? else { return None };
        (stamp == self.stamp).then_some(TextSchema { fields, has_line_breaks })
    }

    pub fn put(&self, schema: &TextSchema) -> io::Result<()> {
        let columns = DataType::Struct(schema.fields.clone());
        let text = columns.to_string();
        // Arrow does not parse back every name that it prints.
        let parses_back = text.parse().is_ok_and(|parsed: DataType| parsed == columns);
        let Some(dir) = self.path.parent().filter(|_| parses_back) else { return Ok(()) };
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        let file = NamedTempFile::new_in(dir)?;
        fs::write(&file, json!([self.stamp, text, schema.has_line_breaks]).to_string())?;
        file.persist(&self.path)?;
        Ok(())
    }
}

/// The program's file changes with each build of the command, but under Python it is Python's own.
fn library_version() -> Option<(&'static str, u64)> {
    Some((env!("CARGO_PKG_VERSION"), version(&std::env::current_exe().ok()?)?))
}

fn digest(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}
