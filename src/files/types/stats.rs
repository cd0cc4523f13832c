//! Classifies a column's values, and gathers what its type depends on.

use super::dates::{self, DateStats};
use super::numbers::{self, NumberStats};

/// No number or date is longer.
const LONGEST_TYPED_VALUE: usize = 64;

/// A byte of one of a table's files.
#[derive(Clone, Copy, Default)]
pub struct Position {
    pub file: usize,
    pub offset: u64,
}

#[derive(Clone)]
pub struct Example {
    pub position: Position,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Missing,
    Boolean,
    Number,
    Date,
    Quantity,
    Text,
}

impl Kind {
    pub fn of(text: &str) -> Self {
        ColumnStats::default().add(text, Position::default())
    }
}

#[derive(Clone, Default)]
pub struct ColumnStats {
    /// The number of values of each `Kind`, and the first of them. Empty values do not count.
    counts: [u64; 6],
    examples: [Option<Example>; 6],
    /// The first number that is not the same under both decimal marks.
    pub(super) ambiguous_number: Option<Example>,
    pub(super) numbers: NumberStats,
    pub(super) dates: DateStats,
    pub(super) has_padding: bool,
}

impl ColumnStats {
    #[inline]
    pub fn add(&mut self, text: &str, position: Position) -> Kind {
        let Some(first) = text.bytes().next() else { return Kind::Missing };
        let kind = if self.numbers.add_normal(text) {
            Kind::Number
        } else if first.is_ascii_digit() && self.dates.add_normal(text) {
            Kind::Date
        } else if first.is_ascii_alphabetic() && text.len() > 9 && !ends_like_a_date(text) {
            Kind::Text
        } else {
            self.add_unusual(text)
        };
        let example =
            || Some(Example { position, text: text.chars().take(LONGEST_TYPED_VALUE).collect() });
        if self.counts[kind as usize] == 0 {
            self.examples[kind as usize] = example();
        }
        if self.numbers.marks_differ && self.ambiguous_number.is_none() {
            self.ambiguous_number = example();
        }
        self.counts[kind as usize] += 1;
        kind
    }

    fn add_unusual(&mut self, padded: &str) -> Kind {
        let text = padded.trim_ascii();
        let is_padded = text.len() < padded.len();
        self.has_padding |= is_padded;
        if is_missing(text) {
            Kind::Missing
        } else if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") {
            Kind::Boolean
        } else if is_padded && self.numbers.add_normal(text) {
            Kind::Number
        } else if text.len() > LONGEST_TYPED_VALUE
            || !text.bytes().any(|byte| byte.is_ascii_digit())
        {
            Kind::Text
        } else if text.as_bytes()[0].is_ascii_alphabetic() {
            let is_date = dates::starts_with_month(text) && self.dates.add(text);
            if is_date { Kind::Date } else { Kind::Text }
        } else if is_padded && self.dates.add_normal(text) || self.dates.add(text) {
            Kind::Date
        } else if numbers::may_be_number(text) && self.numbers.add(text) {
            Kind::Number
        } else if numbers::is_quantity(text) {
            Kind::Quantity
        } else {
            Kind::Text
        }
    }

    /// `later` must describe rows that come after these.
    pub fn merge(&mut self, later: Self) {
        self.numbers.merge(&later.numbers);
        self.dates.merge(&later.dates);
        self.has_padding |= later.has_padding;
        self.ambiguous_number = self.ambiguous_number.take().or(later.ambiguous_number);
        for (kind, example) in later.examples.into_iter().enumerate() {
            self.counts[kind] += later.counts[kind];
            self.examples[kind] = self.examples[kind].take().or(example);
        }
    }

    pub(super) fn example(&self, kinds: &[Kind]) -> Option<&Example> {
        kinds.iter().find_map(|&kind| self.examples[kind as usize].as_ref())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.counts == [0; 6]
    }

    pub(super) fn count(&self, kind: Kind) -> u64 {
        self.counts[kind as usize]
    }

    pub(super) fn present(&self) -> u64 {
        self.counts.iter().sum::<u64>() - self.count(Kind::Missing)
    }

    pub fn are_all(&self, kind: Kind) -> bool {
        self.count(kind) > 0 && self.count(kind) == self.present()
    }

    pub fn are_mostly(&self, kind: Kind) -> bool {
        2 * self.count(kind) > self.present()
    }
}

#[inline]
fn ends_like_a_date(text: &str) -> bool {
    matches!(
        text.as_bytes(),
        [.., b'0'..=b'9' | b' '] | [.., b'A' | b'P' | b'a' | b'p', b'M' | b'm']
    )
}

/// These stand for NULL, except in a column of text.
pub fn is_missing(text: &str) -> bool {
    ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "NaT", r"\N", "-"]
        .contains(&text)
}
