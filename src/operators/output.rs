//! Spreads a region's rows over its output partitions.
//!
//! Each batch goes to any partition with room, so the partitions may be read in any order.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use datafusion::common::internal_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::metrics::{BaselineMetrics, RecordOutput};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::future::{join_all, select_ok};
use futures::{FutureExt, StreamExt, stream};
use tokio::sync::{mpsc, oneshot};

use super::GpuNode;
use super::host_filter::Sieve;

use crate::column::HostRows;

const BATCHES_PER_PARTITION: usize = 2;

enum Piece {
    /// To be made into batches by the partition that reads them.
    Rows(Arc<HostRows>, Range<usize>),
    Batch(RecordBatch),
}

pub struct Output {
    senders: Vec<mpsc::Sender<Piece>>,
    batch_size: usize,
    sieve: Option<Sieve>,
}

pub struct Partitions {
    schema: SchemaRef,
    receivers: Vec<(mpsc::Receiver<Piece>, BaselineMetrics)>,
}

impl Output {
    pub fn new(top: &GpuNode, batch_size: usize) -> (Self, Partitions) {
        let channel = |partition| {
            let (sender, receiver) = mpsc::channel(BATCHES_PER_PARTITION);
            (sender, (receiver, BaselineMetrics::new(&top.metrics, partition)))
        };
        let count = top.properties.partitioning.partition_count();
        let (senders, receivers) = (0..count).map(channel).unzip();
        let schema = Arc::clone(top.properties.eq_properties.schema());
        let sieve = top.operator.operation.host_filter().cloned().map(Sieve::new);
        (Self { senders, batch_size, sieve }, Partitions { schema, receivers })
    }

    /// False if no partition is read any more.
    pub async fn send(&mut self, rows: HostRows) -> Result<bool> {
        let (rows, size) = (Arc::new(rows), self.batch_size);
        let ranges = (0..rows.len()).step_by(size).map(|start| start..rows.len().min(start + size));
        let Some(sieve) = &mut self.sieve else {
            let pieces = ranges.map(|range| Ok(Piece::Rows(Arc::clone(&rows), range)));
            return Self::deliver(&mut self.senders, pieces).await;
        };
        let schema = Arc::clone(&sieve.filter.candidates);
        let candidates = ranges.flat_map(|range| each(rows.batches(&schema, range)));
        let mut candidates = candidates.peekable();
        let sifted = std::iter::from_fn(|| {
            let (batch, next) = (candidates.next()?, candidates.peek());
            Some(
                batch
                    .and_then(|batch| sieve.sift(&batch, next.and_then(|next| next.as_ref().ok()))),
            )
        });
        let not_empty =
            sifted.filter(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0));
        Self::deliver(&mut self.senders, not_empty.map(|batch| batch.map(Piece::Batch))).await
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

fn each(batches: Result<Vec<RecordBatch>, ArrowError>) -> Vec<Result<RecordBatch>> {
    match batches {
        Ok(batches) => batches.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error.into())],
    }
}

impl Partitions {
    /// Every stream ends with the outcome of `run`, so none can pass a part off as the whole.
    pub fn into_streams(
        self,
        run: oneshot::Receiver<Result<()>>,
    ) -> Vec<SendableRecordBatchStream> {
        let panicked = |_| internal_err!("the GPU operator's thread panicked");
        let outcome =
            run.map(move |ended| ended.unwrap_or_else(panicked).map_err(Arc::new)).shared();
        let into_stream = |(mut receiver, metrics): (mpsc::Receiver<Piece>, BaselineMetrics)| {
            let schema = Arc::clone(&self.schema);
            let batches =
                stream::poll_fn(move |cx| receiver.poll_recv(cx)).flat_map(move |piece| {
                    let _timer = metrics.elapsed_compute().timer();
                    let batches = match piece {
                        Piece::Rows(rows, range) => each(rows.batches(&schema, range)),
                        Piece::Batch(batch) => vec![Ok(batch)],
                    };
                    stream::iter(Vec::from_iter(
                        batches.into_iter().map(|batch| batch.record_output(&metrics)),
                    ))
                });
            let failure = outcome.clone().map(|outcome| outcome.err().map(DataFusionError::Shared));
            let stream =
                batches.chain(failure.map(|error| stream::iter(error.map(Err))).flatten_stream());
            Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), stream)) as _
        };
        self.receivers.into_iter().map(into_stream).collect()
    }
}
