//! Detects the type of a column of text from all of its values.

mod dates;
mod numbers;
mod stats;

use std::borrow::Cow;

use arrow::datatypes::DataType;

use crate::files::options::DecimalMark::{self, Comma, Point};
use crate::files::options::{DateOrder, FileOptions};
pub use numbers::{Digits, normalize as normalize_number};
pub use stats::{ColumnStats, Kind, Position};
use stats::{Example, is_missing};

const CAST_NUMBERS: &str = "Correct the file, or use CAST(... AS DOUBLE)";
const TRY_CAST: &str = "Correct the file, or use TRY_CAST(... AS DOUBLE), which makes it NULL";
const PARSE_DATES: &str = "Correct the file, or use to_date with a format such as '%d/%m/%Y'";
const GIVE_MARK: &str = "Give --decimal-mark point or --decimal-mark comma";
const GIVE_ORDER: &str = "Give --date-order dmy, mdy or ymd";

#[derive(Clone, Copy, Debug)]
pub enum ValueFormat {
    Text,
    /// As Arrow parses its type, but for spaces and missing values.
    Arrow,
    Number(DecimalMark),
    Date(DateOrder),
}

impl ValueFormat {
    /// `text` as Arrow parses it, or `None` for NULL.
    pub fn normalize(self, text: &str) -> Option<Cow<'_, str>> {
        let trimmed = text.trim_ascii();
        let normal = match self {
            Self::Text => return (!text.is_empty()).then_some(text.into()),
            _ if is_missing(trimmed) => return None,
            Self::Arrow => None,
            Self::Number(mark) => numbers::normalize(trimmed, mark),
            Self::Date(order) => dates::normalize(trimmed, order),
        };
        Some(normal.map_or(trimmed.into(), Cow::Owned))
    }
}

/// A column of mostly numbers or dates that has to be read as text, and so sorts wrongly.
pub struct TextFallback {
    pub column: String,
    pub message: String,
    /// They are numbers or dates for sure, so not even equality of their text can be trusted.
    pub is_ambiguous: bool,
}

pub struct Column {
    pub data_type: DataType,
    pub format: ValueFormat,
    /// Whether Arrow reads every value right as it stands.
    pub is_clean: bool,
    pub fallback: Option<TextFallback>,
}

impl Column {
    const TEXT: Self = Self {
        data_type: DataType::Utf8,
        format: ValueFormat::Text,
        is_clean: true,
        fallback: None,
    };

    /// `format` is `None` if Arrow can parse every value that is not missing.
    fn typed(data_type: DataType, format: Option<ValueFormat>, stats: &ColumnStats) -> Self {
        if data_type == DataType::Utf8 {
            return Self::TEXT;
        }
        let is_clean = format.is_none() && !stats.has_padding && stats.count(Kind::Missing) == 0;
        Self { data_type, format: format.unwrap_or(ValueFormat::Arrow), is_clean, fallback: None }
    }
}

/// A value that keeps a column from having a type, the clause that says why, and the remedy.
type Obstacle<'a> = (Option<&'a Example>, &'static str, &'static str);

pub struct TypeDetector<'a> {
    options: &'a FileOptions,
    /// Describes a position for a message.
    locate: &'a dyn Fn(Position) -> String,
    delimiter: Option<u8>,
    /// The decimal mark of the table's other columns, which proves less than one that was given.
    learned_mark: Option<DecimalMark>,
}

impl<'a> TypeDetector<'a> {
    pub fn new(options: &'a FileOptions, locate: &'a dyn Fn(Position) -> String) -> Self {
        Self { options, locate, delimiter: None, learned_mark: None }
    }

    pub fn for_csv(self, delimiter: u8, columns: &[ColumnStats]) -> Self {
        let proves = |mark, other| {
            let all = columns.iter().filter(|stats| stats.are_all(Kind::Number));
            all.map(|stats| &stats.numbers).any(|numbers| {
                numbers.under(mark).has_fractions() && numbers.under(other).is_ruled_out
            })
        };
        let learned_mark = match (proves(Point, Comma), proves(Comma, Point)) {
            (true, false) => Some(Point),
            // Between commas, `"1,2"` may as well be a list.
            (false, true) if delimiter != b',' => Some(Comma),
            _ => None,
        };
        Self { delimiter: Some(delimiter), learned_mark, ..self }
    }

