//! Scans the files that are not clean: DataFusion's own readers would refuse or misread them.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, exec_datafusion_err, internal_err, project_schema};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};

use super::source::{Cursor, Source};

pub trait TextFile: Debug + Send + Sync + 'static {
    fn source(&self) -> &Source;

    /// Up to `limit` more rows, with the columns that `schema` names. At the end, there are none.
    fn decode(
        &self,
        cursor: &mut Cursor,
        schema: &SchemaRef,
        limit: usize,
    ) -> anyhow::Result<RecordBatch>;
}

/// Whole records of one file.
#[derive(Clone, Debug)]
pub struct Chunk {
    pub file: Arc<dyn TextFile>,
    range: Range<u64>,
}

impl Chunk {
    /// Each of `ranges` comes with the number of its file.
    pub fn all(files: Vec<impl TextFile>, ranges: Vec<(usize, Range<u64>)>) -> Vec<Self> {
        let files: Vec<_> = files.into_iter().map(Arc::new).collect();
        ranges.into_iter().map(|(at, range)| Self { file: files[at].clone(), range }).collect()
    }
}

#[derive(Debug)]
pub struct TextTable {
    pub schema: SchemaRef,
    /// `None` if inference read only the start of the table.
    pub chunks: Option<Vec<Chunk>>,
}

#[async_trait]
impl TableProvider for TextTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = project_schema(&self.schema, projection)?;
        let Some(chunks) = &self.chunks else {
            return internal_err!("a table was scanned, but only its start has been checked");
        };
        if chunks.is_empty() {
            return Ok(Arc::new(EmptyExec::new(schema)));
        }
        // As in DataFusion, a small table is one partition, and so keeps its order.
        let bytes: u64 = chunks.iter().map(|chunk| chunk.range.end - chunk.range.start).sum();
        let is_small = bytes < state.config_options().optimizer.repartition_file_min_size as u64;
        let count = if is_small { 1 } else { state.config().target_partitions() };
        let partition = |chunks: &[Chunk]| -> Arc<dyn PartitionStream> {
            Arc::new(Partition { schema: Arc::clone(&schema), chunks: chunks.into() })
        };
        let partitions = chunks.chunks(chunks.len().div_ceil(count)).map(partition).collect();
        Ok(Arc::new(StreamingTableExec::try_new(schema, partitions, None, [], false, limit)?))
    }
}

#[derive(Debug)]
struct Partition {
    schema: SchemaRef,
    chunks: Vec<Chunk>,
}

impl PartitionStream for Partition {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (schema, chunks) = (Arc::clone(&self.schema), self.chunks.clone());
        let mut stream = RecordBatchReceiverStreamBuilder::new(Arc::clone(&schema), 2);
        let (sender, limit) = (stream.tx(), context.session_config().batch_size());
        stream.spawn_blocking(move || {
            for Chunk { file, range } in chunks {
                let locate = |error| exec_datafusion_err!("{}", file.source().locate(error));
                let mut cursor = file.source().cursor(range).map_err(locate)?;
                while let batch = file.decode(&mut cursor, &schema, limit).map_err(locate)?
                    && batch.num_rows() > 0
                {
                    if sender.blocking_send(Ok(batch)).is_err() {
                        return Ok(());
                    }
                }
            }
            Ok(())
        });
        stream.build()
    }
}
