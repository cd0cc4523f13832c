//! Spreads a region's rows over its output partitions.
//!
//! Each batch goes to any partition with room, so the partitions may be read in any order.

use std::iter;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::{DataFusionError, Result, internal_err};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::PlanProperties;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, RecordOutput};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::future::{join_all, select_ok};
use futures::{FutureExt, Stream, StreamExt, stream};
use rayon::prelude::*;
use tokio::sync::{mpsc, oneshot};

use crate::column::HostRows;
use crate::device::THREAD_POOL;
use crate::runtime::host_filter::HostFilter;

const BATCHES_PER_PARTITION: usize = 4;

/// Its batches are made by the partition that reads them, unless that is the only one.
type Piece = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub struct Output {
    senders: Vec<mpsc::Sender<Piece>>,
    /// Of the rows that it is sent.
    schema: SchemaRef,
    batch_size: usize,
    filter: Option<HostFilter>,
}

impl Output {
    /// Also returns the partitions' streams. Each ends with the outcome of `run`, so none can pass
    /// some of the rows off as all.
    pub fn new(
        properties: &PlanProperties,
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
        (Self { senders, schema, batch_size, filter }, streams)
    }

    /// False if no partition is read any more.
    pub async fn send(&mut self, rows: HostRows) -> Result<bool> {
        let (rows, size) = (Arc::new(rows), self.batch_size);
        let ranges = (0..rows.len()).step_by(size).map(|start| start..rows.len().min(start + size));
        let is_for_one_reader =
            self.senders.len() == 1 && rows.len() > size && !rows.shares_strings();
        let pieces = ranges.map(|range| {
            let batches = Arc::clone(&rows).batches(Arc::clone(&self.schema), range);
            Box::new(batches.map(|batch| Ok(batch?))) as Piece
        });
        let Some(filter) = &mut self.filter else {
            if is_for_one_reader {
                return Self::deliver(&mut self.senders, make_on_all_cores(pieces.collect())).await;
            }
            return Self::deliver(&mut self.senders, pieces.map(Ok)).await;
        };
        let mut candidates = pieces.flatten().peekable();
        let joined = iter::from_fn(|| {
            let (batch, next) = (candidates.next()?, candidates.peek());
            let next = next.and_then(|next| next.as_ref().ok());
            Some(batch.and_then(|batch| filter.apply(&batch, next)))
        });
        let pieces = joined
            .filter(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0))
            .map(|batch| Ok(Box::new(iter::once(Ok(batch?))) as Piece));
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

fn make_on_all_cores(pieces: Vec<Piece>) -> impl Iterator<Item = Result<Piece>> {
    let made: Vec<Vec<_>> =
        THREAD_POOL.install(|| pieces.into_par_iter().map(Vec::from_iter).collect());
    made.into_iter().map(|batches| Ok(Box::new(batches.into_iter()) as Piece))
}

fn record_batches(
    mut pieces: mpsc::Receiver<Piece>,
    metrics: BaselineMetrics,
) -> impl Stream<Item = Result<RecordBatch>> {
    let metrics = Arc::new(metrics);
    stream::poll_fn(move |cx| pieces.poll_recv(cx)).flat_map(move |mut piece| {
        let metrics = Arc::clone(&metrics);
        stream::iter(iter::from_fn(move || {
            let _timer = metrics.elapsed_compute().timer();
            piece.next().map(|batch| batch.record_output(&metrics))
        }))
    })
}
