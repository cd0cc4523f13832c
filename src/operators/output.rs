//! Spreads a region's rows over its output partitions.
//!
//! Each batch goes to any partition with room, so the partitions may be read in any order.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::internal_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::metrics::{BaselineMetrics, RecordOutput};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::future::{join_all, select_ok};
use futures::{FutureExt, StreamExt, stream};
use tokio::sync::{mpsc, oneshot};

use super::GpuNode;

use crate::column::HostRows;

const BATCHES_PER_PARTITION: usize = 2;

type Piece = (Arc<HostRows>, Range<usize>);

pub struct Output {
    senders: Vec<mpsc::Sender<Piece>>,
    batch_size: usize,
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
        (Self { senders, batch_size }, Partitions { schema, receivers })
    }

    /// `None` if no partition is read any more.
    pub async fn send(&mut self, rows: HostRows) -> Option<()> {
        let rows = Arc::new(rows);
        for start in (0..rows.len()).step_by(self.batch_size) {
            let places = self.senders.iter().map(|sender| Box::pin(sender.reserve()));
            let (place, _) = select_ok(places).await.ok()?;
            place.send((Arc::clone(&rows), start..rows.len().min(start + self.batch_size)));
            self.senders.rotate_left(1);
        }
        Some(())
    }

    pub fn is_abandoned(&self) -> bool {
        self.senders.iter().all(mpsc::Sender::is_closed)
    }

    pub async fn abandoned(&self) {
        join_all(self.senders.iter().map(mpsc::Sender::closed)).await;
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
                stream::poll_fn(move |cx| receiver.poll_recv(cx)).map(move |(rows, range)| {
                    let _timer = metrics.elapsed_compute().timer();
                    Ok(rows.batch(&schema, range)?.record_output(&metrics))
                });
            let failure = outcome.clone().map(|outcome| outcome.err().map(DataFusionError::Shared));
            let stream =
                batches.chain(failure.map(|error| stream::iter(error.map(Err))).flatten_stream());
            Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), stream)) as _
        };
        self.receivers.into_iter().map(into_stream).collect()
    }
}
