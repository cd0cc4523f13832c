//! Tables of JSON objects: one a line, or in an array, on any number of lines.

mod parser;

use std::mem;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, SchemaRef};
use arrow::json::ReaderBuilder;

use super::messages::cannot_read;
use super::options::FileOptions;
use super::text::{
    Chunk, Cursor, Inferred, ParseError, Parsed, Sampling, Source, TextFile, TextSchema,
    read_chunks,
};
use super::types::{Position, TypeDetector};
use parser::{JsonType, Parser, sorted_by_name};

pub fn infer(paths: &[PathBuf], options: &FileOptions, sampling: Sampling) -> Result<Inferred> {
    let files: Vec<_> =
        paths.iter().map(|p| Source::open(p).map(JsonFile)).collect::<Result<_>>()?;
    let (mut all, mut open_arrays) = (JsonStats::default(), vec![0; files.len()]);
    let merge = |file: usize, stats: JsonStats| {
        all.needs_cleaning |= stats.needs_cleaning;
        open_arrays[file] += stats.open_arrays;
        all.rows.merge(stats.rows, "").or_else(|conflict| {
            // Only a parser that knows the earlier rows can tell the line.
            let JsonFile(source) = &files[file];
            mem::take(&mut all).read(file, &mut source.cursor(source.start..u64::MAX)?)?;
            Err(conflict)
        })
    };
    let ranges =
        read_chunks(&files, sampling, |at, text| JsonStats::default().read(at, text), merge)?;
    if let Some(file) = open_arrays.iter().position(|&open| open != 0 && sampling == Sampling::Full)
    {
        bail!(cannot_read(&paths[file], "its [ and ] do not match: it may be cut short"));
    }

    let mut is_clean = !all.needs_cleaning
        && !all.rows.has_mixed_scalars()
        && files.iter().all(|JsonFile(source)| source.size.is_some() && source.start == 0);
    let JsonType::Object(columns) = all.rows else { bail!(cannot_read(&paths[0], "it is empty")) };
    let locate = |at: Position| files[at.file].0.describe(at.offset);
    let (mut fields, mut fallbacks) = (Vec::new(), Vec::new());
    for (name, column) in columns {
        let mut data_type = column.data_type();
        if let JsonType::Scalar(scalars) = column {
            if options.is_text(&name) {
                is_clean &= data_type == DataType::Utf8;
                data_type = DataType::Utf8;
            } else if data_type == DataType::Utf8 {
                fallbacks
                    .extend(TypeDetector::new(options, &locate).check_text(&name, &scalars.stats));
            }
        }
        fields.push(Field::new(name, data_type, true));
    }
    let schema = TextSchema { fields: sorted_by_name(fields), has_line_breaks: false };
    Ok(Inferred {
        schema,
        is_clean,
        chunks: Chunk::all(files, ranges),
        fallbacks,
        warnings: Vec::new(),
    })
}

#[derive(Default)]
struct JsonStats {
    rows: JsonType,
    /// Arrow needs objects on one line each, with nothing but spaces between them.
    needs_cleaning: bool,
    /// How many arrays of rows have started, less those that have ended.
    open_arrays: i64,
}

impl JsonStats {
    /// Adds the cursor's records. `file` is the number of its file in the table.
    fn read(mut self, file: usize, cursor: &mut Cursor) -> Result<Self> {
        while cursor.next(|text, offset| self.parse(text, Position { file, offset }))?.is_some() {}
        Ok(self)
    }

    /// Takes an object, or a piece of what lies between objects, and returns its length.
    fn parse(&mut self, text: &str, position: Position) -> Parsed<usize> {
        const MORE: ParseError = ParseError::Incomplete(0, "is not JSON");
        let mut parser = Parser::new(text, position);
        match text.as_bytes() {
            [b'{', ..] => {
                parser.value(&mut self.rows, "", 0)?;
                self.needs_cleaning |= parser.has_line_breaks;
                Ok(parser.at)
            }
            [b' ' | b'\t' | b'\r' | b'\n', ..] => Ok(1),
            &[mark @ (b'[' | b',' | b']'), ..] => {
                self.needs_cleaning = true;
                self.open_arrays += i64::from(mark == b'[') - i64::from(mark == b']');
                Ok(1)
            }
            // A comment, or a Markdown code fence.
            [b'/', b'/', ..] | [b'`', b'`', ..] => {
                self.needs_cleaning = true;
                text.find(['\r', '\n']).ok_or(MORE)
            }
            [] | [b'/' | b'`'] => Err(MORE),
            _ => Err(parser.unexpected("an object. Each row must be one JSON object")),
        }
    }
}

#[derive(Debug)]
struct JsonFile(Source);

impl TextFile for JsonFile {
    fn source(&self) -> &Source {
        &self.0
    }

    fn decode(&self, cursor: &mut Cursor, schema: &SchemaRef, limit: usize) -> Result<RecordBatch> {
        let builder = ReaderBuilder::new(Arc::clone(schema)).with_batch_size(limit);
        let mut decoder = builder.with_coerce_primitive(true).build_decoder()?;
        let mut stats = JsonStats::default();
        while decoder.len() < limit
            && let Some((piece, _)) =
                cursor.next(|text, _| stats.parse(text, Position::default()))?
        {
            if piece.starts_with('{') {
                decoder.decode(piece.as_bytes())?;
            }
        }
        Ok(decoder.flush()?.unwrap_or_else(|| RecordBatch::new_empty(Arc::clone(schema))))
    }
}
