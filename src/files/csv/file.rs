//! One CSV file: the statistics of its rows, and the rows themselves.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use arrow::array::{RecordBatch, RecordBatchOptions, StringBuilder, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::SchemaRef;

use super::sniffer::Layout;
use super::tokenizer::{Record, Tokenizer};
use super::totals::{Label, TotalLabels};
use crate::files::text::{Cursor, Source, TextFile};
use crate::files::types::{ColumnStats, Kind, Position, ValueFormat};

#[derive(Debug)]
pub struct CsvFile {
    pub source: Source,
    pub layout: Layout,
    /// The field of each of the table's columns.
    pub fields: Vec<usize>,
    pub totals: TotalLabels,
    /// Each column's number and format, by its name. Inference fills it in.
    pub formats: Arc<HashMap<String, (usize, ValueFormat)>>,
}

#[derive(Default)]
pub struct CsvStats {
    pub columns: Vec<ColumnStats>,
    /// Arrow would refuse or misread some record.
    pub needs_cleaning: bool,
    pub has_line_breaks: bool,
    pub may_have_totals: bool,
}

impl CsvFile {
    #[inline]
    fn is_data(&self, record: &Record) -> bool {
        let has_label = |(field, label): &(usize, String)| record.trimmed(*field) == label;
        self.layout.is_row(record) && !self.totals.iter().any(has_label)
    }

    /// Checks the cursor's records. `file` is this file's number in the table.
    pub fn read_stats(&self, file: usize, cursor: &mut Cursor) -> Result<CsvStats> {
        let mut tokenizer = Tokenizer::new(self.layout.dialect);
        let columns = vec![ColumnStats::default(); self.fields.len()];
        let (mut stats, mut last_label) = (CsvStats { columns, ..CsvStats::default() }, None);
        while let Some(record) = tokenizer.next(cursor)? {
            if !self.is_data(&record) {
                stats.needs_cleaning |= !record.text.starts_with(['\r', '\n']);
                continue;
            }
            if record.len() != self.layout.names.len() {
                self.layout.check_width(&record)?;
                stats.needs_cleaning = true;
            }
            last_label = None;
            for (column, &field) in stats.columns.iter_mut().zip(&self.fields) {
                let text = record.raw(field);
                if column.add(text, Position { file, offset: record.offset }) == Kind::Text {
                    last_label = last_label.max(Label::of(text.trim_ascii()));
                }
            }
            stats.may_have_totals |= last_label == Some(Label::Exact);
        }
        stats.may_have_totals |= last_label.is_some();
        stats.needs_cleaning |= tokenizer.has_loose_quotes;
        stats.has_line_breaks = tokenizer.has_line_breaks;
        Ok(stats)
    }
}

impl TextFile for CsvFile {
    fn source(&self) -> &Source {
        &self.source
    }

    fn decode(&self, cursor: &mut Cursor, schema: &SchemaRef, limit: usize) -> Result<RecordBatch> {
        let mut columns: Vec<_> = (schema.fields().iter().map(|field| self.formats[field.name()]))
            .map(|(column, format)| (self.fields[column], format, StringBuilder::new()))
            .collect();
        let (mut tokenizer, mut rows) = (Tokenizer::new(self.layout.dialect), 0);
        while rows < limit
            && let Some(record) = tokenizer.next(cursor)?
        {
            if self.is_data(&record) {
                for (field, format, texts) in &mut columns {
                    texts.append_option(format.normalize(&record.field(*field)));
                }
                rows += 1;
            }
        }
        let (strict, mut arrays) = (CastOptions { safe: false, ..Default::default() }, Vec::new());
        for ((.., texts), field) in columns.iter_mut().zip(schema.fields()) {
            arrays.push(match field.data_type() {
                null if null.is_null() => new_null_array(null, rows),
                other => cast_with_options(&texts.finish(), other, &strict)?,
            });
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(Arc::clone(schema), arrays, &options)?)
    }
}
