//! Thins out the input of a sort with a limit. The sort stays, and puts what is left in order.

use arrow::compute::SortOptions;
use datafusion::physical_plan::sorts::sort::SortExec;

use super::expr::Translator;
use super::physical::PlanRef;
use crate::ir::{Node, SortKey, TopK};
use crate::operators::{Detail, Operator};

/// Finding the threshold takes time in the square of k.
const MOST_ROWS: usize = 2048;

/// `None` unless `plan` is such a sort, and the GPU can rank its first key.
pub fn translate(plan: &PlanRef) -> Option<Operator> {
    let sort = plan.downcast_ref::<SortExec>()?;
    let k = sort.fetch().filter(|k| (1..=MOST_ROWS).contains(k))?;
    let schema = sort.input().schema();
    let keys = sort.expr().iter().map_while(|key| {
        let value = Translator::new(&schema).typed(&key.expr).ok()?.expr;
        let SortOptions { descending, nulls_first } = key.options;
        Some(SortKey { value, descending, nulls_first })
    });
    let keys: Vec<_> = keys.take_while(|key| !key.value.properties.can_fail).collect();
    let ranked = &sort.expr()[..keys.len()];
    (!keys.is_empty()).then_some(Operator {
        nodes: vec![Node::TopK(TopK { keys, k })],
        details: vec![
            ("k", Detail::text(k)),
            ("expr", Detail::Names(ranked.iter().map(ToString::to_string).collect())),
        ],
        expressions: ranked.iter().map(|key| key.expr.clone()).collect(),
        ..Operator::default()
    })
}
