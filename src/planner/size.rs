//! Guesses at how much an operator puts out. They start from the sources' sizes alone, so that a
//! query is judged the same whatever its literals are.

use std::collections::HashMap;

use arrow::datatypes::Schema;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::physical_expr::split_conjunction;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};

use super::physical::{PlanRef, files};
use crate::operators::{GpuAggregateExec, GpuFilterExec, GpuHashJoinExec};

/// Of the rows that pass each term of a filter.
const TERM_SHARE: f64 = 0.4;
/// For each of DataFusion's two steps.
const GROUP_SHARE: f64 = 0.25;
/// A source that gives no size is taken to be large.
const UNKNOWN_ROWS: f64 = 1e7;
const FILE_BYTES_PER_ROW: f64 = 64.0;
/// Of a value with no fixed width.
const VARIABLE_BYTES: usize = 16;

#[derive(Clone, Copy)]
struct Size {
    /// The rows that it would have with no filter below it.
    unfiltered: f64,
    share: f64,
}

/// Remembers each operator's size, since some sources count their rows whenever they are asked.
#[derive(Default)]
pub struct Sizes(HashMap<*const (), Size>);

impl Sizes {
    pub fn rows(&mut self, plan: &PlanRef) -> f64 {
        let Size { unfiltered, share } = self.size(plan);
        unfiltered * share
    }

    pub fn bytes(&mut self, plan: &PlanRef) -> f64 {
        self.rows(plan) * row_bytes(&plan.schema())
    }

    /// A join is taken to find one row of its smaller input for each row of the larger.
    fn size(&mut self, plan: &PlanRef) -> Size {
        let address = PlanRef::as_ptr(plan).cast();
        if let Some(&size) = self.0.get(&address) {
            return size;
        }
        let is_join = plan.is::<HashJoinExec>() || plan.is::<GpuHashJoinExec>();
        let inputs = plan.children().into_iter().map(|child| self.size(child));
        let input = inputs.reduce(|a, b| match is_join {
            true => Size { unfiltered: a.unfiltered.max(b.unfiltered), share: a.share * b.share },
            false => {
                Size { unfiltered: a.unfiltered * a.share + b.unfiltered * b.share, share: 1.0 }
            }
        });
        let size = match input {
            Some(input) => Size {
                unfiltered: input.unfiltered * group_share(plan),
                share: input.share * filter_share(plan),
            },
            None => Size { unfiltered: source_rows(plan.as_ref()), share: 1.0 },
        };
        self.0.insert(address, size);
        size
    }
}

fn row_bytes(schema: &Schema) -> f64 {
    let widths = schema.fields().iter().map(|field| field.data_type().primitive_width());
    widths.map(|width| width.unwrap_or(VARIABLE_BYTES)).sum::<usize>() as f64
}

fn filter_share(plan: &PlanRef) -> f64 {
    let mut terms = 0;
    if plan.is::<FilterExec>() || plan.is::<GpuFilterExec>() {
        let mut count = |predicate: &_| {
            terms += split_conjunction(predicate).len() as i32;
            Ok(TreeNodeRecursion::Jump)
        };
        plan.apply_expressions(&mut count).ok();
    }
    TERM_SHARE.powi(terms)
}

fn group_share(plan: &PlanRef) -> f64 {
    if plan.is::<AggregateExec>() {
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
