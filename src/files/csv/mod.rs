//! Infers the schema of a table of CSV files.

mod file;
mod sniffer;
mod tokenizer;
mod totals;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use arrow::datatypes::Field;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::csv::CsvFormat;

use super::format::is_empty;
use super::listing::SEPARATE_TABLES;
use super::messages::cannot_read;
use super::options::{FileOptions, TotalRows};
use super::text::{Chunk, Inferred, Sampling, Source, TextSchema, read_chunks};
use super::types::{Column, ColumnStats, Position, TypeDetector};
use file::{CsvFile, CsvStats};
use sniffer::Layout;

pub fn infer(paths: &[PathBuf], options: &FileOptions, sampling: Sampling) -> Result<Inferred> {
    let mut files = open_all(paths, options)?;
    let mut warnings = Vec::new();
    let mut seeks_totals =
        sampling == Sampling::Full && options.total_rows != Some(TotalRows::Keep);
    // Rows of totals distort the statistics, so once some are found the files are read again.
    let (all, ranges) = loop {
        let columns = vec![ColumnStats::default(); files[0].fields.len()];
        let (mut all, mut suspects) =
            (CsvStats { columns, ..CsvStats::default() }, BTreeSet::new());
        let merge = |file, stats: CsvStats| {
            all.columns.iter_mut().zip(stats.columns).for_each(|(all, later)| all.merge(later));
            all.needs_cleaning |= stats.needs_cleaning;
            all.has_line_breaks |= stats.has_line_breaks;
            suspects.extend((seeks_totals && stats.may_have_totals).then_some(file));
            Ok(())
        };
        let ranges =
            read_chunks(&files, sampling, |at, text| files[at].read_stats(at, text), merge)?;
        for &at in &suspects {
            let CsvFile { source, layout, totals, .. } = &mut files[at];
            *totals = totals::find(source, layout, options).map_err(|e| source.locate(e))?;
            if let Some((_, label)) = totals.first() {
                let path = source.path.display();
                warnings.push(format!("{path}: rows of totals, such as {label:?}, are left out"));
            }
        }
        if suspects.iter().all(|&at| files[at].totals.is_empty()) {
            break (all, ranges);
        }
        seeks_totals = false;
    };

    let first = &files[0].layout;
    let names = column_names(&first.names);
    let names = names.map_err(|error| cannot_read(&files[0].source.path, error))?;
    let locate = |at: Position| files[at.file].source.describe(at.offset);
    let detector =
        TypeDetector::new(options, &locate).for_csv(first.dialect.delimiter, &all.columns);
    let mut columns: Vec<_> =
        names.iter().zip(&all.columns).map(|(name, stats)| detector.detect(name, stats)).collect();
    // A delimiter at the end of each line leaves a column with no name and no values.
    let is_real = |(at, column): (usize, &Column)| {
        at == 0 || !first.has_header || !first.names[at].is_empty() || !column.data_type.is_null()
    };
    columns.truncate(columns.iter().enumerate().rposition(is_real).map_or(0, |last| last + 1));

    let is_clean = !all.needs_cleaning
        && columns.len() == names.len()
        && columns.iter().all(|column| column.is_clean)
        && files.len() == paths.iter().filter(|path| !is_empty(path)).count()
        && files.iter().all(|file| is_laid_out_for_arrow(file, first));
    let (mut fields, mut formats, mut fallbacks) = (Vec::new(), HashMap::new(), Vec::new());
    for (at, (name, column)) in names.into_iter().zip(columns).enumerate() {
        fields.push(Field::new(&name, column.data_type, true));
        formats.insert(name, (at, column.format));
        fallbacks.extend(column.fallback);
    }
    let formats = Arc::new(formats);
    files.iter_mut().for_each(|file| file.formats = Arc::clone(&formats));
    let schema = TextSchema { fields: fields.into(), has_line_breaks: all.has_line_breaks };
    Ok(Inferred { schema, is_clean, chunks: Chunk::all(files, ranges), fallbacks, warnings })
}

/// DataFusion's reader for clean files.
pub fn reader(
    paths: &[PathBuf],
    options: &FileOptions,
    schema: &TextSchema,
) -> Result<Arc<dyn FileFormat>> {
    let first = paths.iter().position(|path| !is_empty(path)).unwrap_or(0);
    let layout = &open_all(&paths[first..=first], options)?[0].layout;
    let format = CsvFormat::default()
        .with_has_header(layout.has_header)
        .with_delimiter(layout.dialect.delimiter)
        .with_newlines_in_values(schema.has_line_breaks);
    Ok(Arc::new(format))
}

fn is_laid_out_for_arrow(CsvFile { source, layout, fields, .. }: &CsvFile, first: &Layout) -> bool {
    source.size.is_some()
        && layout.dialect == first.dialect
        && !(layout.dialect.is_padded || layout.has_preamble)
        && fields.is_sorted()
}

fn open_all(paths: &[PathBuf], options: &FileOptions) -> Result<Vec<CsvFile>> {
    let mut files: Vec<CsvFile> = Vec::new();
    for path in paths {
        let mut source = Source::open(path)?;
        let layout = sniffer::sniff(&source, options).map_err(|error| source.locate(error))?;
        let Some(layout) = layout else { continue };
        let (names, first) = (&layout.names, files.first().map(|first| &first.layout.names));
        let expected = first.unwrap_or(names);
        let Some(fields) = match_columns(expected, names) else {
            let cause =
                format!("its columns are {names:?}, and the files before it have {expected:?}");
            bail!(cannot_read(path, format!("{cause}. {SEPARATE_TABLES}")));
        };
        source.start = layout.start;
        let (totals, formats) = Default::default();
        files.push(CsvFile { source, layout, fields, totals, formats });
    }
    if files.is_empty() {
        bail!(cannot_read(&paths[0], "it is empty"));
    }
    Ok(files)
}

/// Where each of `expected` is in `names`.
fn match_columns(expected: &[String], names: &[String]) -> Option<Vec<usize>> {
    let mut left: Vec<_> = names.iter().enumerate().collect();
    let take = |name: &String| {
        let at = (left.iter().position(|(_, other)| *other == name))
            .or_else(|| left.iter().position(|(_, other)| other.eq_ignore_ascii_case(name)))?;
        Some(left.remove(at).0)
    };
    expected.iter().map(take).collect::<Option<_>>().filter(|_| left.is_empty())
}

/// SQL folds an unquoted name to lower case, so a column's is folded too, unless it would then be
/// another's.
fn column_names(spellings: &[String]) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for (index, spelled) in spellings.iter().enumerate() {
        let twins = spellings.iter().filter(|other| other.eq_ignore_ascii_case(spelled)).count();
        let name = if spelled.is_empty() {
            format!("column_{}", index + 1)
        } else if twins > 1 {
            spelled.clone()
        } else {
            spelled.to_ascii_lowercase()
        };
        if names.contains(&name) {
            bail!("two of its columns are named {name:?}. Rename one");
        }
        names.push(name);
    }
    Ok(names)
}
