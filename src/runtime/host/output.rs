//! Spreads a region's rows over its output partitions.
//!
//! Each batch goes to any partition with room, so the partitions may be read in any order.

use std::iter;
use std::sync::Arc;

use arrow::array::{BinaryArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::common::{DataFusionError, Result, internal_err};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::PlanProperties;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, RecordOutput};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::future::{join_all, select_ok};
use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt, stream};
use tokio::sync::{mpsc, oneshot};

use crate::column::HostRows;
use crate::device::{CORES, THREAD_POOL};
use crate::runtime::host_filter::HostFilter;

const BATCHES_PER_PARTITION: usize = 4;
/// Being made for a partition that is the only one.
const BATCHES_PER_CORE: usize = 2;

/// Its batches are made by the partition that reads them, unless that is the only one.
type Piece = BoxStream<'static, Result<RecordBatch>>;

pub struct Output {
    senders: Vec<mpsc::Sender<Piece>>,
    /// Of the rows that it is sent.
    schema: SchemaRef,
    dictionaries: Vec<Option<BinaryArray>>,
    batch_size: usize,
    filter: Option<HostFilter>,
}

impl Output {
    /// Also returns the partitions' streams. Each ends with the outcome of `run`, so none can pass
    /// some of the rows off as all.
    pub fn new(
        properties: &PlanProperties,
        dictionaries: Vec<Option<BinaryArray>>,
        host_filter: Option<Arc<HostFilter>>,
        metrics: &ExecutionPlanMetricsSet,
        batch_size: usize,
        run: oneshot::Receiver<Result<()>>,
    ) -> (Self, Vec<SendableRecordBatchStream>) {
        let schema = properties.eq_properties.schema();
        let panicked = |_| internal_err!("the GPU operator's thread panicked");
        let failure =
            run.map(move |ended| ended.unwrap_or_else(panicked).err().map(Arc::new)).shared();
        let open = |partition| {
            let (sender, receiver) = mpsc::channel(BATCHES_PER_PARTITION);
            let batches = record_batches(receiver, BaselineMetrics::new(metrics, partition));
            let failure = failure.clone().into_stream().flat_map(stream::iter);
            let stream = batches.chain(failure.map(|error| Err(DataFusionError::Shared(error))));
            let stream = RecordBatchStreamAdapter::new(Arc::clone(schema), stream);
            (sender, Box::pin(stream) as SendableRecordBatchStream)
        };
        let (senders, streams) = (0..properties.partitioning.partition_count()).map(open).unzip();
        let filter = host_filter.map(Arc::unwrap_or_clone);
        let schema = Arc::clone(filter.as_ref().map_or(schema, |filter| &filter.candidates));
        (Self { senders, schema, dictionaries, batch_size, filter }, streams)
    }

    /// False if no partition is read any more.
    pub async fn send(&mut self, rows: HostRows) -> Result<bool> {
        let (rows, size) = (Arc::new(rows.with_dictionaries(&self.dictionaries)), self.batch_size);
        let ranges = (0..rows.len()).step_by(size).map(|start| start..rows.len().min(start + size));
        let pieces = ranges.map(|range| {
            Arc::clone(&rows).batches(Arc::clone(&self.schema), range).map(|batch| Ok(batch?))
        });
        let Some(filter) = &mut self.filter else {
            if let [only] = &self.senders[..]
                && rows.len() > size
                && !rows.shares_strings(size)
            {
                let made = stream::iter(Vec::from_iter(pieces)).map(make_on_another_core);
                let all = made.buffered(BATCHES_PER_CORE * *CORES).flat_map(stream::iter).boxed();
                // So many rows wait until the queue is empty.
                let Ok(mut places) = only.reserve_many(BATCHES_PER_PARTITION).await else {
                    return Ok(false);
                };
                places.next().expect("it has reserved several").send(all);
                return Ok(true);
            }
            let pieces = pieces.map(|batches| Ok(stream::iter(batches).boxed()));
            return Self::deliver(&mut self.senders, pieces).await;
        };
        let mut candidates = pieces.flatten().peekable();
        let joined = iter::from_fn(|| {
            let (batch, next) = (candidates.next()?, candidates.peek());
            let next = next.and_then(|next| next.as_ref().ok());
            Some(batch.and_then(|batch| filter.apply(&batch, next)))
        });
        let pieces = joined
            .filter(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0))
            .map(|batch| Ok(stream::iter([Ok(batch?)]).boxed()));
        Self::deliver(&mut self.senders, pieces).await
    }

    async fn deliver(
        senders: &mut [mpsc::Sender<Piece>],
        pieces: impl Iterator<Item = Result<Piece>>,
    ) -> Result<bool> {
        for piece in pieces {
            let piece = piece?;
            let Ok((place, _)) =
                select_ok(senders.iter().map(|sender| Box::pin(sender.reserve()))).await
            else {
                return Ok(false);
            };
            place.send(piece);
            senders.rotate_left(1);
        }
        Ok(true)
    }

    pub fn is_abandoned(&self) -> bool {
        self.senders.iter().all(mpsc::Sender::is_closed)
    }

    pub async fn abandoned(&self) {
        join_all(self.senders.iter().map(mpsc::Sender::closed)).await;
    }
}

fn make_on_another_core(
    batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
) -> impl Future<Output = Vec<Result<RecordBatch>>> {
    let (sender, made) = oneshot::channel();
    THREAD_POOL.spawn(move || drop(sender.send(Vec::from_iter(batches))));
    let panicked = |_| vec![internal_err!("a thread that was making a batch panicked")];
    made.map(move |made| made.unwrap_or_else(panicked))
}

fn record_batches(
    mut pieces: mpsc::Receiver<Piece>,
    metrics: BaselineMetrics,
) -> impl Stream<Item = Result<RecordBatch>> {
    let metrics = Arc::new(metrics);
    stream::poll_fn(move |cx| pieces.poll_recv(cx)).flat_map(move |mut piece| {
        let metrics = Arc::clone(&metrics);
        stream::poll_fn(move |cx| {
            let _timer = metrics.elapsed_compute().timer();
            piece.poll_next_unpin(cx).map_ok(|batch| batch.record_output(&metrics))
        })
    })
}
