//! Ends a query at once if one of its stages could not be sent. Its readers would wait for that
//! stage's plan, and then blame a time-out.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::error::{DataFusionError, Result};
use datafusion_distributed::TaskKey;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use tokio::sync::watch;

/// A query's readers start within moments of its stages being sent.
const MAX_KEPT: usize = 1024;

type Batches = BoxStream<'static, Result<RecordBatch>>;

#[derive(Clone, Debug, Default)]
pub struct SendErrors(watch::Sender<VecDeque<(TaskKey, Arc<DataFusionError>)>>);

impl SendErrors {
    /// Records `error`, and returns it.
    pub fn add(&self, task: TaskKey, error: DataFusionError) -> DataFusionError {
        let error = Arc::new(error);
        self.0.send_modify(|latest| {
            latest.push_front((task, Arc::clone(&error)));
            latest.truncate(MAX_KEPT);
        });
        DataFusionError::Shared(error)
    }

    /// Passes `batches` on, but fails as soon as any task of the same query cannot be sent.
    pub fn guard(&self, task: TaskKey, mut batches: Batches) -> Batches {
        let mut latest = self.0.subscribe();
        let failure = async move {
            let is_own = |(other, _): &&(TaskKey, _)| other.query_id == task.query_id;
            let known = latest.wait_for(|known| known.iter().any(|entry| is_own(&entry))).await;
            known.ok()?.iter().find(is_own).map(|(_, error)| Arc::clone(error))
        };
        let mut failure = failure.boxed().fuse();
        let next = stream::poll_fn(move |context| match failure.poll_unpin(context) {
            std::task::Poll::Ready(Some(error)) => Some(Err(DataFusionError::Shared(error))).into(),
            _ => batches.poll_next_unpin(context),
        });
        next.boxed()
    }
}
