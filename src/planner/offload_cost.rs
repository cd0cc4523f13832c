//! The cost rule of `auto` mode: whether a plan gains from the GPU.
//!
//! Times are in seconds on the reference machine, and are scaled by this one's [`Slowness`]. Row counts
//! come from the optimizer's rules, so a query is judged the same whatever its literals are.

use std::collections::{HashMap, HashSet};

use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::physical_plan::{FileScanConfig, ParquetSource};
use datafusion::physical_expr::expressions::DynamicFilterPhysicalExpr;
use datafusion::physical_expr::split_conjunction;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::NestedLoopJoinExec;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};

use super::cached_scan::GpuScanExec;
use super::expr::Translator;
use super::nodes::{as_gpu_node, region_tops};
use super::parquet;
use super::physical::{
    files, is_join, is_nested_loop, partitions, plan_may_fail, skip_exchanges_and_sorts,
    skip_round_robin,
};
use super::window::window_calls;
use crate::Gpu;
use crate::device::{CORES, Slowness};
use crate::functions::{Supported, refuse};
use crate::ir::Node;
use crate::operators::{GpuConfig, GpuParquetScanExec, PlanRef};
use crate::optimizer::Cardinality;
use crate::runtime::{GpuKernels, fixed_kernels};

/// One core's time for each row.
const FILTER_TERM: f64 = 3e-9;
const BUILD: f64 = 50e-9;
const PROBE: f64 = 20e-9;
const GROUP_KEY: f64 = 15e-9;
const AGGREGATE: f64 = 4e-9;
/// These two are guesses on the low side.
const SORT: f64 = 50e-9;
const WINDOW_CALL: f64 = 20e-9;
/// One core's time for each byte.
const COPY: f64 = 0.25e-9;
const UPLOAD: f64 = 0.3e-9;
/// For each byte that Parquet's pages decode to: to decode them, or only to read and stage them.
const DECODE_PAGES: f64 = 0.6e-9;
const STAGE_PAGES: f64 = 0.15e-9;
/// What the bus allows, in bytes before they are compressed.
const FASTEST_UPLOAD: f64 = 1.0 / 60e9;
/// To start and end a region, and each of its inputs.
const REGION: f64 = 1.5e-3;
const INPUT: f64 = 2.5e-3;
/// What the device takes for a large page, however few there are.
const PAGE_LATENCY: f64 = 2e-3;
/// Kernels compile side by side, each on one core.
const COMPILE: f64 = 0.7;

/// Assumed of a file that does not know its rows, and of a value with no fixed width.
const FILE_BYTES_PER_ROW: f64 = 64.0;
const VARIABLE_BYTES: usize = 16;
/// Most writers' default. One core decodes a row group.
const ROW_GROUP_ROWS: f64 = (1 << 20) as f64;
/// The fraction of a scan's bytes that a filter with nothing above it on the GPU may be expected to keep.
const MAX_KEPT: f64 = 0.25;

const TOO_LITTLE_WORK: &str = "the query has too little work to gain from the GPU";

/// A batch that the CPU has decoded is still in its core's cache. Filtering it there costs less than
/// uploading the rows that would be dropped.
pub fn is_better_on_cpu(plan: &PlanRef, config: &GpuConfig) -> bool {
    let input = plan.downcast_ref::<FilterExec>().map(|it| skip_exchanges_and_sorts(it.input()));
    input.is_some_and(|it| files(it.as_ref()).is_some() && parquet::translate(it, config).is_none())
}

/// Whether `plan` is a filter over a Parquet scan that is worth decoding on the GPU by itself. The
/// download of what it keeps is then all that the estimate can get wrong.
pub fn is_selective_scan(plan: &PlanRef, config: &GpuConfig) -> bool {
    let Some(filter) = plan.downcast_ref::<FilterExec>() else { return false };
    let scan = skip_round_robin(filter.input());
    let size = |plan: &PlanRef, rows: f64| rows * row_bytes(plan);
    parquet::translate(scan, config).is_some() && !plan_may_fail(filter) && {
        let all = Cardinality::of_table(source_rows(scan));
        let kept = output_size(plan, &[all]).rows.max(known_rows(plan).unwrap_or(0.0));
        size(plan, kept) <= MAX_KEPT * size(scan, all.rows)
    }
}

pub struct CostModel<'a> {
    gpu: &'a Gpu,
    slowness: Slowness,
    /// By address, so the plans must outlive it. Some sources count their rows each time that they are
    /// asked.
    sizes: HashMap<*const (), Cardinality>,
}

impl<'a> CostModel<'a> {
    pub fn new(gpu: &'a Gpu) -> Self {
        Self { gpu, slowness: gpu.slowness().unwrap_or(Slowness::REFERENCE), sizes: HashMap::new() }
    }

