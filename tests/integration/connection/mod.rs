//! The SQL that a `Connection` adds to DataFusion's.

mod cache;
mod functions;
mod names;
mod paths;
mod statements;
mod writes;

use std::fs;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::csv::WriterBuilder;
use datafusion::execution::SessionStateBuilder;
use datafusion_cuda::connection::{Connection, DeviceOptions, Error, Statement};
use datafusion_cuda::{GpuExt, GpuMode, GpuOptions};
use futures::TryStreamExt;
use tempfile::TempDir;

use crate::support::{config, kernels, open};

/// A connection, and a folder for which `DIR` stands in its statements.
struct Session {
    db: Connection,
    dir: TempDir,
}

impl Session {
    fn on_cpu() -> Self {
        Self { db: Connection::new(None), dir: tempfile::tempdir().unwrap() }
    }

    fn on_gpu(mode: GpuMode) -> Self {
        let mut options = DeviceOptions::default();
        (options.mode, options.kernels) = (mode, kernels());
        let builder = SessionStateBuilder::new().with_default_features();
        let builder = builder.with_config(config().with_option_extension(options.settings()));
        let db = Connection::from_builder(builder.with_gpu(open(GpuOptions::default())));
        Self { db, ..Self::on_cpu() }
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    async fn run(&self, statement: Statement) -> Result<String, Error> {
        let mut rows = self.db.run(statement).await?.execute().await?;
        let mut writer = WriterBuilder::new().build(Vec::new());
        writer.write(&RecordBatch::new_empty(rows.schema())).unwrap();
        while let Some(batch) = rows.try_next().await? {
            writer.write(&batch).unwrap();
        }
        Ok(String::from_utf8(writer.into_inner()).unwrap())
    }

    /// The last statement's rows, as CSV.
    async fn try_sql(&self, sql: &str) -> Result<String, Error> {
        let mut last = String::new();
        for statement in
            Statement::parse_all(&sql.replace("DIR", self.dir.path().to_str().unwrap()))?
        {
            last = self.run(statement).await?;
        }
        Ok(last)
    }

    async fn sql(&self, sql: &str) -> String {
        self.try_sql(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"))
    }

    async fn check(&self, cases: &[(&str, &str)]) {
        for (sql, rows) in cases {
            assert_eq!(self.sql(sql).await, *rows, "{sql}");
        }
    }

    async fn refuses(&self, cases: &[(&str, &str)]) {
        for (sql, words) in cases {
            let error = self.try_sql(sql).await.expect_err(sql).to_string();
            assert!(error.contains(words), "{sql}: {error}");
        }
    }
}
