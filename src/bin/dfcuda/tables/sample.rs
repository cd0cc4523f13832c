//! The start of a CSV file, as Arrow reads it.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::csv::ReaderBuilder;
use datafusion::arrow::csv::reader::Format;
use datafusion::arrow::datatypes::{DataType, Field, Schema};

/// Read after the file. These are blank lines, unless a quote was left open.
const AFTERWORD: &str = "\r\r\r\r";

pub struct Sample {
    /// The header's names, and the types of the sampled values.
    pub schema: Schema,
    pub delimiter: u8,
    text: RecordBatch,
}

/// Empty for a file with no lines.
pub fn header(path: &Path, delimiter: u8) -> Result<Vec<String>> {
    let (schema, _) = format(delimiter).infer_schema(File::open(path)?, Some(0))?;
    Ok(schema.fields().iter().map(|field| field.name().clone()).collect())
}

fn format(delimiter: u8) -> Format {
    Format::default().with_header(true).with_delimiter(delimiter)
}

impl Sample {
    pub fn read(path: &Path, delimiter: u8, most_rows: usize) -> Result<Self> {
        let (schema, _) = format(delimiter).infer_schema(File::open(path)?, Some(most_rows))?;
        let as_text = schema.fields().iter().map(|f| Field::new(f.name(), DataType::Utf8, true));
        let as_text = Arc::new(Schema::new(as_text.collect::<Vec<_>>()));
        let reader = ReaderBuilder::new(Arc::clone(&as_text)).with_format(format(delimiter));
        let input = File::open(path)?.chain(AFTERWORD.as_bytes());
        let text = reader.with_batch_size(most_rows).build(input)?.next().transpose()?;
        let sample =
            Self { schema, delimiter, text: text.unwrap_or(RecordBatch::new_empty(as_text)) };
        let last = sample.values(sample.columns() - 1).last();
        if let Some((row, _)) = last.filter(|(_, value)| value.ends_with(AFTERWORD)) {
            bail!("row {row} opens a quote that is never closed");
        }
        Ok(sample)
    }

    pub fn rows(&self) -> usize {
        self.text.num_rows()
    }

    pub fn columns(&self) -> usize {
        self.text.num_columns()
    }

    pub fn name(&self, column: usize) -> &str {
        self.schema.field(column).name()
    }

    /// Those that are not empty, each with its row. As in a spreadsheet, the header is row 1.
    pub fn values(&self, column: usize) -> impl Iterator<Item = (usize, &str)> {
        let cells = (2..).zip(self.text.column(column).as_string::<i32>());
        cells.filter_map(|(row, value)| Some((row, value?)))
    }

    pub fn first_empty_row(&self) -> Option<usize> {
        let is_empty = |&row: &usize| self.text.columns().iter().all(|column| column.is_null(row));
        (0..self.rows()).find(is_empty).map(|index| index + 2)
    }

    pub fn has_line_breaks(&self) -> bool {
        let in_values = |column| self.values(column).any(|(_, value)| value.contains('\n'));
        (0..self.columns()).any(in_values)
    }
}
