//! Numbers, as programs and people write them.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};

use crate::files::options::DecimalMark;

const CURRENCIES: [char; 5] = ['$', '€', '£', '¥', '₹'];
/// Not the plain space, which also groups the digits of telephone and account numbers.
const GROUP_MARKS: [char; 4] = ['\u{a0}', '\u{202f}', '\'', '’'];
const SHORTEST_TELEPHONE_NUMBER: usize = 8;

#[derive(Clone, Copy, Default)]
pub struct Digits {
    whole: usize,
    /// A bit for each number of whole digits.
    widths: u64,
    scale: usize,
    is_negative: bool,
    has_point: bool,
    is_float: bool,
    is_past_64_bits: bool,
    has_leading_zero: bool,
}

impl Digits {
    /// `None` unless `text` is a number in the form that Arrow parses.
    #[inline]
    pub fn of(text: &str) -> Option<Self> {
        let count = |bytes: &[u8]| bytes.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let unsigned = text.as_bytes().strip_prefix(b"-").unwrap_or(text.as_bytes());
        let whole = count(unsigned);
        let has_point = unsigned.get(whole) == Some(&b'.');
        let scale = if has_point { count(&unsigned[whole + 1..]) } else { 0 };
        let is_float = match &unsigned[whole + usize::from(has_point) + scale..] {
            [] if whole + scale > 0 => false,
            [b'e' | b'E', ..] if text.parse::<f64>().is_ok() => true,
            _ if matches!(unsigned, b"NaN" | b"nan" | b"inf" | b"Inf" | b"Infinity") => true,
            _ => return None,
        };
        Some(Self {
            whole,
            widths: 1 << whole.min(63),
            scale,
            is_negative: unsigned.len() < text.len(),
            has_point,
            is_float,
            is_past_64_bits: whole > 18 && text.parse::<i64>().is_err(),
            has_leading_zero: whole > 1 && unsigned[0] == b'0',
        })
    }

    #[inline]
    pub fn merge(&mut self, other: Self) {
        self.whole = self.whole.max(other.whole);
        self.scale = self.scale.max(other.scale);
        self.widths |= other.widths;
        self.is_negative |= other.is_negative;
        self.has_point |= other.has_point;
        self.is_float |= other.is_float;
        self.is_past_64_bits |= other.is_past_64_bits;
        self.has_leading_zero |= other.has_leading_zero;
    }

    /// The type is text where a number would make one key of two, such as `007` and `7`.
    pub fn data_type(self) -> DataType {
        let fits_decimal = self.whole + self.scale <= DECIMAL128_MAX_PRECISION.into();
        let decimal = DataType::Decimal128(DECIMAL128_MAX_PRECISION, self.scale as i8);
        match self {
            Self { has_leading_zero: true, .. } => DataType::Utf8,
            Self { is_float: true, .. } => DataType::Float64,
            Self { has_point: true, whole: 16.., .. } if fits_decimal => decimal,
            Self { has_point: true, .. } => DataType::Float64,
            Self { is_past_64_bits: false, .. } => DataType::Int64,
            _ if fits_decimal => decimal,
            _ => DataType::Utf8,
        }
    }
}

/// `text` in the form that Arrow parses, if it is a number with that decimal mark.
pub fn normalize(text: &str, mark: DecimalMark) -> Option<String> {
    let (is_negative, text) = without_sign(without_currency(text))?;
    let (is_negative_within, text) = without_sign(without_currency(text))?;
    let (point, group) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    let (whole, fraction) = text.split_at(text.find(point).unwrap_or(text.len()));
    if is_negative && is_negative_within || text.starts_with('-') {
        return None;
    }
    let mut normal = String::from(if is_negative || is_negative_within { "-" } else { "" });
    let is_separator = |letter| letter == group || GROUP_MARKS.contains(&letter);
    let is_grouped = whole.contains(is_separator);
    for (index, digits) in whole.split(is_separator).enumerate() {
        let is_group = match index {
            0 => (1..=3).contains(&digits.len()) && !digits.starts_with('0'),
            _ => digits.len() == 3,
        };
        if is_grouped && !(is_group && digits.bytes().all(|byte| byte.is_ascii_digit())) {
            return None;
        }
        normal += digits;
    }
    normal += &fraction.replacen(point, ".", 1);
    Digits::of(&normal).map(|_| normal)
}

fn without_currency(text: &str) -> &str {
    let amount = text.strip_prefix(CURRENCIES).or_else(|| text.strip_suffix(CURRENCIES));
    amount.map_or(text, str::trim)
}

