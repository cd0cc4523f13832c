//! Prints a statement's rows.

use std::io::{self, Write};

use anyhow::Result;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::json::writer::LineDelimited;
use datafusion::arrow::util::pretty::pretty_format_batches_with_schema;
use datafusion::arrow::{csv, json};
use datafusion::execution::SendableRecordBatchStream;
use futures::{StreamExt, TryStreamExt, stream};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
}

/// Returns the number of rows.
pub async fn print(rows: SendableRecordBatchStream, format: Format) -> Result<usize> {
    let schema = rows.schema();
    if schema.fields().is_empty() {
        rows.try_for_each(async |_| Ok(())).await?;
        return Ok(0);
    }
    if let Format::Table = format {
        let batches: Vec<_> = rows.try_collect().await?;
        writeln!(io::stdout(), "{}", pretty_format_batches_with_schema(schema, &batches)?)?;
        return Ok(batches.iter().map(RecordBatch::num_rows).sum());
    }
    // The empty batch gives a result with no rows its header.
    let mut batches = rows.chain(stream::iter([Ok(RecordBatch::new_empty(schema))]));
    let (mut is_first, mut count) = (true, 0);
    while let Some(batch) = batches.try_next().await? {
        let mut text = Vec::new();
        if let Format::Csv = format {
            csv::WriterBuilder::new().with_header(is_first).build(&mut text).write(&batch)?;
        } else {
            let builder = json::WriterBuilder::new().with_explicit_nulls(true);
            builder.build::<_, LineDelimited>(&mut text).write(&batch)?;
        }
        io::stdout().write_all(&text)?;
        is_first = false;
        count += batch.num_rows();
    }
    Ok(count)
}
