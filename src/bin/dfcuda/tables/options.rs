//! The flags that settle what a file leaves open.

use std::collections::HashSet;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum DecimalMark {
    #[value(alias = ".")]
    Point,
    #[value(alias = ",")]
    Comma,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum TotalRows {
    Keep,
    Skip,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Files that could be read in two ways")]
pub struct Options {
    /// What separates the fields of .csv files: one character, or \t for a tab [default: detected]
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    pub delimiter: Option<u8>,
    /// The line of CSV files that names the columns, or 0 for none [default: detected]
    #[arg(long, value_name = "N")]
    pub header_line: Option<usize>,
    /// The order of day, month and year in dates such as 01/02/2024
    #[arg(long, value_enum, value_name = "ORDER")]
    pub date_order: Option<DateOrder>,
    /// The decimal mark of numbers such as 1,234
    #[arg(long, value_enum, value_name = "MARK")]
    pub decimal_mark: Option<DecimalMark>,
    /// What to do with rows labelled Total [default: skip those that are the others' sum]
    #[arg(long, value_enum, value_name = "ACTION")]
    pub total_rows: Option<TotalRows>,
    /// Read columns of this name as text, just as typed; may be repeated
    #[arg(long, value_name = "COLUMN")]
    pub text: Vec<String>,
    /// Column names that keep their spelling.
    #[arg(skip)]
    pub quoted_names: HashSet<String>,
}

fn parse_delimiter(argument: &str) -> Result<u8, &'static str> {
    match argument.as_bytes() {
        br"\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err(r"expected one ASCII character other than a quote, or \t"),
    }
}

impl Options {
    pub fn is_text(&self, column: &str) -> bool {
        self.text.iter().any(|name| name.eq_ignore_ascii_case(column))
    }
}