/// Whether it is negative, and the rest. `None` for a telephone number.
fn without_sign(text: &str) -> Option<(bool, &str)> {
    if let Some(rest) = text.strip_prefix('+') {
        let is_dialled = rest.len() >= SHORTEST_TELEPHONE_NUMBER && rest.parse::<u64>().is_ok();
        return (!is_dialled).then_some((false, rest));
    }
    let negative = (text.strip_prefix(['-', '−']))
        .or_else(|| text.strip_suffix('-'))
        .or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
    Some((negative.is_some(), negative.unwrap_or(text)))
}

/// A quick test that most identifiers fail, and no number does.
pub fn may_be_number(text: &str) -> bool {
    let is_inner_dash = |pair: &[u8]| pair[0].is_ascii_digit() && pair[1] == b'-';
    !text.as_bytes()[..text.len() - 1].windows(2).any(is_inner_dash)
        && !text.bytes().any(|byte| byte.is_ascii_alphabetic() && !matches!(byte, b'e' | b'E'))
}

/// Whether it is a number and a unit, such as `12%` or `12 kg`.
pub fn is_quantity(text: &str) -> bool {
    let is_unit = |unit: &str| unit.chars().count() <= 3 && !unit.contains(char::is_numeric);
    let before_unit = || text.rsplit_once(' ').filter(|(_, unit)| is_unit(unit)).map(|cut| cut.0);
    let number = text.strip_suffix('%').or_else(before_unit).map(str::trim_end);
    number.is_some_and(|number| {
        normalize(number, DecimalMark::Point)
            .or_else(|| normalize(number, DecimalMark::Comma))
            .is_some()
    })
}

/// A column's numbers under one decimal mark.
#[derive(Clone, Copy, Default)]
pub struct Candidate {
    pub digits: Digits,
    pub is_ruled_out: bool,
    /// Arrow would not parse some as they stand.
    pub needs_normalizing: bool,
}

impl Candidate {
    pub fn has_fractions(&self) -> bool {
        !self.is_ruled_out && self.digits.has_point
    }
}

#[derive(Clone, Default)]
pub struct NumberStats {
    point: Candidate,
    comma: Candidate,
    /// Some value is another number under each mark, as `1,234` is.
    pub marks_differ: bool,
    /// A bit for each of `CURRENCIES`.
    currencies: u8,
    /// Numbers that are all in brackets may be labels, such as `(1)`.
    has_unbracketed: bool,
}

impl NumberStats {
    #[inline]
    pub fn add_normal(&mut self, text: &str) -> bool {
        let Some(digits) = Digits::of(text) else { return false };
        self.has_unbracketed = true;
        self.point.digits.merge(digits);
        match (self.comma.is_ruled_out, digits.has_point) {
            (true, _) => {}
            (false, false) => self.comma.digits.merge(digits),
            (false, true) => return self.add(text),
        }
        true
    }

    pub fn add(&mut self, text: &str) -> bool {
        let (point, comma) =
            (normalize(text, DecimalMark::Point), normalize(text, DecimalMark::Comma));
        if point.is_none() && comma.is_none() {
            return false;
        }
        self.marks_differ |= point != comma;
        for (candidate, normal) in [(&mut self.point, point), (&mut self.comma, comma)] {
            candidate.is_ruled_out |= normal.is_none();
            candidate.needs_normalizing |= normal.as_deref() != Some(text);
            candidate.digits.merge(normal.as_deref().and_then(Digits::of).unwrap_or_default());
        }
        if let Some(currency) = CURRENCIES.iter().position(|&sign| text.contains(sign)) {
            self.currencies |= 1 << currency;
        }
        self.has_unbracketed |= !text.starts_with('(');
        true
    }

    pub fn merge(&mut self, other: &Self) {
        for (candidate, other) in [(&mut self.point, other.point), (&mut self.comma, other.comma)] {
            candidate.digits.merge(other.digits);
            candidate.is_ruled_out |= other.is_ruled_out;
            candidate.needs_normalizing |= other.needs_normalizing;
        }
        self.marks_differ |= other.marks_differ;
        self.currencies |= other.currencies;
        self.has_unbracketed |= other.has_unbracketed;
    }

    pub fn under(&self, mark: DecimalMark) -> Candidate {
        if mark == DecimalMark::Point { self.point } else { self.comma }
    }

    /// Whether one way of writing numbers gives them all.
    pub fn are_alike(&self) -> bool {
        self.has_unbracketed
            && self.currencies.count_ones() <= 1
            && !(self.point.is_ruled_out && self.comma.is_ruled_out)
    }

    pub fn has_leading_zero(&self) -> bool {
        self.point.digits.has_leading_zero || self.comma.digits.has_leading_zero
    }

    /// Whether they are bare digits of one width, such as postcodes, which sort rightly as text.
    pub fn are_codes(&self) -> bool {
        let Candidate { digits, needs_normalizing, .. } = self.point;
        digits.has_leading_zero
            && digits.widths.is_power_of_two()
            && !(digits.is_negative || digits.has_point || digits.is_float || needs_normalizing)
    }
}
