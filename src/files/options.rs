//! The options that settle what a file leaves open.

use std::str::FromStr;

use datafusion::common::{DataFusionError, Result, config_datafusion_err, config_err};

/// The order of the parts of a date such as `01/02/2024`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum DateOrder {
    /// Day, month, year.
    Dmy,
    /// Month, day, year.
    Mdy,
    /// Year, month, day.
    Ymd,
}

/// What comes before the fraction of a number such as `1,234`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum DecimalMark {
    /// So `1,234` is over a thousand.
    Point,
    /// So `1,234` is less than two.
    Comma,
}

/// What to do with the rows of a CSV file that are labelled `Total`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum TotalRows {
    /// They are data.
    Keep,
    /// They are left out.
    Skip,
}

macro_rules! from_words {
    ($type:ty, $expected:literal, $($words:pat => $value:ident),*) => {
        impl FromStr for $type {
            type Err = &'static str;

            fn from_str(word: &str) -> Result<Self, Self::Err> {
                match word {
                    $($words => Ok(Self::$value),)*
                    _ => Err(concat!("expected ", $expected)),
                }
            }
        }
    };
}
from_words!(DateOrder, "dmy, mdy or ymd", "dmy" => Dmy, "mdy" => Mdy, "ymd" => Ymd);
from_words!(DecimalMark, "point or comma", "point" | "." => Point, "comma" | "," => Comma);
from_words!(TotalRows, "keep or skip", "keep" => Keep, "skip" => Skip);

/// How to read a CSV or JSON file that could be read in two ways. What is left unset is detected.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[cfg_attr(feature = "cli", command(next_help_heading = "Files that could be read in two ways"))]
#[non_exhaustive]
pub struct FileOptions {
    /// What separates the fields of .csv files: one character, or \t for a tab
    #[cfg_attr(feature = "cli", arg(long, value_name = "CHAR", value_parser = parse_delimiter))]
    pub delimiter: Option<u8>,
    /// The line of CSV files that names the columns, or 0 for none
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub header_line: Option<usize>,
    /// The order in dates such as 01/02/2024: dmy, mdy or ymd
    #[cfg_attr(feature = "cli", arg(long, value_name = "ORDER"))]
    pub date_order: Option<DateOrder>,
    /// The decimal mark of numbers such as 1,234: point or comma
    #[cfg_attr(feature = "cli", arg(long, value_name = "MARK"))]
    pub decimal_mark: Option<DecimalMark>,
    /// Whether to keep or skip rows labelled Total. By default, those that are the others' sum are
    /// skipped
    #[cfg_attr(feature = "cli", arg(long, value_name = "ACTION"))]
    pub total_rows: Option<TotalRows>,
    /// Read columns of this name as text, just as typed; may be repeated
    #[cfg_attr(feature = "cli", arg(long, value_name = "COLUMN"))]
    pub text: Vec<String>,
}

fn parse_delimiter(argument: &str) -> Result<u8, &'static str> {
    match argument.as_bytes() {
        br"\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err(r"expected one ASCII character other than a quote, or \t"),
    }
}

impl FileOptions {
    /// Sets the field of that name from text, or adds a column to `text`. It also takes DuckDB's
    /// `delim`, `sep` and `header`.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let invalid =
            |cause: &str| -> DataFusionError { config_datafusion_err!("{name}: {cause}") };
        match name {
            "delimiter" | "delim" | "sep" => {
                self.delimiter = Some(parse_delimiter(value).map_err(invalid)?);
            }
            "header" => {
                let has_header: bool = value.parse().map_err(|_| invalid("expected a boolean"))?;
                self.header_line = Some(has_header.into());
            }
            "header_line" => {
                self.header_line = Some(value.parse().map_err(|_| invalid("expected a number"))?);
            }
            "date_order" => self.date_order = Some(value.parse().map_err(invalid)?),
            "decimal_mark" => self.decimal_mark = Some(value.parse().map_err(invalid)?),
            "total_rows" => self.total_rows = Some(value.parse().map_err(invalid)?),
            "text" => self.text.push(value.into()),
            _ => {
                return config_err!(
                    "there is no option {name}, only delimiter, header, header_line, date_order, \
                     decimal_mark, total_rows and text"
                );
            }
        }
        Ok(())
    }

    pub(super) fn is_text(&self, column: &str) -> bool {
        self.text.iter().any(|name| name.eq_ignore_ascii_case(column))
    }
}
