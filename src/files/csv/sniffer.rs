//! Finds a CSV file's delimiter and header from its first rows.
//!
//! No sniffing crate serves: `csv-nose` cannot be limited to the usual delimiters, reports no ties
//! and misses padded titles.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, bail};

use super::tokenizer::{Dialect, Record, Tokenizer};
use crate::files::format::has_tabs;
use crate::files::options::FileOptions;
use crate::files::text::{ParseError, Source, error_at};
use crate::files::types::{ColumnStats, Kind, Position};

const GIVE_HEADER: &str = "Give the header's line with --header-line";
const DELIMITERS: [u8; 4] = *b",;\t|";
const HEAD_ROWS: usize = 100;
/// Enough for the head, but for files with very long rows.
const HEAD_BYTES: u64 = 1 << 20;

#[derive(Debug)]
pub struct Layout {
    pub dialect: Dialect,
    /// The header's fields, trimmed. A column with no name has an empty one.
    pub names: Vec<String>,
    pub has_header: bool,
    pub has_preamble: bool,
    /// The offset of the first row of data.
    pub start: u64,
}

impl Layout {
    /// False for a blank row, markup, or the header again, as in files that were joined.
    #[inline]
    pub fn is_row(&self, record: &Record) -> bool {
        let Some(first) = record.first_value() else {
            return self.names.len() == 1 && record.text.starts_with('"');
        };
        let repeats_name = |(at, name): (usize, &String)| {
            record.raw(at).trim_start_matches('\u{feff}').trim_ascii() == name
        };
        !(record.len() == 1 && is_markup(first)
            || record.is_dashes()
            || self.names.len() > 1 && self.names.iter().enumerate().rev().all(repeats_name))
    }

    /// Fields past the header's may be there if they are empty.
    pub fn check_width(&self, record: &Record) -> Result<()> {
        let (width, fields) = (self.names.len(), record.len());
        let last_named = self.names.iter().rposition(|name| !name.is_empty());
        let remedy = if fields < last_named.map_or(width, |last| last + 1) {
            "The file may be cut short. Complete the row, or remove it if it is a note"
        } else if (width..fields).any(|at| !record.trimmed(at).is_empty()) {
            "Put quotes around any value that holds the delimiter"
        } else {
            return Ok(());
        };
        let delimiter = char::from(self.dialect.delimiter);
        let cause = format!("should have {width} fields between {delimiter:?}, not {fields}");
        Err(error_at(record.offset, format!("{cause}. {remedy}")))
    }
}

/// Returns `None` for a file with no rows.
pub fn sniff(source: &Source, options: &FileOptions) -> Result<Option<Layout>> {
    let start = start_of_line(source, options.header_line.unwrap_or(1))?;
    let head = match options.delimiter {
        _ if has_tabs(&source.path) => Head::of_tsv(source, start)?,
        Some(delimiter) => Head::read(source, start, delimiter)?,
        None => Head::with_best_delimiter(source, start)?,
    };
    let Some(first) = head.rows.first() else { return head.error.map_or(Ok(None), Err) };
    if first.fields.iter().any(|field| field.contains('\0')) {
        bail!("it has NUL bytes, so it is not text or in another encoding: save it as UTF-8");
    }
    let is_given = options.header_line.is_some();
    let rows = &head.rows[if is_given { 0 } else { head.find_header()? }..];
    let ambiguity = if is_given {
        units_row(rows, options)
    } else {
        (second_header(rows).or_else(|| header_like_data(rows)))
            .or_else(|| units_row(rows, options))
            .or_else(|| header_like_title(rows, options))
    };
    ambiguity.map_or(Ok(()), |(row, cause)| Err(error_at(row.offset, cause)))?;
    let (row, has_header) = (&rows[0], options.header_line != Some(0));
    let name = |field: &String| if has_header { field.trim().into() } else { String::new() };
    Ok(Some(Layout {
        dialect: head.dialect,
        names: row.fields.iter().map(name).collect(),
        has_header,
        has_preamble: row.offset > source.start,
        start: if has_header { row.end } else { row.offset },
    }))
}

