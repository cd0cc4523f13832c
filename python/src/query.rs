//! A statement's rows.

use std::path::PathBuf;

use arrow::array::{Array, RecordBatch};
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion_cuda::connection;
use futures::TryStreamExt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::raise;
use crate::runtime::wait;
use crate::streams::{Batches, RowReader, export, raise_arrow};

/// A column's name, and its values as text.
type TextColumn = (String, Vec<Option<String>>);

#[pyclass(frozen, module = "datafusion_cuda._native")]
pub struct Query(pub connection::Query);

#[pymethods]
impl Query {
    fn limit(&self, rows: usize) -> PyResult<Self> {
        self.0.limit(rows).map(Self).map_err(raise)
    }

    fn collect(&self, py: Python) -> PyResult<Batches> {
        let query = self.0.clone();
        wait(py, async move {
            let rows = query.execute().await?;
            Ok(Batches { schema: rows.schema(), batches: rows.try_collect().await? })
        })
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let query = self.0.clone();
        export(py, RowReader::new(wait(py, async move { query.execute().await })?))
    }

    fn to_text(&self, py: Python) -> PyResult<Vec<TextColumn>> {
        as_text(&self.collect(py)?.concat()?).map_err(raise_arrow)
    }

    fn write_parquet(&self, py: Python, path: PathBuf) -> PyResult<()> {
        let query = self.0.clone();
        wait(py, async move { query.write_parquet(path).await })
    }
}

fn as_text(batch: &RecordBatch) -> Result<Vec<TextColumn>, ArrowError> {
    let mut columns = Vec::new();
    for (field, values) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let formatter = ArrayFormatter::try_new(values, &FormatOptions::new().with_null("NULL"))?;
        let nulls = values.logical_nulls();
        let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let text = |row| is_valid(row).then(|| formatter.value(row).try_to_string()).transpose();
        columns
            .push((field.name().clone(), (0..values.len()).map(text).collect::<Result<_, _>>()?));
    }
    Ok(columns)
}
