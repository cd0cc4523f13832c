//! Whether the rows of a sort are likely to fit the device. It cannot spill, so if they turn out not
//! to, its memory overflows to the host.

use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};

use super::cached_scan::GpuScanExec;
use super::offload_cost::{CostModel, row_bytes, source_rows};
use super::physical::files;
use crate::Gpu;
use crate::column::Type;
use crate::functions::{Supported, refuse};
use crate::ir::{Node, WindowColumn};
use crate::operators::{GpuParquetScanExec, Operator, PlanRef};

/// For each row, beside two copies of its columns.
const SORT_BYTES: f64 = 64.0;
const FRAME_AGGREGATE_BYTES: f64 = 48.0;
/// Assumed of a file's strings.
const COMPRESSION_RATIO: f64 = 4.0;

/// Unless the CPU's operator would hold all the rows too, no filter or missing size is guessed at.
pub fn check_fits(
    gpu: &Gpu,
    operator: &Operator,
    input: &PlanRef,
    cpu_holds_rows: bool,
) -> Supported<()> {
    let (size, sources) = (CostModel::new(gpu).size(input), sources(input));
    if !cpu_holds_rows && sources.iter().any(|source| source_rows(source).is_none()) {
        refuse!("it would have to hold all its rows, and their number is unknown");
    }
    let mut rows = if cpu_holds_rows { size.rows } else { size.rows.max(size.unfiltered) };
    let mut bytes = 2.0 * row_bytes(input) + SORT_BYTES;
    if has_strings(input) {
        bytes += sources
            .into_iter()
            .filter(|it| has_strings(it))
            .filter_map(stored_row_bytes)
            .sum::<f64>();
    }
    for node in &operator.nodes {
        match node {
            Node::Expand(sets) => rows *= sets.len() as f64,
            Node::Sort(sort) if sort.keys.is_empty() => rows = rows.min(sort.limit.end() as f64),
            Node::Window(window) => {
                let aggregates =
                    window.columns.iter().filter(|it| matches!(it, WindowColumn::Aggregate(..)));
                bytes += aggregates.count() as f64 * FRAME_AGGREGATE_BYTES;
            }
            _ => {}
        }
    }
    if rows >= u32::MAX.into() || rows * bytes > gpu.budget().available_to_query() as f64 {
        refuse!("its rows may be too many to sort in the device's memory");
    }
    Ok(())
}

fn sources(plan: &PlanRef) -> Vec<&PlanRef> {
    match &plan.children()[..] {
        [] => vec![plan],
        inputs => inputs.iter().copied().flat_map(sources).collect(),
    }
}

fn has_strings(plan: &PlanRef) -> bool {
    plan.schema().fields().iter().any(|field| Type::of(field.data_type()) == Some(Type::Text))
}

/// Any of them may be strings. A cached table's are not copied.
fn stored_row_bytes(source: &PlanRef) -> Option<f64> {
    let on_gpu = source.downcast_ref::<GpuParquetScanExec>().map(|exec| &exec.scan.config);
    let bytes = match on_gpu.or(files(source.as_ref())) {
        _ if source.is::<GpuScanExec>() => return None,
        Some(scan) => {
            let files = scan.file_groups.iter().flat_map(|group| group.iter());
            files.map(|file| file.effective_size()).sum::<u64>() as f64 * COMPRESSION_RATIO
        }
        None => {
            let statistics =
                StatisticsContext::new().compute(source.as_ref(), &StatisticsArgs::new());
            *statistics.ok()?.total_byte_size.get_value()? as f64
        }
    };
    Some(bytes / source_rows(source)?.max(1.0))
}
