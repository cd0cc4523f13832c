//! Guesses at how much an operator puts out. They start from the sources' sizes alone, so that a
//! query is judged the same whatever its literals are.

use std::collections::HashMap;

use arrow::datatypes::Schema;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};

use super::rule::Plan;
use crate::operators::{GpuAggregateExec, GpuFilterExec};

const FILTER_SHARE: f64 = 0.25;
/// For each of DataFusion's two steps.
const GROUP_SHARE: f64 = 0.25;
/// A source that gives no size is taken to be large.
const UNKNOWN_ROWS: f64 = 1e7;
const FILE_BYTES_PER_ROW: f64 = 64.0;
/// Of a value with no fixed width.
const VARIABLE_BYTES: usize = 16;

/// Remembers each operator's rows, since some sources count theirs whenever they are asked.
#[derive(Default)]
pub struct Sizes(HashMap<*const (), f64>);

impl Sizes {
    pub fn rows(&mut self, plan: &Plan) -> f64 {
        let address = Plan::as_ptr(plan).cast();
        if let Some(&rows) = self.0.get(&address) {
            return rows;
        }
        let largest_input =
            plan.children().into_iter().map(|child| self.rows(child)).reduce(f64::max);
        let rows = largest_input.map_or_else(|| source_rows(plan.as_ref()), |n| n * share(plan));
        self.0.insert(address, rows);
        rows
    }

    pub fn bytes(&mut self, plan: &Plan) -> f64 {
        self.rows(plan) * row_bytes(&plan.schema())
    }
}

fn row_bytes(schema: &Schema) -> f64 {
    let widths = schema.fields().iter().map(|field| field.data_type().primitive_width());
    widths.map(|width| width.unwrap_or(VARIABLE_BYTES)).sum::<usize>() as f64
}

fn share(plan: &Plan) -> f64 {
    if plan.is::<FilterExec>() || plan.is::<GpuFilterExec>() {
        FILTER_SHARE
    } else if plan.is::<AggregateExec>() {
        GROUP_SHARE
    } else if plan.is::<GpuAggregateExec>() {
        GROUP_SHARE * GROUP_SHARE
    } else {
        1.0
    }
}

fn source_rows(plan: &dyn ExecutionPlan) -> f64 {
    let statistics = StatisticsContext::new().compute(plan, &StatisticsArgs::new()).ok();
    let counted = statistics.and_then(|known| Some(*known.num_rows.get_value()? as f64));
    let by_file_size = || {
        let groups = &files(plan)?.file_groups;
        let sizes = groups.iter().flat_map(|group| group.iter()).map(|file| file.effective_size());
        Some(sizes.sum::<u64>() as f64 / FILE_BYTES_PER_ROW)
    };
    counted.or_else(by_file_size).unwrap_or(UNKNOWN_ROWS)
}

pub fn files(plan: &dyn ExecutionPlan) -> Option<&FileScanConfig> {
    plan.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}
