//! Splits CSV into fields. The `csv` crate would accept a quote that is never closed, and does not
//! tell which fields were quoted.

use std::borrow::Cow;

use anyhow::Result;

use crate::files::text::ParseError::{Incomplete, Invalid};
use crate::files::text::{Cursor, Parsed};

const UNCLOSED: &str = "opens a quote that is never closed. \
    Close it, or put the value in quotes and double each quote inside it";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dialect {
    pub delimiter: u8,
    /// Spaces around fields are layout, not text.
    pub is_padded: bool,
}

#[derive(Clone, Copy)]
struct Span {
    start: usize,
    end: usize,
    has_doubled_quotes: bool,
}

pub struct Record<'a> {
    /// The whole record, with its line break.
    pub text: &'a str,
    spans: &'a [Span],
    pub offset: u64,
}

impl<'a> Record<'a> {
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// A field with its quotes still doubled, which changes no type. Past the last, it is empty.
    #[inline]
    pub fn raw(&self, index: usize) -> &'a str {
        self.spans.get(index).map_or("", |span| &self.text[span.start..span.end])
    }

    #[inline]
    pub fn trimmed(&self, index: usize) -> &'a str {
        self.raw(index).trim_ascii()
    }

    pub fn field(&self, index: usize) -> Cow<'a, str> {
        match self.spans.get(index) {
            Some(span) if span.has_doubled_quotes => self.raw(index).replace("\"\"", "\"").into(),
            _ => self.raw(index).into(),
        }
    }

    #[inline]
    pub fn first_value(&self) -> Option<&'a str> {
        (0..self.len()).map(|index| self.trimmed(index)).find(|text| !text.is_empty())
    }

    #[inline]
    pub fn is_dashes(&self) -> bool {
        let is_dashes = |index| self.raw(index).bytes().all(|byte| matches!(byte, b'-' | b' '));
        self.len() > 1 && (0..self.len()).all(is_dashes)
    }
}

pub struct Tokenizer {
    dialect: Dialect,
    spans: Vec<Span>,
    pub has_line_breaks: bool,
    /// Some field has had text after a closing quote, which Arrow would join to the value.
    pub has_loose_quotes: bool,
}

impl Tokenizer {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, spans: Vec::new(), has_line_breaks: false, has_loose_quotes: false }
    }

    #[inline]
    pub fn next<'a>(&'a mut self, cursor: &'a mut Cursor) -> Result<Option<Record<'a>>> {
        let record = cursor.next(|text, _| self.split(text.as_bytes()))?;
        Ok(record.map(|(text, offset)| Record { text, spans: &self.spans, offset }))
    }

    fn split(&mut self, bytes: &[u8]) -> Parsed<usize> {
        let Dialect { delimiter, is_padded } = self.dialect;
        self.spans.clear();
        let mut start = 0;
        loop {
            if is_padded {
                start += spaces(&bytes[start..]);
            }
            let (span, after) = if bytes.get(start) == Some(&b'"')
                && let Some(field) = self.quoted(bytes, start)?
            {
                field
            } else {
                let after =
                    find(bytes, start, delimiter).ok_or(Incomplete(0, "has no line break"))?;
                let padding = if is_padded { spaces(bytes[start..after].iter().rev()) } else { 0 };
                (Span { start, end: after - padding, has_doubled_quotes: false }, after)
            };
            self.spans.push(span);
            if bytes[after] != delimiter {
                return Ok(after + if bytes[after..].starts_with(b"\r\n") { 2 } else { 1 });
            }
            start = after + 1;
        }
    }

    /// The field that a quote at `open` starts, and where its delimiter is. `None` if the quotes are
    /// part of the text, as in `"Big" Joe`.
    fn quoted(&mut self, bytes: &[u8], open: usize) -> Parsed<Option<(Span, usize)>> {
        let mut span = Span { start: open + 1, end: open + 1, has_doubled_quotes: false };
        let mut has_line_break = false;
        loop {
            span.end = find(bytes, span.end, b'"').ok_or(Incomplete(open, UNCLOSED))?;
            match bytes[span.end..] {
                [b'"', b'"', ..] => (span.has_doubled_quotes, span.end) = (true, span.end + 2),
                [b'"', ..] => break,
                _ => (has_line_break, span.end) = (true, span.end + 1),
            }
        }
        let delimiter = self.dialect.delimiter;
        let padding = if delimiter == b' ' { 0 } else { spaces(&bytes[span.end + 1..]) };
        let after = span.end + 1 + padding;
        let next = *bytes.get(after).ok_or(Incomplete(open, UNCLOSED))?;
        let is_closed = [delimiter, b'\n', b'\r'].contains(&next);
        self.has_line_breaks |= has_line_break;
        self.has_loose_quotes |= !is_closed || padding > 0;
        let inside = &bytes[span.start..span.end];
        if is_closed {
            Ok(Some((span, after)))
        } else if inside.ends_with(b"\\") {
            Err(Invalid(span.end, r#"has \" inside quotes. Write it as """#.into()))
        } else if has_line_break || inside.contains(&delimiter) {
            Err(Invalid(open, UNCLOSED.into()))
        } else {
            Ok(None)
        }
    }
}

fn spaces<'a>(bytes: impl IntoIterator<Item = &'a u8>) -> usize {
    bytes.into_iter().take_while(|&&byte| byte == b' ').count()
}

fn find(bytes: &[u8], start: usize, mark: u8) -> Option<usize> {
    Some(start + memchr::memchr3(mark, b'\n', b'\r', &bytes[start..])?)
}