fn start_of_line(source: &Source, line: usize) -> Result<u64> {
    let mut cursor = source.cursor(source.start..u64::MAX)?;
    for _ in 1..line {
        let line = cursor.next(|text, _| {
            let end = text.find(['\r', '\n']).filter(|&end| &text[end..] != "\r");
            let end = end.ok_or(ParseError::Incomplete(0, "has no line break"))?;
            Ok(end + if text[end..].starts_with("\r\n") { 2 } else { 1 })
        })?;
        if line.is_none() {
            bail!("it ends before the line that --header-line gives");
        }
    }
    Ok(cursor.offset)
}

/// A line that no table has: a Markdown code fence, or Excel's note of the delimiter.
fn is_markup(first_value: &str) -> bool {
    first_value.starts_with("```") || first_value.starts_with("sep=") && first_value.len() <= 5
}

fn is_year(text: &str) -> bool {
    text.parse().is_ok_and(|year| (1900..2100).contains(&year))
}

struct Row {
    fields: Vec<String>,
    offset: u64,
    end: u64,
    follows_gap: bool,
}

impl Row {
    fn get(&self, column: usize) -> &str {
        self.fields.get(column).map_or("", |field| field.trim())
    }

    fn values(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|field| field.trim()).filter(|field| !field.is_empty())
    }

    fn columns(&self) -> Range<usize> {
        0..self.fields.len()
    }

    fn kind(&self, column: usize) -> Kind {
        Kind::of(self.get(column))
    }

    fn is_comment(&self) -> bool {
        self.get(0).starts_with('#')
    }
}

/// The first rows that have values, under one delimiter.
struct Head {
    dialect: Dialect,
    rows: Vec<Row>,
    /// What ended them early. Inference will find it again, if this is the right delimiter.
    error: Option<anyhow::Error>,
}

impl Head {
    fn read(source: &Source, start: u64, delimiter: u8) -> Result<Self> {
        let head = Self::read_as(source, start, Dialect { delimiter, is_padded: false })?;
        let later_fields = head.rows.iter().flat_map(|row| &row.fields[1..]);
        let (padded, bare): (Vec<_>, Vec<_>) =
            later_fields.filter(|field| !field.is_empty()).partition(|f| f.starts_with(' '));
        let is_padded = |row: &Row| row.fields[1..].iter().all(|field| field.starts_with(' '));
        let has_padded_header = head.rows.first().is_some_and(is_padded) && !padded.is_empty();
        if has_padded_header && padded.len() >= head.rows.len() || padded.len() > 4 * bare.len() {
            return Self::read_as(source, start, Dialect { delimiter, is_padded: true });
        }
        Ok(head)
    }

    fn read_as(source: &Source, start: u64, dialect: Dialect) -> Result<Self> {
        let mut cursor = source.cursor(start..u64::MAX)?;
        let (mut tokenizer, mut follows_gap) = (Tokenizer::new(dialect), false);
        let mut head = Self { dialect, rows: Vec::new(), error: None };
        while head.rows.len() < HEAD_ROWS && (head.rows.len() < 3 || cursor.offset < HEAD_BYTES) {
            let record = match tokenizer.next(&mut cursor) {
                Ok(Some(record)) => record,
                other => return Ok(Self { error: other.err(), ..head }),
            };
            let is_row =
                record.first_value().is_some_and(|value| !is_markup(value)) && !record.is_dashes();
            if is_row {
                let fields = (0..record.len()).map(|index| record.field(index).into()).collect();
                let (offset, end) = (record.offset, record.offset + record.text.len() as u64);
                head.rows.push(Row { fields, offset, end, follows_gap });
            }
            follows_gap = !is_row;
        }
        Ok(head)
    }

