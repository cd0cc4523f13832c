//! Decides over how many workers a file scan is spread, and what each reads.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion_distributed::{
    DesiredTaskCountEvent, DesiredTaskCountEventResponse, DistributedConfig, DistributedLeafExec,
    ScaleUpLeafNodeEvent, ScaleUpLeafNodeEventResponse, get_distributed_worker_resolver,
};

use crate::operators::PlanRef;
use crate::planner::{files, partitions};
use crate::{GpuConfig, GpuMode};

/// Whether even small files are spread. On the coordinator, their query would use no GPU.
pub fn wants_all_workers(options: &ConfigOptions) -> bool {
    matches!(GpuConfig::of(options).mode, GpuMode::Always | GpuMode::Require)
}

/// Keeps some scans in one task. Above a scan of one partition, DataFusion puts operators that must
/// see all rows, such as an aggregate in one step, and `datafusion-distributed` would run those once
/// in each task. Operators may also rely on the partitions that a scan declares.
pub fn task_count(event: DesiredTaskCountEvent) -> Option<Result<DesiredTaskCountEventResponse>> {
    let declares_partitions = files(event.plan.as_ref())?.output_partitioning.is_some();
    if declares_partitions || partitions(event.plan) < 2 {
        return Some(Ok(DesiredTaskCountEventResponse::maximum(1)));
    }
    wants_all_workers(event.session_config.options()).then(|| {
        let urls = get_distributed_worker_resolver(event.session_config)?.get_urls()?;
        Ok(DesiredTaskCountEventResponse::desired(urls.len()))
    })
}

pub fn file_bytes(plan: &PlanRef) -> u64 {
    let groups = files(plan.as_ref()).into_iter().flat_map(|scan| &scan.file_groups);
    groups.flat_map(|group| group.iter()).map(|file| file.effective_size()).sum()
}

/// Whether it is a scan, before it has been split, that will go to more than one worker.
pub fn is_spread(plan: &PlanRef, options: &ConfigOptions) -> bool {
    let Some(scan) = files(plan.as_ref()) else { return false };
    let Ok(config) = DistributedConfig::from_config_options(options) else { return false };
    let partitions = options.execution.target_partitions;
    let is_large = file_bytes(plan)
        > config.file_scan_config_bytes_per_partition.saturating_mul(partitions) as u64;
    let may_split = options.optimizer.repartition_file_scans && partitions > 1;
    may_split
        && scan.output_partitioning.is_none()
        && scan.limit.is_none()
        && (is_large || wants_all_workers(options))
}

/// `datafusion-distributed` would split files that cannot be split, such as compressed ones, and
/// fails on those with too few bytes for every partition.
pub fn assign_files(event: ScaleUpLeafNodeEvent) -> Option<Result<ScaleUpLeafNodeEventResponse>> {
    let (whole, tasks) = (files(event.plan.as_ref())?, event.task_count);
    let partitions = partitions(event.plan);
    let assign = || {
        let order = event.plan.output_ordering().cloned();
        let split = whole.file_source.repartitioned(partitions * tasks, 0, order, whole);
        let split = split?.filter(|_| tasks > 1);
        let groups = &split.as_ref().unwrap_or(whole).file_groups;
        let scan_of = |task| {
            let mut scan = whole.clone();
            scan.file_groups = groups.iter().skip(task).step_by(tasks).cloned().collect();
            scan.file_groups.resize_with(partitions, Default::default);
            DataSourceExec::from_data_source(scan) as PlanRef
        };
        let leaf = DistributedLeafExec::try_new(Arc::clone(event.plan), (0..tasks).map(scan_of))?;
        Ok(ScaleUpLeafNodeEventResponse::new(Arc::new(leaf)))
    };
    Some(assign())
}
