//! Prints a statement's rows.

use std::io;

use anyhow::Result;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::json::writer::LineDelimited;
use datafusion::arrow::util::pretty::pretty_format_batches_with_schema;
use datafusion::arrow::{csv, json};

use crate::messages::{note, write_inert};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
}

pub struct Printer {
    format: Format,
    schema: SchemaRef,
    /// The most rows that a table shows.
    limit: usize,
    /// A table's widths depend on all of them.
    held: Vec<RecordBatch>,
    rows: usize,
}

impl Printer {
    pub fn new(format: Format, schema: SchemaRef, limit: usize) -> Self {
        Self { format, schema, limit, held: Vec::new(), rows: 0 }
    }

    /// Whether it prints each batch as it comes.
    pub fn streams(&self) -> bool {
        self.format != Format::Table
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 || self.schema.fields().is_empty() {
            return Ok(());
        }
        if self.streams() {
            self.write(&batch)?;
        } else if self.rows < self.limit {
            self.held.push(batch.slice(0, batch.num_rows().min(self.limit - self.rows)));
        }
        self.rows += batch.num_rows();
        Ok(())
    }

    /// Returns the number of rows.
    pub fn finish(self) -> Result<usize> {
        if self.schema.fields().is_empty() {
            return Ok(0);
        }
        if !self.streams() {
            let table = pretty_format_batches_with_schema(self.schema, &self.held)?;
            write_inert(io::stdout(), &format!("{table}\n"))?;
            if self.rows > self.limit {
                note(format!("These are the first {} rows. For all, use .format csv", self.limit));
            }
        } else if self.rows == 0 {
            // For its header.
            self.write(&RecordBatch::new_empty(self.schema.clone()))?;
        }
        Ok(self.rows)
    }

    fn write(&self, batch: &RecordBatch) -> Result<()> {
        let mut text = Vec::new();
        if self.format == Format::Csv {
            csv::WriterBuilder::new().with_header(self.rows == 0).build(&mut text).write(batch)?;
        } else {
            let builder = json::WriterBuilder::new().with_explicit_nulls(true);
            builder.build::<_, LineDelimited>(&mut text).write(batch)?;
        }
        Ok(write_inert(io::stdout(), str::from_utf8(&text)?)?)
    }
}
