//! Saves generated tables as Parquet, in the order of their keys, and the queries as SQL.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use datafusion::arrow::array::RecordBatch;
use datafusion::dataframe::DataFrameWriteOptions;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::{EnabledStatistics, WriterProperties};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_cuda::harness::tables;

use super::generate::{self, TABLES};
use super::queries::Query;

/// Small enough to be still in a core's cache when it is encoded.
const STREAMED_BATCH_ROWS: usize = 8192;

/// Refuses to overwrite tables, which may be the user's own.
pub fn queries(dir: &Path, scale: f64) -> Result<()> {
    let mut names = TABLES.iter().flat_map(|name| [format!("{name}.parquet"), name.to_string()]);
    if let Some(name) = names.find(|name| dir.join(name).exists()) {
        bail!("{name} is already there. Read it with --dir, or choose another folder");
    }
    fs::create_dir_all(dir)?;
    for number in 1..=22 {
        fs::write(dir.join(format!("q{number}.sql")), Query::new(number, scale).sql + ";\n")?;
    }
    Ok(())
}

pub async fn one_file(path: &Path, partitions: &[Vec<RecordBatch>]) -> Result<()> {
    // With more partitions, their batches would be interleaved.
    let ctx = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
    let options = DataFrameWriteOptions::new().with_single_file_output(true);
    ctx.read_batches(partitions.concat())?
        .write_parquet(tables::location(path)?.as_str(), options, None)
        .await?;
    Ok(())
}

/// Generates a table straight into a new folder, a file for each core, in little memory. With no
/// `columns`, it writes all.
pub fn parts(dir: &Path, name: &str, scale: f64, columns: Option<&BTreeSet<usize>>) -> Result<()> {
    let schema = generate::schema(name);
    let is_wanted = |at: &usize| columns.is_none_or(|columns| columns.contains(at));
    let projection = Vec::from_iter((0..schema.fields().len()).filter(is_wanted));
    let schema = Arc::new(schema.project(&projection)?);
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .build();
    fs::create_dir(dir)?;
    generate::in_parts(name, scale, STREAMED_BATCH_ROWS, |part, batches| {
        let file = File::create(dir.join(format!("part-{part:05}.parquet")))?;
        let mut writer = ArrowWriter::try_new(file, Arc::clone(&schema), Some(properties.clone()))?;
        for batch in batches {
            writer.write(&batch?.project(&projection)?)?;
        }
        Ok(writer.close()?)
    })?;
    Ok(())
}
