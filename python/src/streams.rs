//! Arrow's C stream interface, by which rows come from Python and go to it with no copy.

use std::ffi::CStr;
use std::sync::Arc;
use std::thread::{self, ThreadId};

use arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow::compute::concat_batches;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ffi_stream::{ArrowArrayStreamReader, FFI_ArrowArrayStream};
use datafusion::error::DataFusionError;
use datafusion_cuda::connection::Rows;
use futures::TryStreamExt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::raise;
use crate::runtime::{wait, wait_detached};

const CAPSULE_NAME: &CStr = c"arrow_array_stream";

pub fn raise_arrow(error: ArrowError) -> PyErr {
    raise(DataFusionError::from(error))
}

/// Rows in memory.
#[pyclass(frozen, module = "datafusion_cuda._native")]
pub struct Batches {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

impl Batches {
    /// Reads anything with `__arrow_c_stream__` to its end.
    pub fn import(source: &Bound<PyAny>) -> PyResult<Self> {
        let capsule = source.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
        let stream = capsule.pointer_checked(Some(CAPSULE_NAME))?.cast().as_ptr();
        // SAFETY: a capsule of that name holds a stream. This moves it out, and leaves a released one.
        let reader = unsafe { ArrowArrayStreamReader::from_raw(stream) }.map_err(raise_arrow)?;
        // pandas describes its index there, which would be false of a query's result.
        let schema = Arc::new(Schema::new(reader.schema().fields().clone()));
        let without_metadata = |mut batch: RecordBatch| {
            batch.schema_metadata_mut().clear();
            batch
        };
        let read = || reader.map(|batch| batch.map(without_metadata)).collect::<Result<_, _>>();
        Ok(Self { schema, batches: source.py().detach(read).map_err(raise_arrow)? })
    }

    pub fn concat(&self) -> PyResult<RecordBatch> {
        concat_batches(&self.schema, &self.batches).map_err(raise_arrow)
    }
}

impl From<RecordBatch> for Batches {
    fn from(batch: RecordBatch) -> Self {
        Self { schema: batch.schema(), batches: vec![batch] }
    }
}

#[pymethods]
impl Batches {
    /// The protocol lets it ignore the schema that is asked for.
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        let batches = self.batches.clone().into_iter().map(Ok);
        export(py, RecordBatchIterator::new(batches, Arc::clone(&self.schema)))
    }
}

pub fn export(
    py: Python,
    reader: impl RecordBatchReader + Send + 'static,
) -> PyResult<Bound<PyCapsule>> {
    PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), CAPSULE_NAME)
}

/// A running query, for a consumer that pulls its batches.
pub struct RowReader {
    schema: SchemaRef,
    /// `None` after an error.
    rows: Option<Rows>,
    /// Any other thread may be one that the holder of the GIL is waiting for.
    python_thread: ThreadId,
}

impl RowReader {
    pub fn new(rows: Rows) -> Self {
        Self { schema: rows.schema(), rows: Some(rows), python_thread: thread::current().id() }
    }
}

impl Iterator for RowReader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut rows = self.rows.take()?;
        let step = async move { Ok((rows.try_next().await, rows)) };
        let stepped = if thread::current().id() == self.python_thread {
            Python::attach(|py| wait(py, step).map_err(|error| error.to_string()))
        } else {
            wait_detached(step, || Ok(())).map_err(|_| "the query's task failed".into())
        };
        let message = match stepped {
            Ok((Ok(batch), rows)) => {
                self.rows = batch.is_some().then_some(rows);
                return batch.map(Ok);
            }
            Ok((Err(error), _)) => error.to_string(),
            Err(message) => message,
        };
        // A NUL in the message would make Arrow panic inside a C callback.
        Some(Err(ArrowError::ExternalError(message.replace('\0', "\\0").into())))
    }
}

impl RecordBatchReader for RowReader {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }
}
