//! `EXPLAIN SUMMARY`: a short line for each operator, with where it runs and why.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::common::Result;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, displayable};

use crate::operators::CpuReason;
use crate::planner::{HOST_COLUMN, host_column_reason};

/// Operators that only move batches about.
const PLUMBING: [&str; 4] =
    ["CoalesceBatchesExec", "CoalescePartitionsExec", "CooperativeExec", "RepartitionExec"];
const LONGEST_REASON: usize = 160;

pub fn summary(plan: &dyn ExecutionPlan, reasons: &[CpuReason]) -> Result<RecordBatch> {
    let mut lines = Vec::new();
    add_lines(plan, reasons, 0, &mut lines);
    let column = |at: usize| -> ArrayRef {
        Arc::new(StringArray::from_iter_values(lines.iter().map(|line| &line[at])))
    };
    let columns = [("operator", column(0)), ("device", column(1)), ("reason", column(2))];
    Ok(RecordBatch::try_from_iter(columns)?)
}

fn add_lines(
    plan: &dyn ExecutionPlan,
    reasons: &[CpuReason],
    mut depth: usize,
    lines: &mut Vec<[String; 3]>,
) {
    if !PLUMBING.contains(&plan.name()) {
        let name = plan.name().trim_end_matches("Exec");
        let (name, device, reason) = match name.strip_prefix("Gpu") {
            Some(name) => (name, "GPU", String::new()),
            None => (name, "CPU", shortened(reason(plan, reasons))),
        };
        lines.push([format!("{}{name}", "  ".repeat(depth)), device.into(), reason]);
        depth += 1;
    }
    plan.children().iter().for_each(|child| add_lines(child.as_ref(), reasons, depth, lines));
}

fn reason(plan: &dyn ExecutionPlan, reasons: &[CpuReason]) -> String {
    let columns = plan.downcast_ref::<ProjectionExec>().map_or(&[][..], ProjectionExec::expr);
    let computed = columns.iter().filter(|column| column.alias.starts_with(HOST_COLUMN));
    let computed = Vec::from_iter(computed.map(|column| {
        let why = host_column_reason(&column.expr, &plan.children()[0].schema());
        why.unwrap_or_else(|| format!("the GPU cannot compute {}", column.expr))
    }));
    if !computed.is_empty() {
        return computed.join("; ");
    }
    let line = displayable(plan).one_line().to_string();
    let own = reasons.iter().find(|on_cpu| on_cpu.operator == line.trim_end());
    own.map(|on_cpu| on_cpu.reason.clone()).unwrap_or_default()
}

fn shortened(reason: String) -> String {
    match reason.char_indices().nth(LONGEST_REASON) {
        Some((end, _)) => format!("{}…", &reason[..end]),
        None => reason,
    }
}
