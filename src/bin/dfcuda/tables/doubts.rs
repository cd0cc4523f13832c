//! Signs that a CSV file would be misread. None of them changes how it is read.

use std::path::Path;

use anyhow::{Result, bail};
use datafusion::arrow::datatypes::DataType;

use super::sample::{self, Sample};

const USUAL_DELIMITERS: [u8; 4] = *b",;\t|";
const MISSING: [&str; 7] = ["NA", "N/A", "#N/A", "NULL", "None", r"\N", "-"];
const TOTALS: [&str; 3] = ["total", "totals", "grand total"];
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// Fails if the header is not text, or only another delimiter splits it.
pub fn check_header(path: &Path, header: &[String], delimiter: u8) -> Result<()> {
    if header.iter().any(|name| name.contains('\0')) {
        bail!("its header has NUL bytes, so it is not UTF-8 text");
    }
    for other in USUAL_DELIMITERS {
        if header.len() == 1 && sample::header(path, other)?.len() > 1 {
            let (other, delimiter) = (char::from(other), char::from(delimiter));
            bail!(
                "its header is separated by {other:?}, not {delimiter:?}. \
                 Read it as a .csv file with --delimiter {other:?}"
            );
        }
    }
    Ok(())
}

/// Fails if the first line is a title, padded to the table's width as spreadsheets save it.
pub fn check_names(sample: &Sample) -> Result<()> {
    let (unnamed, named): (Vec<_>, Vec<_>) =
        (0..sample.columns()).partition(|&column| sample.name(column).trim().is_empty());
    // Data frames are saved with an unnamed index in the first column.
    let is_used = |&column: &usize| column > 0 && sample.values(column).next().is_some();
    let unnamed: Vec<_> = unnamed.into_iter().filter(is_used).collect();
    if let Some(first) = unnamed.first().filter(|_| unnamed.len() >= named.len()) {
        bail!(
            "its first line, the header, has no name for column {}. \
             Remove any title above the header, and name each column",
            first + 1
        );
    }
    Ok(())
}

/// What is read as it stands, but may not be meant so.
pub fn warnings(sample: &Sample) -> Vec<String> {
    let of_columns = (0..sample.columns()).filter_map(|column| numbers_as_text(sample, column));
    let of_file = [missing_header, hidden_delimiter, spaces_after_delimiters, empty_row, total_row];
    of_file.iter().filter_map(|doubt| doubt(sample)).chain(of_columns).collect()
}

fn is_number(text: &str) -> bool {
    text.parse::<f64>().is_ok()
}

fn most_values(sample: &Sample, column: usize, test: impl Fn(&str) -> bool) -> bool {
    let passing = sample.values(column).filter(|(_, value)| test(value)).count();
    passing > 0 && 2 * passing >= sample.values(column).count()
}

fn missing_header(sample: &Sample) -> Option<String> {
    let name = (0..sample.columns()).map(|at| sample.name(at)).find(|name| is_number(name))?;
    Some(format!("its first line is taken as the header, though it has the number {name}"))
}

/// The first line may be a title, or have the delimiter inside a name.
fn hidden_delimiter(sample: &Sample) -> Option<String> {
    let splits = |&other: &char| {
        (sample.columns() == 1 || sample.name(0).contains(other))
            && most_values(sample, 0, |value| value.contains(other))
    };
    let others = USUAL_DELIMITERS.into_iter().filter(|&other| other != sample.delimiter);
    let other = others.map(char::from).find(splits)?;
    Some(format!(
        "its first column's values have {other:?}. If that separates columns, \
         use --delimiter {other:?} and remove any title above the header"
    ))
}

fn spaces_after_delimiters(sample: &Sample) -> Option<String> {
    let is_padded = |&column: &usize| most_values(sample, column, |value| value.starts_with(' '));
    let name = sample.name((1..sample.columns()).find(is_padded)?).trim();
    Some(format!("the values of {name:?} start with a space, which is kept"))
}

fn empty_row(sample: &Sample) -> Option<String> {
    Some(format!("row {} has no values, and is read as a row of NULLs", sample.first_empty_row()?))
}

fn total_row(sample: &Sample) -> Option<String> {
    let (row, value) = sample.values(0).last().filter(|(_, value)| is_one_of(&TOTALS, value))?;
    Some(format!("row {row} has {value:?}, and is read as data: sums will include it"))
}

fn is_one_of(words: &[&str], value: &str) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(value.trim()))
}

/// Digits, with no word but a month's name.
fn is_figures(value: &str) -> bool {
    let is_month = |word: &str| {
        MONTHS.iter().any(|month| word.len() >= 3 && month.starts_with(&word.to_lowercase()))
    };
    let mut words = value.split(|letter: char| !letter.is_alphabetic());
    value.contains(char::is_numeric) && words.all(|word| word.is_empty() || is_month(word))
}

/// Text sorts and compares otherwise than the numbers or dates that it stands for.
fn numbers_as_text(sample: &Sample, column: usize) -> Option<String> {
    let first = |test: &dyn Fn(&str) -> bool| sample.values(column).find(|(_, value)| test(value));
    first(&is_figures)?;
    if *sample.schema.field(column).data_type() != DataType::Utf8
        || !most_values(sample, column, |value| is_figures(value) || is_one_of(&MISSING, value))
    {
        return None;
    }
    let (row, value) = first(&|value| !is_figures(value) && !is_number(value))
        .or_else(|| first(&|value| !is_number(value)))
        .or_else(|| first(&|value| !value.contains('.') && value.parse::<i64>().is_err()))?;
    let name = sample.name(column).trim();
    Some(format!(
        "{name:?} is read as text, not as numbers like -1234.5 or dates like 2024-01-31: \
         row {row} has {value:?}"
    ))
}