    /// Picks the delimiter that gives the most rows the same number of fields, and then the most fields.
    fn with_best_delimiter(source: &Source, start: u64) -> Result<Self> {
        let heads = DELIMITERS.map(|delimiter| Self::read(source, start, delimiter));
        let mut heads = heads.into_iter().collect::<Result<Vec<_>>>()?;
        // The sort is stable, so a single column is read with commas.
        heads.sort_by_key(|head| Reverse(head.score()));
        let [best, second] = [0, 1].map(|rank| char::from(heads[rank].dialect.delimiter));
        if heads[0].score().is_some() && heads[0].score() == heads[1].score() {
            bail!("its delimiter could be {best:?} or {second:?}. Give it with --delimiter");
        }
        Ok(heads.swap_remove(0))
    }

    /// Picks tabs, unless the file has none and another delimiter splits every row alike.
    fn of_tsv(source: &Source, start: u64) -> Result<Self> {
        let head = Self::read(source, start, b'\t')?;
        if head.score().is_some() {
            return Ok(head);
        }
        let splits_all = |other: &Self| other.usual_width().1 == other.rows.len();
        Ok(Self::with_best_delimiter(source, start).ok().filter(splits_all).unwrap_or(head))
    }

    fn score(&self) -> Option<(usize, bool, usize)> {
        let (width, rows) = self.usual_width();
        let first = self.rows.iter().position(|row| row.fields.len() == width)?;
        let is_table = width > 1 && (first == 0 || rows > 1 && 2 * rows > self.rows.len() - first);
        // Values seldom hold tabs.
        is_table.then_some((rows, self.dialect.delimiter == b'\t', width))
    }

    /// The commonest number of fields over one, and how many rows have it.
    fn usual_width(&self) -> (usize, usize) {
        let mut counts = BTreeMap::new();
        for row in self.rows.iter().filter(|row| row.fields.len() > 1) {
            *counts.entry(row.fields.len()).or_insert(0) += 1;
        }
        counts.into_iter().max_by_key(|&(_, rows)| rows).unwrap_or((1, 0))
    }

    /// The first row, or a later one that is clearly the header, below titles or comments.
    fn find_header(&self) -> Result<usize> {
        let width = self.score().map_or(self.rows[0].fields.len(), |(.., width)| width);
        let full_rows = || self.rows.iter().filter(|row| row.fields.len() == width);
        let used: Vec<_> =
            (0..width).filter(|&at| full_rows().any(|row| !row.get(at).is_empty())).collect();
        // Data frames are saved with an unnamed index in the first column.
        let names_all = |row: &Row| used.iter().all(|&at| at == 0 || !row.get(at).is_empty());
        let candidate = self.rows.iter().position(|row| names_all(row) && !row.is_comment());
        let Some(candidate @ 1..) = candidate else { return Ok(0) };

        let (above, row) = (&self.rows[..candidate], &self.rows[candidate]);
        let has_names = row.values().all(|value| Kind::of(value) == Kind::Text || is_year(value));
        let is_clear = has_names && heads_typed_column(&self.rows[candidate..]);
        let is_below_comments = above.iter().all(Row::is_comment);
        let could_be_header = |&at: &usize| {
            above[at].fields.len() == width && 2 * above[at].values().count() > used.len()
        };
        match (0..candidate).filter(could_be_header).collect::<Vec<_>>()[..] {
            [] if is_below_comments => Ok(candidate),
            _ if is_below_comments && is_clear => Ok(candidate),
            // A header may start with `#`, but above a row of names it may as well be a comment.
            [only] if is_below_comments && (!has_names || above[only].get(0) == "#") => Ok(only),
            _ if has_names && row.follows_gap && is_clear => Ok(candidate),
            [0, ..] if !is_below_comments && !is_clear => Ok(0),
            [] if is_clear || has_names && row.follows_gap => Ok(candidate),
            // Inference reports the first row that has more fields than the header.
            _ if above[0].fields.len() < width && above[0].values().count() > 1 => Ok(0),
            _ => {
                let delimiter = char::from(self.dialect.delimiter);
                let cause = format!(
                    "could be a title or the header, if {delimiter:?} separates the fields. \
                     {GIVE_HEADER}, or another --delimiter"
                );
                Err(error_at(above[0].offset, cause))
            }
        }
    }
}

