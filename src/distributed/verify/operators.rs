//! Compares an operator with its decoded copy.

use std::any::Any;
use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::buffer::BufferExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec,
};
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::{InterleaveExec, UnionExec};
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, replace_children_if_necessary};
use datafusion_distributed::{BroadcastExec, NetworkBoundaryExt};

use super::expressions::{compare_aggregate, compare_all, compare_windows, same};
use super::ordering::is_split_union;
use super::scans;
use crate::functions::Supported;
use crate::operators::PlanRef;
use crate::planner::{files, partitions};

/// Compares neither their inputs nor their [ordering](super::ordering).
pub fn compare(original: &PlanRef, copy: &PlanRef, json_is_in_lines: bool) -> Supported<()> {
    let kind = |plan: &PlanRef| ((plan.as_ref() as &dyn Any).type_id(), plan.children().len());
    same("its kind", kind(original), kind(copy))?;
    same("a column", columns(original), columns(copy))?;
    same("its partitions", partitions(original), partitions(copy))?;
    same("its limit", original.fetch(), copy.fetch())?;
    compare_all(original, copy)?;
    if let Some((own, copied)) = files(original.as_ref()).zip(files(copy.as_ref())) {
        return scans::compare(own, copied, json_is_in_lines);
    }
    compare_options(original, copy)
}

/// Lists, for each operator, whatever else its rows depend on.
fn compare_options(original: &PlanRef, copy: &PlanRef) -> Supported<()> {
    macro_rules! options {
        ($($($kind:ty),+: |$exec:pat_param| $options:expr;)*) => {$($(
            if let Some(pair) = both::<$kind>(original, copy) {
                let [own, copied] = pair.map(|$exec| $options);
                return same("an option", own, copied);
            }
        )+)*};
    }
    if let Some([own, copied]) = both::<AggregateExec>(original, copy) {
        let mut calls = own.aggr_expr().iter().zip(copied.aggr_expr());
        calls.try_for_each(|(own, copied)| compare_aggregate(own, copied))?;
    } else if let Some([own, copied]) = both::<WindowAggExec>(original, copy) {
        compare_windows(own.window_expr(), copied.window_expr())?;
    } else if let Some([own, copied]) = both::<BoundedWindowAggExec>(original, copy) {
        compare_windows(own.window_expr(), copied.window_expr())?;
    }
    let directions = |order: &LexOrdering| Vec::from_iter(order.iter().map(|key| key.options));
    options! {
        AggregateExec: |exec| (
            exec.mode(),
            exec.group_expr().groups(),
            exec.group_expr().has_grouping_set(),
            Vec::from_iter(exec.filter_expr().iter().map(Option::is_some)),
            exec.limit_options(),
        );
        BoundedWindowAggExec: |exec| (&exec.input_order_mode, exec.partition_by_sort_keys().ok());
        BroadcastExec: |exec| exec.consumer_task_count();
        FilterExec: |exec| match exec.projection() {
            Some(columns) => columns.to_vec(),
            None => (0..exec.schema().fields().len()).collect(),
        };
        GlobalLimitExec: |exec| exec.skip();
        HashJoinExec: |exec| (
            (exec.join_type, exec.mode, exec.null_equality, exec.null_aware),
            exec.filter().map(JoinFilter::column_indices),
            &exec.projection,
        );
        NestedLoopJoinExec: |exec| (
            exec.join_type(),
            exec.filter().map(JoinFilter::column_indices),
            exec.projection(),
        );
        RepartitionExec: |exec| exec.partitioning().to_string();
        SortExec: |exec| (directions(exec.expr()), exec.preserve_partitioning());
        SortMergeJoinExec: |exec| (
            (exec.join_type, exec.null_equality, &exec.sort_options),
            exec.filter.as_ref().map(JoinFilter::column_indices),
        );
        SortPreservingMergeExec: |exec| directions(exec.expr());
        UnnestExec: |exec| (exec.list_column_indices(), exec.struct_column_indices(), exec.options());
        WindowAggExec: |exec| exec.partition_by_sort_keys().ok();
        // These have no options.
        BufferExec, CoalescePartitionsExec, CooperativeExec, CrossJoinExec, EmptyExec,
        InterleaveExec, LocalLimitExec, PlaceholderRowExec, ProjectionExec, UnionExec: |_| true;
    }
    if original.is_network_boundary() || is_split_union(original) {
        return Ok(());
    }
    if let Some((own, copied)) = memory(original).zip(memory(copy)) {
        let rows = [own, copied].map(|source| (source.partitions(), source.projection()));
        return same("a row", rows[0], rows[1]);
    }
    // Of any other operator, every field must come back.
    let inputs = original.children().into_iter().map(Arc::clone).collect();
    let copy = replace_children_if_necessary(Arc::clone(copy), inputs)?;
    same("a field", format!("{original:?}"), format!("{copy:?}"))
}

/// Each side infers soundly whether a column can be NULL, though a union may loosen that.
fn columns(plan: &PlanRef) -> Vec<Field> {
    plan.schema().fields().iter().map(|field| Field::clone(field).with_nullable(true)).collect()
}

fn both<'p, T: ExecutionPlan>(original: &'p PlanRef, copy: &'p PlanRef) -> Option<[&'p T; 2]> {
    Some([original.downcast_ref()?, copy.downcast_ref()?])
}

fn memory(plan: &PlanRef) -> Option<&MemorySourceConfig> {
    plan.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}
