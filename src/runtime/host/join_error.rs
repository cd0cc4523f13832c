//! A spawned task's panic or cancellation, as the query's error.

use datafusion::common::DataFusionError;
use tokio::task::JoinError;

pub fn task_failed(error: JoinError) -> DataFusionError {
    DataFusionError::ExecutionJoin(Box::new(error))
}
