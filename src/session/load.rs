//! Streams a plan's rows to the device, in the order of its partitions.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::common::runtime::{JoinSet, SpawnedTask};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{
    DataFusionError, Result, exec_datafusion_err, exec_err, plan_datafusion_err, plan_err,
};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlanProperties;
use futures::TryStreamExt;
use parking_lot::RwLock;
use tokio::sync::Semaphore;

use crate::Gpu;
use crate::column::{ChunkCoalescer, ColumnLoader, ResidentColumn};
use crate::device::{CORES, Stream};
use crate::operators::PlanRef;
use crate::planner::{files, partitions, scan_for_cache};
use crate::runtime::{ParquetReader, task_failed};

/// One chunk being compressed and one waiting on the device keep a core busy.
const CHUNKS_PER_CORE: usize = 2;
/// The device narrows decoded chunks, and this many threads keep it busy.
const DECODED_CHUNKS: usize = 4;

pub struct Snapshot {
    pub gpu: Gpu,
    pub schema: SchemaRef,
    pub rows: usize,
    pub columns: Vec<Arc<ResidentColumn>>,
}

pub type Batches = Arc<[RecordBatch]>;

/// Also returns the rows that it read, if its source holds them in memory.
///
/// On failure, the device memory that it took is freed: that of chunks being decoded, once they are.
pub async fn load(
    gpu: &Gpu,
    mut state: SessionState,
    plan: &LogicalPlan,
) -> Result<(Snapshot, Option<Batches>)> {
    let plan = plan_in_order(&mut state, plan).await?;
    if plan.boundedness().is_unbounded() {
        return plan_err!("its rows never end");
    }
    if let Some(scan) = scan_for_cache(&plan, state.config_options(), gpu) {
        let reader = ParquetReader::start(Arc::new(scan), gpu, &state.task_ctx());
        let loader = Arc::new(Loader::new(gpu, &plan.schema(), DECODED_CHUNKS)?);
        let drained = Arc::clone(&loader).drain_decoded(reader).await;
        match finish(loader, drained, plan.schema()).await {
            // Decoding takes memory too, so the table may yet fit.
            Err(DataFusionError::ResourcesExhausted(cause)) => {
                log::info!("the CPU decodes a table for the cache: {cause}");
            }
            snapshot => return Ok((snapshot?, None)),
        }
    }
    let loader = Arc::new(Loader::new(gpu, &plan.schema(), CHUNKS_PER_CORE * *CORES)?);
    let mut tasks = JoinSet::new();
    for partition in 0..partitions(&plan) {
        let (plan, context, loader) = (Arc::clone(&plan), state.task_ctx(), Arc::clone(&loader));
        tasks
            .spawn(async move { loader.drain(partition, plan.execute(partition, context)?).await });
    }
    let drained = join_all(&mut tasks).await;
    tasks.shutdown().await;
    Ok((finish(loader, drained, plan.schema()).await?, batches_in_memory(&plan)))
}

fn batches_in_memory(plan: &PlanRef) -> Option<Batches> {
    let source = plan.downcast_ref::<DataSourceExec>().filter(|_| plan.fetch().is_none())?;
    let memory = source.data_source().downcast_ref::<MemorySourceConfig>()?;
    let batches = memory.partitions().iter().flatten().map(|batch| {
        let columns = memory.projection().as_ref().map(|columns| batch.project(columns));
        columns.unwrap_or_else(|| Ok(batch.clone()))?.with_schema(plan.schema())
    });
    batches.collect::<Result<Batches, _>>().ok().filter(|batches| !batches.is_empty())
}

async fn finish(loader: Arc<Loader>, drained: Result<()>, schema: SchemaRef) -> Result<Snapshot> {
    let gpu = loader.stream.gpu().clone();
    let finish = move || {
        // The lock waits for the uploads that a failure has left running.
        let loaders = mem::take(&mut *loader.columns.write());
        drained?;
        let columns = loaders.into_iter().map(|column| Ok(Arc::new(column.finish()?)));
        let columns = columns.collect::<Result<_>>()?;
        Ok(Snapshot { gpu, schema, rows: loader.rows.load(Relaxed), columns })
    };
    SpawnedTask::spawn_blocking(finish).await.map_err(task_failed)?
}

/// Plans so that the partitions, end to end, have the rows in their source's order.
async fn plan_in_order(state: &mut SessionState, plan: &LogicalPlan) -> Result<PlanRef> {
    let options = state.config_mut().options_mut();
    options.execution.enable_file_stream_work_stealing = false;
    options.optimizer.enable_round_robin_repartition = false;
    let may_split = mem::take(&mut options.optimizer.repartition_file_scans);
    let unsplit = state.create_physical_plan(plan).await?;
    if !may_split || unsplit.exists(|node| Ok(is_reordered_by_splitting(node)))? {
        return Ok(unsplit);
    }
    state.config_mut().options_mut().optimizer.repartition_file_scans = true;
    state.create_physical_plan(plan).await
}