fn stats_of(rows: &[Row], column: usize) -> ColumnStats {
    let mut stats = ColumnStats::default();
    for row in rows {
        stats.add(row.get(column), Position::default());
    }
    stats
}

/// Whether the first row has text above a column that is mostly numbers, dates or booleans.
fn heads_typed_column(rows: &[Row]) -> bool {
    rows[0].columns().filter(|&at| rows[0].kind(at) == Kind::Text).any(|at| {
        let below = stats_of(&rows[1..], at);
        [Kind::Number, Kind::Date, Kind::Boolean].iter().any(|&kind| below.are_mostly(kind))
    })
}

/// A row that could be read in two ways, and why. The functions that look for one take the rows
/// from the header on.
type Ambiguity<'a> = Option<(&'a Row, String)>;

/// Finds another header after a blank row, as below export details or in a second table.
fn second_header(rows: &[Row]) -> Ambiguity<'_> {
    let (_, row) = rows.iter().enumerate().skip(1).find(|&(at, row)| {
        row.follows_gap
            && row.columns().all(|column| row.kind(column) == Kind::Text)
            && !row.values().eq(rows[0].values())
            && heads_typed_column(&rows[at..])
    })?;
    Some((row, format!("could be data or a header. {GIVE_HEADER}")))
}

/// Finds a header that could be a title with the delimiter in it, above the true header.
fn header_like_title<'a>(rows: &'a [Row], options: &FileOptions) -> Ambiguity<'a> {
    let [header, next, rest @ ..] = rows else { return None };
    // A spreadsheet's error, such as `#DIV/0!`, is no name.
    let is_name = |text: &str| Kind::of(text) == Kind::Text && !text.starts_with('#');
    let names_typed_column = |column| {
        let below = stats_of(rest, column);
        is_name(next.get(column))
            && (below.are_all(Kind::Number) || below.are_all(Kind::Date))
            && !options.is_text(header.get(column))
    };
    let could_be_header = next.values().all(is_name)
        && next.values().count() >= header.values().count()
        && !next.values().eq(header.values())
        && next.columns().any(names_typed_column);
    could_be_header.then(|| (header, format!("could be a title or the header. {GIVE_HEADER}")))
}

fn header_like_data(rows: &[Row]) -> Ambiguity<'_> {
    let [header, next, ..] = rows else { return None };
    let column = header.columns().find(|&at| {
        matches!(header.kind(at), kind @ (Kind::Number | Kind::Date) if kind == next.kind(at))
            && (!is_year(header.get(at)) || is_year(next.get(at)))
    })?;
    // A data frame numbers its columns so.
    let counts_up = header.values().count() > 1
        && header.values().enumerate().all(|(index, name)| name == index.to_string());
    let cause = format!("could be the header or data, since it has {:?}", header.get(column));
    let cause = format!("{cause}. {GIVE_HEADER}, or --header-line 0 if there is none");
    (!counts_up && !heads_typed_column(rows)).then_some((header, cause))
}

/// Finds a row below the header that has no number or date, but text above those of later rows.
fn units_row<'a>(rows: &'a [Row], options: &FileOptions) -> Ambiguity<'a> {
    let [header, row, _, _, ..] = rows else { return None };
    let texts = || row.columns().filter(|&at| row.kind(at) == Kind::Text);
    let units: Vec<_> = texts()
        .filter(|&at| {
            stats_of(&rows[2..], at).are_all(Kind::Number) && !options.is_text(header.get(at))
        })
        .collect();
    let is_data = row.columns().any(|at| matches!(row.kind(at), Kind::Number | Kind::Date));
    let has_only_units = units.len() == texts().count() && units.len() < row.fields.len();
    let (name, unit) = units.first().map(|&at| (header.get(at), row.get(at)))?;
    let cause = format!(
        "could be data or a row of units, since it has {unit:?} above numbers. Remove the line, or \
         keep it with --text {name:?}. If it is the header, give --header-line"
    );
    (!is_data && (units.len() > 1 || has_only_units)).then_some((row, cause))
}
