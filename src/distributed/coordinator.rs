//! Sets up the session that plans a query and hands out its stages.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionConfig;
use datafusion_distributed::{
    DesiredTaskCountEvent, DesiredTaskCountEventResponse, DistributedExt, SessionStateBuilderExt,
    WorkerResolver, get_distributed_worker_resolver,
};
use url::Url;

use super::channels::Channels;
use crate::planner::files;
use crate::{GpuConfig, GpuMode};

struct FixedWorkers(Vec<Url>);

impl WorkerResolver for FixedWorkers {
    fn get_urls(&self) -> Result<Vec<Url>> {
        Ok(self.0.clone())
    }
}

/// Marks a session that [`coordinate`] has set up.
struct Coordinator;

/// A second call only replaces the workers.
pub fn coordinate(builder: SessionStateBuilder, workers: Vec<Url>) -> SessionStateBuilder {
    let mut builder = builder.with_distributed_worker_resolver(FixedWorkers(workers));
    let config = builder.config().get_or_insert_default();
    if is_coordinator(config) {
        return builder;
    }
    config.set_extension(Arc::new(Coordinator));
    builder
        .with_distributed_channel_resolver(Channels::default())
        .with_distributed_desired_task_count_handler(all_workers_if_asked)
        .with_distributed_planner()
}

pub fn is_coordinator(config: &SessionConfig) -> bool {
    config.get_extension::<Coordinator>().is_some()
}

/// By default a query over small files stays on the coordinator, and so off every GPU.
fn all_workers_if_asked(
    event: DesiredTaskCountEvent,
) -> Option<Result<DesiredTaskCountEventResponse>> {
    let mode = event.session_config.options().extensions.get::<GpuConfig>()?.mode;
    files(event.plan.as_ref()).filter(|_| matches!(mode, GpuMode::Always | GpuMode::Require))?;
    let workers = get_distributed_worker_resolver(event.session_config);
    let urls = workers.and_then(|workers| workers.get_urls());
    Some(urls.map(|urls| DesiredTaskCountEventResponse::desired(urls.len())))
}