    /// The time of a plan on the CPU. `None` if it would have to download a cached table first.
    pub fn cpu_time(&mut self, plan: &PlanRef) -> Supported<Option<f64>> {
        if plan.exists(|plan| Ok(plan.is::<GpuScanExec>()))? {
            return Ok(None);
        }
        let time = self.time(plan);
        // Such a query would notice even the time that it takes to rewrite it.
        if time <= (REGION + INPUT) * self.slowness.latency {
            refuse!("{TOO_LITTLE_WORK}");
        }
        Ok(Some(time))
    }

    pub fn ends_before_a_region(&mut self, plan: &PlanRef) -> bool {
        self.time(plan) <= REGION * self.slowness.latency
    }

    /// Passes if `rewritten` should take the place of a plan with this [`Self::cpu_time`]. If it only
    /// lacks its kernels for that, they are compiled for the next time.
    pub fn check(mut self, stock: f64, rewritten: &PlanRef, tier: GpuKernels) -> Supported<()> {
        let (gpu, ours) = (self.gpu, self.time(rewritten));
        log::debug!("expecting {stock:.4} s on the CPU, and {ours:.4} s with the GPU");
        let gain = stock - ours;
        if gain <= 0.0 {
            refuse!("{TOO_LITTLE_WORK}");
        }
        let tops = region_tops(rewritten).into_iter();
        let mut kernels: Vec<_> = tops.flat_map(|top| top.kernel_sources(tier)).collect();
        kernels.sort_unstable();
        kernels.dedup();
        kernels.retain(|source| !gpu.has_compiled(source));
        let waits = tier == GpuKernels::Compiled;
        let wait = COMPILE * self.slowness.compute * kernels.len().div_ceil(*CORES) as f64;
        if !kernels.is_empty() && (!waits || gain < wait) {
            gpu.prepare_modules_in_background(if waits { kernels } else { fixed_kernels(gpu) });
            refuse!("its kernels are not compiled yet, and will be for a later run");
        }
        Ok(())
    }

    /// Counts only what the two plans may differ in: decoding, filters, joins, aggregates, windows
    /// and uploads.
    fn time(&mut self, plan: &PlanRef) -> f64 {
        let Some(top) = as_gpu_node(plan.as_ref()) else {
            let below: f64 = plan.children().into_iter().map(|child| self.time(child)).sum();
            let inputs = if plan.children().is_empty() { vec![plan] } else { plan.children() };
            let cores = inputs.into_iter().map(cores_for).fold(1.0, f64::max);
            let work = self.cpu_work(plan) * self.slowness.compute;
            return below + work / cores.min(self.row_groups(plan));
        };
        let inputs = top.region.host_inputs().into_iter();
        let inputs: f64 = inputs.map(|input| self.time(input) + self.upload_time(input)).sum();
        REGION * self.slowness.latency + inputs
    }

    /// Of a Parquet scan. Any other operator can use all its partitions.
    fn row_groups(&mut self, plan: &PlanRef) -> f64 {
        let Some(scan) = parquet_files(plan) else { return f64::INFINITY };
        let paths = scan.file_groups.iter().flat_map(|group| group.iter()).map(|file| file.path());
        (paths.collect::<HashSet<_>>().len() as f64)
            .max((self.rows(plan) / ROW_GROUP_ROWS).ceil())
            .max(1.0)
    }

