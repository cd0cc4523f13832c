//! Checks JSON and gathers the types of its values, without building them.

use std::borrow::Cow;

use anyhow::{Result, bail};
use arrow::datatypes::{DataType, Field, Fields};

use crate::files::text::ParseError::{self, Incomplete, Invalid};
use crate::files::text::Parsed;
use crate::files::types::{ColumnStats, Digits, Position};

const DEEPEST: usize = 64;
const CUT_SHORT: ParseError =
    Incomplete(0, "starts an object that never ends: it may be cut short");

type Members = Vec<(String, JsonType)>;

#[derive(Default)]
pub enum JsonType {
    #[default]
    Null,
    Scalar(Box<Scalars>),
    List(Box<JsonType>),
    Object(Members),
}

#[derive(Default)]
pub struct Scalars {
    has_booleans: bool,
    has_strings: bool,
    numbers: Option<Digits>,
    /// Describes their text, whether or not it is in quotes.
    pub stats: ColumnStats,
}

impl Scalars {
    /// Arrow reads these as text only if it is told to.
    fn are_mixed(&self) -> bool {
        let kinds = [self.has_booleans, self.has_strings, self.numbers.is_some()];
        kinds.into_iter().filter(|&has| has).count() > 1
            || self.numbers.is_some_and(|digits| digits.data_type() == DataType::Utf8)
    }
}

impl JsonType {
    pub fn merge(&mut self, later: Self, name: &str) -> Result<()> {
        match (self, later) {
            (_, Self::Null) => {}
            (known @ Self::Null, later) => *known = later,
            (Self::Scalar(scalars), Self::Scalar(later)) => {
                scalars.has_booleans |= later.has_booleans;
                scalars.has_strings |= later.has_strings;
                if let Some(digits) = later.numbers {
                    scalars.numbers.get_or_insert_default().merge(digits);
                }
                scalars.stats.merge(later.stats);
            }
            (Self::List(items), Self::List(later)) => items.merge(*later, name)?,
            (Self::Object(fields), Self::Object(later)) => {
                for (expected, (name, known)) in later.into_iter().enumerate() {
                    field(fields, &name, expected).merge(known, &name)?;
                }
            }
            _ => bail!(conflict(name)),
        }
        Ok(())
    }

    pub fn has_mixed_scalars(&self) -> bool {
        match self {
            Self::Null => false,
            Self::Scalar(scalars) => scalars.are_mixed(),
            Self::List(items) => items.has_mixed_scalars(),
            Self::Object(fields) => fields.iter().any(|(_, known)| known.has_mixed_scalars()),
        }
    }

    pub fn data_type(&self) -> DataType {
        match self {
            Self::Null => DataType::Null,
            Self::Scalar(scalars) if scalars.has_strings || scalars.are_mixed() => DataType::Utf8,
            Self::Scalar(scalars) => scalars.numbers.map_or(DataType::Boolean, Digits::data_type),
            Self::List(items) => DataType::new_list(items.data_type(), true),
            Self::Object(fields) => {
                let field =
                    |(name, known): &(String, Self)| Field::new(name, known.data_type(), true);
                DataType::Struct(sorted_by_name(fields.iter().map(field).collect()))
            }
        }
    }
}

/// The keys of an object have no order of their own.
pub fn sorted_by_name(mut fields: Vec<Field>) -> Fields {
    fields.sort_by(|a, b| a.name().cmp(b.name()));
    fields.into()
}

fn conflict(name: &str) -> String {
    format!(
        "gives {name:?} another kind of value than before. \
         Make its values all objects, all arrays, or all single values"
    )
}

/// Objects mostly have their keys in one order, so `expected` is tried first.
fn field<'a>(fields: &'a mut Members, name: &str, expected: usize) -> &'a mut JsonType {
    let mut places = (expected..fields.len()).chain(0..expected.min(fields.len()));
    let at = places.find(|&at| fields[at].0 == name).unwrap_or_else(|| {
        fields.push((name.into(), JsonType::Null));
        fields.len() - 1
    });
    &mut fields[at].1
}

