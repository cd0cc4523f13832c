//! A file of text, and a cursor that reads it a record at a time.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::mem;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::files::format;
use crate::files::listing::version;
use crate::files::messages::cannot_read;

const BLOCK_BYTES: usize = 1 << 17;
/// Bounds the memory that an unclosed quote takes.
const LONGEST_RECORD: usize = 256 << 20;

/// An error at a byte's offset. [`Source::locate`] finds its line, by reading the file again.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
struct LineError(u64, String);

/// `cause` continues a sentence that starts "line 2".
pub fn error_at(offset: u64, cause: impl Display) -> anyhow::Error {
    LineError(offset, cause.to_string()).into()
}

/// Why a parser found no record: an offset from the record's start, and a cause for [`error_at`].
pub enum ParseError {
    /// More text is needed. It is an error only at the end of the file.
    Incomplete(usize, &'static str),
    Invalid(usize, String),
}

pub type Parsed<T> = Result<T, ParseError>;

#[derive(Debug)]
pub struct Source {
    pub path: PathBuf,
    /// The offset of the first record, after any byte-order mark and any header that has been found.
    pub start: u64,
    /// `None` if it is compressed or UTF-16. Then offsets count decoded bytes, and it is one chunk.
    pub size: Option<u64>,
    version: Option<u64>,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        let mut mark = Vec::new();
        let read = File::open(path).and_then(|file| file.take(3).read_to_end(&mut mark));
        let size = read.and(path.metadata()).map_err(|error| cannot_read(path, error))?.len();
        let is_utf16 = matches!(mark[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
        let is_plain = !is_utf16 && !format::compression(path).is_compressed();
        let start = if mark == "\u{feff}".as_bytes() { 3 } else { 0 };
        Ok(Self {
            path: path.into(),
            start,
            size: is_plain.then_some(size),
            version: version(path),
        })
    }

    fn bytes_from(&self, offset: u64) -> Result<Box<dyn BufRead + Send>> {
        let mut file = File::open(&self.path)?;
        if self.size.is_some() {
            file.seek(SeekFrom::Start(offset))?;
            return Ok(Box::new(BufReader::new(file)));
        }
        let bytes = format::compression(&self.path).convert_read(file)?;
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        let mut text = BufReader::new(text);
        io::copy(&mut (&mut text).take(offset), &mut io::sink())?;
        Ok(Box::new(text))
    }

    /// A cursor over the records that start in `range`. The first must be at its start.
    pub fn cursor(&self, range: Range<u64>) -> Result<Cursor> {
        // Offsets into another text would lose rows, or cut them.
        ensure!(version(&self.path) == self.version, "it has changed since it was checked");
        let input = Some(self.bytes_from(range.start)?);
        Ok(Cursor { input, text: String::new(), used: 0, offset: range.start, end: range.end })
    }

    /// Where the first line in `range` starts, or else its end.
    pub fn first_line_in(&self, range: &Range<u64>) -> Result<u64> {
        if range.start == self.start {
            return Ok(self.start);
        }
        let mut bytes = self.bytes_from(range.start - 1)?.take(range.end - range.start + 1);
        Ok(range.start - 1 + bytes.skip_until(b'\n')? as u64)
    }

    /// The line of a byte, as an editor numbers it.
    fn line_at(&self, offset: u64) -> Result<u64> {
        let (mut line, mut previous) = (1, 0);
        for byte in BufReader::new(self.bytes_from(0)?.take(offset)).bytes() {
            let byte = byte?;
            line += u64::from(byte == b'\r' || byte == b'\n' && previous != b'\r');
            previous = byte;
        }
        Ok(line)
    }

    pub fn describe(&self, offset: u64) -> String {
        let line = self.line_at(offset).map(|line| format!(": line {line}"));
        format!("{}{}", self.path.display(), line.unwrap_or_default())
    }

    pub fn locate(&self, error: anyhow::Error) -> anyhow::Error {
        match error.downcast_ref() {
            Some(LineError(offset, cause)) => {
                anyhow!("cannot read {} {cause}", self.describe(*offset))
            }
            None => cannot_read(&self.path, error),
        }
    }
}

pub struct Cursor {
    /// `None` once it has all been read.
    input: Option<Box<dyn BufRead + Send>>,
    text: String,
    used: usize,
    /// Where the next record starts in the file.
    pub offset: u64,
    end: u64,
}

impl Cursor {
    /// The next record and its offset. `parse` gives the length of the record that starts its text,
    /// and may take the file to end in a line break.
    #[inline]
    pub fn next(
        &mut self,
        mut parse: impl FnMut(&str, u64) -> Parsed<usize>,
    ) -> Result<Option<(&str, u64)>> {
        while self.offset < self.end {
            let (rest, offset) = (&self.text[self.used..], self.offset);
            if rest.is_empty() && self.input.is_none() {
                break;
            }
            let (at, cause) = match parse(rest, offset) {
                Ok(length) => {
                    self.used += length;
                    self.offset += length as u64;
                    return Ok(Some((&self.text[self.used - length..self.used], offset)));
                }
                Err(ParseError::Invalid(at, cause)) => (at, cause),
                Err(ParseError::Incomplete(at, cause)) if self.input.is_none() => {
                    (at, cause.into())
                }
                Err(ParseError::Incomplete(at, cause)) if rest.len() > LONGEST_RECORD => {
                    (at, format!("starts a row of over 256 MiB, or {cause}"))
                }
                Err(ParseError::Incomplete(..)) => {
                    self.read_more()?;
                    continue;
                }
            };
            return Err(error_at(offset + at as u64, cause));
        }
        Ok(None)
    }

    fn read_more(&mut self) -> Result<()> {
        let Some(input) = &mut self.input else { return Ok(()) };
        let mut bytes = mem::take(&mut self.text).into_bytes();
        bytes.drain(..mem::take(&mut self.used));
        let wanted = BLOCK_BYTES.max(bytes.len());
        bytes.reserve(wanted + 4);
        input.take(wanted as u64).read_to_end(&mut bytes)?;
        // The rest of a character that the block cuts.
        for _ in 0..3 {
            if let [byte @ 0x80..0xc0, ..] = *input.fill_buf()? {
                bytes.push(byte);
                input.consume(1);
            }
        }
        if input.fill_buf()?.is_empty() {
            self.input = None;
            bytes.extend(bytes.last().filter(|&&last| last != b'\n').map(|_| b'\n'));
        }
        self.text = String::from_utf8(bytes).map_err(|error| {
            let offset = self.offset + error.utf8_error().valid_up_to() as u64;
            error_at(offset, "is in another encoding: save it as UTF-8")
        })?;
        Ok(())
    }
}