    fn cpu_work(&mut self, plan: &PlanRef) -> f64 {
        if let Some(filter) = plan.downcast_ref::<FilterExec>() {
            let terms = split_conjunction(filter.predicate()).len() as f64;
            self.rows(filter.input()) * terms * FILTER_TERM + self.bytes(filter.input()) * COPY
        } else if let (true, &[build, probe]) =
            (is_join(plan) && !is_nested_loop(plan), &plan.children()[..])
        {
            let bytes = self.bytes(build) + self.bytes(probe);
            self.rows(build) * BUILD + self.rows(probe) * PROBE + bytes * COPY
        } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
            let (keys, calls) = (aggregate.group_expr().expr().len(), aggregate.aggr_expr().len());
            self.rows(aggregate.input()) * (keys as f64 * GROUP_KEY + calls as f64 * AGGREGATE)
        } else if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>() {
            self.rows(join.left()) * self.rows(join.right()) * FILTER_TERM
        } else if let Some(calls) = window_calls(plan) {
            self.rows(plan) * (SORT + calls.len() as f64 * WINDOW_CALL)
        } else if parquet_files(plan).is_some() {
            self.bytes(plan) * DECODE_PAGES
        } else {
            0.0
        }
    }

    /// A core compresses each chunk, and no chunk spans two partitions.
    fn upload_time(&mut self, input: &PlanRef) -> f64 {
        let chunks = (self.rows(input) / self.gpu.properties().chunk_rows as f64).ceil();
        let cores = chunks.min(*CORES as f64).max(cores_for(input));
        let Slowness { copy, bus, latency, .. } = self.slowness;
        if input.is::<GpuParquetScanExec>() {
            return (INPUT + PAGE_LATENCY) * latency
                + self.bytes(input) * STAGE_PAGES * copy / cores;
        }
        INPUT * latency + self.bytes(input) * (UPLOAD * copy / cores).max(FASTEST_UPLOAD * bus)
    }

    fn rows(&mut self, plan: &PlanRef) -> f64 {
        self.size(plan).rows
    }

    fn bytes(&mut self, plan: &PlanRef) -> f64 {
        self.rows(plan) * row_bytes(plan)
    }

    pub fn size(&mut self, plan: &PlanRef) -> Cardinality {
        let address = PlanRef::as_ptr(plan).cast();
        if let Some(&size) = self.sizes.get(&address) {
            return size;
        }
        let inputs: Vec<_> = plan.children().into_iter().map(|child| self.size(child)).collect();
        let size = output_size(plan, &inputs);
        self.sizes.insert(address, size);
        size
    }
}

/// Picks the optimizer's rule for an operator on either processor.
fn output_size(plan: &PlanRef, inputs: &[Cardinality]) -> Cardinality {
    let &[input, ..] = inputs else { return Cardinality::of_table(source_rows(plan)) };
    let grouped =
        |has_keys| if has_keys { input.group() } else { Cardinality::of_table(Some(1.0)) };
    if let Some(node) = as_gpu_node(plan.as_ref()) {
        let size = node.region.operator.nodes.iter().rev().find_map(|node| match node {
            Node::Filter(predicate) => Some(input.filter(Some(predicate))),
            Node::Join(join) if join.is_nested_loop() => Some(nested_loop(inputs)),
            Node::Join(_) => Some(input.join(inputs[1])),
            Node::Union(_) => Some(Cardinality::of_union(inputs.iter().copied())),
            Node::Aggregate(grouping) => Some(grouped(!grouping.keys.is_empty())),
            _ => None,
        });
        size.unwrap_or(input)
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        let (schema, terms) = (filter.input().schema(), split_conjunction(filter.predicate()));
        let terms = terms.into_iter().filter(|term| !term.is::<DynamicFilterPhysicalExpr>());
        let terms = terms.map(|term| Translator::new(&schema).translate(term).ok());
        terms.fold(input, |size, term| size.filter(term.as_ref()))
    } else if is_nested_loop(plan) {
        nested_loop(inputs)
    } else if is_join(plan) {
        input.join(inputs[1])
    } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>()
        && aggregate.mode().input_mode() == AggregateInputMode::Raw
    {
        grouped(!aggregate.group_expr().is_empty())
    } else if inputs.len() > 1 {
        Cardinality::of_union(inputs.iter().copied())
    } else {
        input
    }
}

/// As if its filter dropped nothing.
fn nested_loop(inputs: &[Cardinality]) -> Cardinality {
    Cardinality::of_table(Some(inputs[0].rows * inputs[1].rows))
}

fn parquet_files(plan: &PlanRef) -> Option<&FileScanConfig> {
    files(plan.as_ref()).filter(|scan| scan.file_source.is::<ParquetSource>())
}

pub fn row_bytes(plan: &PlanRef) -> f64 {
    let schema = plan.schema();
    let widths = schema.fields().iter().map(|field| field.data_type().primitive_width());
    widths.map(|width| width.unwrap_or(VARIABLE_BYTES)).sum::<usize>() as f64
}

/// DataFusion's own estimate.
pub fn known_rows(plan: &PlanRef) -> Option<f64> {
    let statistics =
        StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new()).ok()?;
    Some(*statistics.num_rows.get_value()? as f64)
}

pub fn source_rows(plan: &PlanRef) -> Option<f64> {
    known_rows(plan).or_else(|| {
        let on_gpu = plan.downcast_ref::<GpuParquetScanExec>().map(|exec| &exec.scan.config);
        let files =
            on_gpu.or(files(plan.as_ref()))?.file_groups.iter().flat_map(|group| group.iter());
        Some(files.map(|file| file.effective_size()).sum::<u64>() as f64 / FILE_BYTES_PER_ROW)
    })
}

fn cores_for(plan: &PlanRef) -> f64 {
    partitions(plan).clamp(1, *CORES) as f64
}