pub struct Parser<'a> {
    text: &'a str,
    position: Position,
    pub at: usize,
    pub has_line_breaks: bool,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, position: Position) -> Self {
        Self { text, position, at: 0, has_line_breaks: false }
    }

    /// Adds a value of the field `name` to `known`.
    pub fn value(&mut self, known: &mut JsonType, name: &str, depth: usize) -> Parsed<()> {
        let first = self.peek()?;
        if depth > DEEPEST {
            return Err(Invalid(self.at, format!("is nested over {DEEPEST} levels deep")));
        }
        if first == b'n' && self.word()? == "null" {
            self.at += "null".len();
            return Ok(());
        }
        if let JsonType::Null = known {
            *known = match first {
                b'{' => JsonType::Object(Vec::new()),
                b'[' => JsonType::List(Box::default()),
                _ => JsonType::Scalar(Box::default()),
            };
        }
        match (first, known) {
            (b'{', JsonType::Object(fields)) => self.items(b'}', |parser, index| {
                let key = parser.string()?;
                parser.expect(b':')?;
                parser.value(field(fields, &key, index), &key, depth + 1)
            }),
            (b'[', JsonType::List(items)) => {
                self.items(b']', |parser, _| parser.value(items, name, depth + 1))
            }
            (first, JsonType::Scalar(scalars)) if !matches!(first, b'{' | b'[') => {
                self.scalar(first, scalars, depth == 1)
            }
            _ => Err(Invalid(self.at, conflict(name))),
        }
    }

    fn items(
        &mut self,
        close: u8,
        mut item: impl FnMut(&mut Self, usize) -> Parsed<()>,
    ) -> Parsed<()> {
        self.at += 1;
        let mut count = 0;
        while self.peek()? != close {
            if count > 0 {
                self.expect(b',')?;
            }
            item(self, count)?;
            count += 1;
        }
        self.at += 1;
        Ok(())
    }

    fn scalar(&mut self, first: u8, scalars: &mut Scalars, is_column: bool) -> Parsed<()> {
        let text = if first == b'"' {
            scalars.has_strings = true;
            self.string()?
        } else {
            let word = self.word()?;
            let is_number = |_: &Digits| word.ends_with(|last: char| last.is_ascii_digit());
            match Digits::of(word).filter(is_number) {
                Some(digits) => scalars.numbers.get_or_insert_default().merge(digits),
                None if matches!(word, "true" | "false") => scalars.has_booleans = true,
                None => return Err(self.unexpected("a value, or null for none")),
            }
            self.at += word.len();
            word.into()
        };
        if is_column {
            scalars.stats.add(&text, self.position);
        }
        Ok(())
    }

    fn string(&mut self) -> Parsed<Cow<'a, str>> {
        self.expect(b'"')?;
        let (bytes, start, mut has_escapes) = (self.text.as_bytes(), self.at, false);
        loop {
            let rest = bytes.get(self.at..).ok_or(CUT_SHORT)?;
            let special = rest.iter().position(|byte| matches!(byte, b'"' | b'\\' | b'\n'));
            self.at += special.ok_or(CUT_SHORT)? + 1;
            match bytes[self.at - 1] {
                b'"' => break,
                b'\\' => (has_escapes, self.at) = (true, self.at + 1),
                _ => {
                    return Err(Invalid(start, "opens a quote that is never closed".into()));
                }
            }
        }
        if !has_escapes {
            return Ok(self.text[start..self.at - 1].into());
        }
        let unescaped = serde_json::from_str::<String>(&self.text[start - 1..self.at]);
        let invalid = |_| Invalid(start, r"has an invalid escape. Write \ as \\".into());
        Ok(unescaped.map_err(invalid)?.into())
    }

    /// The number or keyword that comes next.
    fn word(&self) -> Parsed<&'a str> {
        let rest = &self.text[self.at..];
        let is_past = |byte: u8| !byte.is_ascii_alphanumeric() && !b"+-.".contains(&byte);
        Ok(&rest[..rest.bytes().position(is_past).ok_or(CUT_SHORT)?])
    }

    /// The next byte that is not a space.
    #[inline]
    fn peek(&mut self) -> Parsed<u8> {
        loop {
            match *self.text.as_bytes().get(self.at).ok_or(CUT_SHORT)? {
                b'\n' => self.has_line_breaks = true,
                b' ' | b'\t' | b'\r' => {}
                byte => return Ok(byte),
            }
            self.at += 1;
        }
    }

    #[inline]
    fn expect(&mut self, byte: u8) -> Parsed<()> {
        if self.peek()? != byte {
            return Err(self.unexpected(&format!("{:?}", char::from(byte))));
        }
        self.at += 1;
        Ok(())
    }

    pub fn unexpected(&self, expected: &str) -> ParseError {
        let line = self.text[self.at..].lines().next().unwrap_or_default();
        let found: String = line.chars().take(20).collect();
        Invalid(self.at, format!("is not JSON: it has {found:?} in place of {expected}"))
    }
}