    pub fn detect(&self, name: &str, stats: &ColumnStats) -> Column {
        let numbers = &stats.numbers;
        let column = if self.options.is_text(name) {
            Ok(Column::TEXT)
        } else if stats.is_empty() {
            Ok(Column { data_type: DataType::Null, ..Column::TEXT })
        } else if stats.are_all(Kind::Boolean) {
            Ok(Column::typed(DataType::Boolean, None, stats))
        } else if stats.are_all(Kind::Number) && numbers.are_alike() && !numbers.has_leading_zero()
        {
            self.numbers(stats)
        } else if stats.are_all(Kind::Date) {
            self.dates(stats)
        } else {
            return Column { fallback: self.check_text(name, stats), ..Column::TEXT };
        };
        column.unwrap_or_else(|why| Column { fallback: self.fallback(name, why), ..Column::TEXT })
    }

    fn numbers<'s>(&self, stats: &'s ColumnStats) -> Result<Column, Obstacle<'s>> {
        let (point, comma) = (stats.numbers.under(Point), stats.numbers.under(Comma));
        // Semicolons are the delimiter where the comma is the decimal mark.
        let has_semicolons = self.delimiter == Some(b';');
        let (given, is_plain) = (self.options.decimal_mark, !point.needs_normalizing);
        // Another column's `1,2` may be a list, so it never makes 1250 of a plain 1.250.
        let is_contested = is_plain && given.is_none() && self.learned_mark == Some(Comma);
        let mark = match given.or(self.learned_mark) {
            _ if !stats.numbers.marks_differ || comma.is_ruled_out => Point,
            Some(mark) if !stats.numbers.under(mark).is_ruled_out && !is_contested => mark,
            _ if is_plain && !has_semicolons && !is_contested => Point,
            _ if point.is_ruled_out && comma.has_fractions() && self.delimiter != Some(b',') => {
                Comma
            }
            // Such as 192.168.100.200.
            _ if point.is_ruled_out && !comma.has_fractions() && !has_semicolons => {
                return Ok(Column::TEXT);
            }
            _ => {
                let example = stats.ambiguous_number.as_ref();
                return Err((example, "depends on the decimal mark", GIVE_MARK));
            }
        };
        let chosen = stats.numbers.under(mark);
        let format = chosen.needs_normalizing.then_some(ValueFormat::Number(mark));
        Ok(Column::typed(chosen.digits.data_type(), format, stats))
    }

    fn dates<'s>(&self, stats: &'s ColumnStats) -> Result<Column, Obstacle<'s>> {
        let (dates, first) = (&stats.dates, stats.example(&[Kind::Date]));
        match dates.orders(self.options.date_order)[..] {
            [order] => {
                let format = dates.needs_normalizing.then_some(ValueFormat::Date(order));
                Ok(Column::typed(dates.data_type(), format, stats))
            }
            [] if dates.fit_some_order() => {
                Err((first, "is among dates that fit only an unusual order", GIVE_ORDER))
            }
            [] => {
                Err((first, "is among dates with day and month in both orders", "Correct the file"))
            }
            _ => Err((first, "could be more than one date", GIVE_ORDER)),
        }
    }

    pub fn check_text(&self, name: &str, stats: &ColumnStats) -> Option<TextFallback> {
        use Kind::{Boolean, Date, Missing, Number, Quantity, Text};
        let are_half = |count| 2 * count >= stats.present();
        let obstacle = if stats.numbers.are_codes() {
            return None;
        } else if are_half(stats.count(Number) + stats.count(Quantity)) {
            let cause = match stats.numbers.has_leading_zero() {
                true => "is among numbers that are text, since some have a leading zero",
                false => "is among numbers in quotes or in several notations",
            };
            // In JSON, a string such as "n/a" is not NULL, and may be all that is wrong.
            let are_sound = stats.numbers.are_alike() && !stats.numbers.has_leading_zero();
            let marker = stats.example(&[Missing]).filter(|_| are_sound);
            match stats.example(&[Text, Quantity, Date, Boolean]).or(marker) {
                None => (stats.example(&[Number]), cause, CAST_NUMBERS),
                other => (other, "is not a plain number", TRY_CAST),
            }
        } else if are_half(stats.count(Date)) && stats.dates.needs_normalizing {
            match stats.example(&[Text, Number, Quantity, Boolean]) {
                None => (stats.example(&[Date]), "is not in the form 2024-01-31", PARSE_DATES),
                other => (other, "is not a date", PARSE_DATES),
            }
        } else {
            return None;
        };
        self.fallback(name, obstacle)
    }

    fn fallback(&self, name: &str, (example, cause, remedy): Obstacle) -> Option<TextFallback> {
        let Example { position, text } = example?;
        let message = format!(
            "{} has {text:?} in {name:?}, which {cause}. {remedy}. \
             To take the column as text, give --text {name:?}",
            (self.locate)(*position)
        );
        // A flag can settle only what is ambiguous.
        let is_ambiguous = matches!(remedy, GIVE_MARK | GIVE_ORDER);
        Some(TextFallback { column: name.into(), message, is_ambiguous })
    }
}
