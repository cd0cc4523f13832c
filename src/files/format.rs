//! What a file's name says of its contents.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use datafusion::datasource::file_format::file_compression_type::FileCompressionType;

/// Files with these extensions or stems are kept beside data, and hold none.
const AUXILIARY_EXTENSIONS: [&str; 20] = [
    "crc", "docx", "html", "ini", "ipynb", "jpg", "log", "md", "md5", "pdf", "png", "py", "rst",
    "sh", "sha256", "sql", "svg", "toml", "yaml", "yml",
];
const AUXILIARY_STEMS: [&str; 4] = ["readme", "license", "notes", "thumbs"];

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Parquet,
    Arrow,
    Csv,
    Json,
}

impl Format {
    pub fn of(file: &Path) -> Option<Self> {
        let is_compressed = compression(file).is_compressed();
        match &*extension(uncompressed(file)) {
            "csv" | "tsv" | "tab" => Some(Self::Csv),
            "json" | "jsonl" | "ndjson" => Some(Self::Json),
            _ if is_compressed => None,
            "parquet" | "parq" | "pq" => Some(Self::Parquet),
            "arrow" | "arrows" | "feather" | "ipc" => Some(Self::Arrow),
            // As Hive and Athena name theirs. Spark's `_metadata` starts alike, and has no rows.
            "" if !is_auxiliary(file) && starts_with(file, b"PAR1") => Some(Self::Parquet),
            _ => None,
        }
    }

    /// A file that was asked for by name or by a pattern may have a vaguer extension.
    pub fn of_named(file: &Path) -> Option<Self> {
        let is_text = matches!(&*extension(uncompressed(file)), "txt" | "dat");
        Self::of(file).or(is_text.then_some(Self::Csv))
    }

    pub fn is_binary(self) -> bool {
        matches!(self, Self::Parquet | Self::Arrow)
    }
}

fn starts_with(file: &Path, magic: &[u8; 4]) -> bool {
    let mut start = [0; 4];
    file.is_file()
        && File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *magic
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub fn compression(file: &Path) -> FileCompressionType {
    match &*extension(file) {
        "gz" => FileCompressionType::GZIP,
        "bz2" => FileCompressionType::BZIP2,
        "xz" => FileCompressionType::XZ,
        "zst" => FileCompressionType::ZSTD,
        _ => FileCompressionType::UNCOMPRESSED,
    }
}

fn uncompressed(file: &Path) -> &Path {
    file.file_stem().filter(|_| compression(file).is_compressed()).map_or(file, Path::new)
}

pub fn stem(path: &Path) -> String {
    uncompressed(path).file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn has_tabs(file: &Path) -> bool {
    matches!(&*extension(uncompressed(file)), "tsv" | "tab")
}

/// Whether a file of no known format is surely not data: a note, a script or a marker.
pub fn is_auxiliary(file: &Path) -> bool {
    let stem = stem(file).to_lowercase();
    stem.starts_with(['_', '~'])
        || AUXILIARY_STEMS.contains(&&*stem)
        || AUXILIARY_EXTENSIONS.contains(&&*extension(file))
        || is_empty(file)
}

pub fn is_empty(file: &Path) -> bool {
    file.metadata().is_ok_and(|metadata| metadata.len() == 0)
}