/// DataFusion cuts files into consecutive ranges, unless several are declared to be sorted. It
/// distributes batches in memory by their size.
fn is_reordered_by_splitting(plan: &PlanRef) -> bool {
    let has_sorted_runs = plan.output_ordering().is_some() && partitions(plan) != 1;
    plan.is::<DataSourceExec>() && (files(plan.as_ref()).is_none() || has_sorted_runs)
}

struct Loader {
    stream: Stream,
    columns: RwLock<Vec<ColumnLoader>>,
    rows: AtomicUsize,
    chunk_rows: usize,
    /// A permit for each chunk on its way, which bounds the host's memory.
    in_flight: Arc<Semaphore>,
}

impl Loader {
    fn new(gpu: &Gpu, schema: &SchemaRef, max_chunks: usize) -> Result<Self> {
        let stream = Stream::new(gpu)?;
        let column = |field: &FieldRef| {
            let (name, data_type) = (field.name(), field.data_type());
            ColumnLoader::new(&stream, data_type).ok_or_else(|| {
                plan_datafusion_err!(
                    "the GPU cannot hold column '{name}', of type {data_type}. \
                     Cache a DataFrame that casts it or leaves it out"
                )
            })
        };
        Ok(Self {
            columns: RwLock::new(schema.fields().iter().map(column).collect::<Result<_>>()?),
            rows: AtomicUsize::new(0),
            chunk_rows: gpu.full_chunk_rows(),
            in_flight: Arc::new(Semaphore::new(max_chunks)),
            stream,
        })
    }

    /// Gathers one partition's batches into chunks.
    async fn drain(
        self: Arc<Self>,
        partition: usize,
        mut stream: SendableRecordBatchStream,
    ) -> Result<()> {
        let mut uploads = JoinSet::new();
        let (mut coalescer, mut numbers) = (ChunkCoalescer::new(self.chunk_rows), 0..);
        while let Some(batch) = stream.try_next().await? {
            self.count(batch.num_rows())?;
            for (chunk, number) in coalescer.push(batch).into_iter().zip(&mut numbers) {
                self.submit(&mut uploads, upload((partition, number), chunk.batches)).await?;
            }
        }
        if let Some(chunk) = coalescer.flush() {
            self.submit(&mut uploads, upload((partition, numbers.start), chunk.batches)).await?;
        }
        join_all(&mut uploads).await
    }

    async fn drain_decoded(self: Arc<Self>, mut reader: ParquetReader) -> Result<()> {
        let (mut jobs, mut number) = (JoinSet::new(), 0);
        while let Some(chunk) = reader.next().await? {
            self.count(chunk.rows())?;
            let stream = self.stream.clone();
            let narrow = move |columns: &[ColumnLoader]| {
                let chunk = Arc::new(chunk.move_to(&stream)?);
                let mut columns = columns.iter().enumerate();
                columns.try_for_each(|(at, column)| column.add_decoded((0, number), &chunk, at))
            };
            self.submit(&mut jobs, narrow).await?;
            number += 1;
        }
        join_all(&mut jobs).await
    }

    fn count(&self, rows: usize) -> Result<()> {
        let max = ColumnLoader::MAX_ROWS;
        if self.rows.fetch_add(rows, Relaxed) + rows > max {
            return exec_err!("a cached table can have at most {max} rows");
        }
        Ok(())
    }

    /// Waits for a permit, but not for the job. Fails if an earlier one has.
    async fn submit(self: &Arc<Self>, jobs: &mut JoinSet<Result<()>>, job: impl Job) -> Result<()> {
        let permit = Arc::clone(&self.in_flight).acquire_owned().await;
        let permit = permit.map_err(|closed| exec_datafusion_err!("{closed}"))?;
        while let Some(ended) = jobs.try_join_next() {
            ended.map_err(task_failed)??;
        }
        let loader = Arc::clone(self);
        jobs.spawn_blocking(move || {
            let (_permit, columns) = (permit, loader.columns.read());
            Ok(job(&columns)?)
        });
        Ok(())
    }
}

/// Adds a chunk to each column.
trait Job: FnOnce(&[ColumnLoader]) -> crate::Result<()> + Send + 'static {}
impl<F: FnOnce(&[ColumnLoader]) -> crate::Result<()> + Send + 'static> Job for F {}

fn upload(position: (usize, usize), chunk: Vec<RecordBatch>) -> impl Job {
    move |columns: &[ColumnLoader]| {
        columns.iter().enumerate().try_for_each(|(at, column)| column.add(position, &chunk, at))
    }
}

async fn join_all(tasks: &mut JoinSet<Result<()>>) -> Result<()> {
    while let Some(ended) = tasks.join_next().await {
        ended.map_err(task_failed)??;
    }
    Ok(())
}
