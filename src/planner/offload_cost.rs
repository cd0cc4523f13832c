//! The cost rule of `auto` mode: whether a plan gains from the GPU.
//!
//! Times are in seconds, and roughly those of a server's core and a PCIe 4 or 5 card.

use datafusion::physical_expr::split_conjunction;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;

use super::physical::{PlanRef, files, skip_exchanges};
use super::size::Sizes;
use crate::Gpu;
use crate::device::CORES;
use crate::functions::{Supported, refuse};
use crate::operators::{GpuNode, GpuScanExec, Region, region_tops};

/// One core's time for each row.
const FILTER_TERM: f64 = 3e-9;
const BUILD: f64 = 50e-9;
const PROBE: f64 = 20e-9;
const GROUP_KEY: f64 = 15e-9;
const AGGREGATE: f64 = 4e-9;
/// One core's time for each byte.
const COPY: f64 = 0.25e-9;
const UPLOAD: f64 = 0.3e-9;
/// What the bus allows, in bytes before they are narrowed.
const FASTEST_UPLOAD: f64 = 1.0 / 60e9;
/// To start and end a region, and each of its inputs.
const REGION: f64 = 1.5e-3;
const INPUT: f64 = 2.5e-3;
/// Kernels compile side by side, each on one core.
const COMPILE: f64 = 0.7;

/// Passes if `rewritten` should take the place of `original`. If it only lacks its kernels for
/// that, they are compiled for the next time.
pub fn check(gpu: &Gpu, original: &PlanRef, rewritten: &PlanRef) -> Supported<()> {
    if reads_resident_table(original) {
        return Ok(());
    }
    let mut estimate = Estimate { gpu, sizes: Sizes::default() };
    let (stock, ours) = (estimate.time(original), estimate.time(rewritten));
    log::debug!("expecting {stock:.4} s on the CPU, and {ours:.4} s with the GPU");
    let gain = stock - ours;
    if gain <= 0.0 {
        refuse!("the query has too little work to gain from the GPU");
    }
    let mut kernels = Vec::new();
    for (_, top) in region_tops(rewritten) {
        kernels.extend(Region::sources(top)?);
    }
    kernels.sort_unstable();
    kernels.dedup();
    kernels.retain(|source| !gpu.has_compiled(source));
    if gain < COMPILE * kernels.len().div_ceil(*CORES) as f64 {
        gpu.prepare_modules_in_background(kernels);
        refuse!("its kernels are not compiled yet, and will be for a later run");
    }
    Ok(())
}

/// A batch just read from a file is still in its core's cache. Filtering it there costs less than
/// uploading the rows that would be dropped.
pub fn is_better_on_cpu(plan: &PlanRef) -> bool {
    let filter = plan.downcast_ref::<FilterExec>();
    filter.is_some_and(|filter| files(skip_exchanges(filter.input()).as_ref()).is_some())
}

/// The CPU would have to download such a table first.
fn reads_resident_table(plan: &PlanRef) -> bool {
    plan.is::<GpuScanExec>() || plan.children().into_iter().any(reads_resident_table)
}

struct Estimate<'a> {
    gpu: &'a Gpu,
    sizes: Sizes,
}

impl Estimate<'_> {
    /// Of what the two plans may differ in: filters, joins, aggregates and uploads.
    fn time(&mut self, plan: &PlanRef) -> f64 {
        let Some(top) = GpuNode::of(plan.as_ref()) else {
            let below: f64 = plan.children().into_iter().map(|child| self.time(child)).sum();
            let cores = plan.children().into_iter().map(cores_for).fold(1.0, f64::max);
            return below + self.cpu_work(plan) / cores;
        };
        let inputs = top.region_inputs().into_iter();
        REGION + inputs.map(|input| self.time(input) + self.upload_time(input)).sum::<f64>()
    }

    fn cpu_work(&mut self, plan: &PlanRef) -> f64 {
        let sizes = &mut self.sizes;
        if let Some(filter) = plan.downcast_ref::<FilterExec>() {
            let terms = split_conjunction(filter.predicate()).len() as f64;
            sizes.rows(filter.input()) * terms * FILTER_TERM + sizes.bytes(filter.input()) * COPY
        } else if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
            let bytes = sizes.bytes(join.left()) + sizes.bytes(join.right());
            sizes.rows(join.left()) * BUILD + sizes.rows(join.right()) * PROBE + bytes * COPY
        } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
            let (keys, calls) = (aggregate.group_expr().expr().len(), aggregate.aggr_expr().len());
            sizes.rows(aggregate.input()) * (keys as f64 * GROUP_KEY + calls as f64 * AGGREGATE)
        } else {
            0.0
        }
    }

    /// A core narrows each chunk, and no chunk spans two partitions.
    fn upload_time(&mut self, input: &PlanRef) -> f64 {
        let chunks = (self.sizes.rows(input) / self.gpu.properties().chunk_rows as f64).ceil();
        let cores = chunks.min(*CORES as f64).max(cores_for(input));
        INPUT + self.sizes.bytes(input) * (UPLOAD / cores).max(FASTEST_UPLOAD)
    }
}

fn cores_for(plan: &PlanRef) -> f64 {
    plan.output_partitioning().partition_count().clamp(1, *CORES) as f64
}
