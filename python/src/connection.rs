//! A session and its tables.

use std::path::PathBuf;

use datafusion::common::ScalarValue;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionConfig;
use datafusion_cuda::GpuExt;
use datafusion_cuda::connection::{self, FileOptions, Statement};
use futures::TryStreamExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::device::Device;
use crate::errors::raise;
use crate::query::Query;
use crate::runtime::wait;
use crate::streams::Batches;

#[pyclass(frozen, module = "datafusion_cuda._native")]
pub struct Connection(connection::Connection);

#[pymethods]
impl Connection {
    #[new]
    fn new(device: &Device) -> Self {
        let config = SessionConfig::new().with_option_extension(device.options.settings());
        let builder = SessionStateBuilder::new().with_default_features().with_config(config);
        Self(connection::Connection::from_builder(builder.with_gpu(device.gpu.clone())))
    }

    fn register_files(
        &self,
        py: Python,
        name: String,
        path: PathBuf,
        options: Vec<(String, String)>,
    ) -> PyResult<()> {
        let mut file_options = FileOptions::default();
        for (option, value) in options {
            let outcome = file_options.set(&option, &value);
            outcome.map_err(|error| PyValueError::new_err(error.message().into_owned()))?;
        }
        let db = self.0.with_file_options(file_options);
        wait(py, async move { db.register_files(&name, path).await })
    }

    fn register_stream(&self, name: String, source: &Bound<PyAny>) -> PyResult<()> {
        let (db, Batches { schema, batches }) = (self.0.clone(), Batches::import(source)?);
        wait(source.py(), async move { db.register_batches(&name, schema, &batches) })
    }

    fn table_names(&self) -> PyResult<Vec<String>> {
        self.0.table_names().map_err(raise)
    }

    fn cache(&self, py: Python, name: String) -> PyResult<()> {
        let db = self.0.clone();
        wait(py, async move { db.cache(&name).await })
    }

    fn uncache(&self, py: Python, name: String) -> PyResult<()> {
        let db = self.0.clone();
        wait(py, async move { db.uncache(&name).await })
    }

    fn take_warnings(&self) -> Vec<String> {
        self.0.take_warnings()
    }

    /// Runs one statement. `parameters` is a table of one row, with a column for each.
    fn run(&self, text: String, parameters: &Bound<PyAny>) -> PyResult<Query> {
        let (db, row) = (self.0.clone(), Batches::import(parameters)?.concat()?);
        wait(parameters.py(), async move {
            let mut statement = Statement::parse(&text)?;
            for (field, values) in row.schema_ref().fields().iter().zip(row.columns()) {
                statement =
                    statement.bind(field.name(), ScalarValue::try_from_array(values, 0)?)?;
            }
            db.run(statement).await.map(Query)
        })
    }

    /// Runs any number, and gives the last one's rows.
    fn run_script(&self, py: Python, text: String) -> PyResult<Query> {
        let db = self.0.clone();
        wait(py, async move {
            let mut statements = Statement::parse_all(&text)?;
            // For the error that it gives an empty script.
            let last = statements.pop().map_or_else(|| Statement::parse(&text), Ok)?;
            for statement in statements {
                let mut rows = db.run(statement).await?.execute().await?;
                while rows.try_next().await?.is_some() {}
            }
            db.run(last).await.map(Query)
        })
    }
}
