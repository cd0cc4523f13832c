//! What the rows of DataFusion's window operators are sorted by.

use std::sync::Arc;

use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, WindowExpr};

use crate::operators::PlanRef;

/// `None` unless it is a window operator.
pub fn window_calls(plan: &PlanRef) -> Option<&[Arc<dyn WindowExpr>]> {
    let bounded = || plan.downcast_ref().map(BoundedWindowAggExec::window_expr);
    plan.downcast_ref().map(WindowAggExec::window_expr).or_else(bounded)
}

pub struct WindowKeys {
    /// `PARTITION BY`, `ORDER BY`, then the rest of the input's order. DataFusion numbers ties in
    /// that order, and may have dropped a later sort because it does.
    pub all: Vec<PhysicalSortExpr>,
    /// How many first keys a partition's rows share, and how many peers do.
    pub of_partitions: usize,
    pub of_peers: usize,
    /// Whether rows that are sorted by them have the input's order.
    pub give_input_order: bool,
}

impl WindowKeys {
    pub fn of(plan: &PlanRef) -> Option<Self> {
        let call = window_calls(plan)?.first()?;
        let sorted = plan.children()[0].output_ordering().map_or(&[][..], |order| &order[..]);
        let mut all: Vec<PhysicalSortExpr> = Vec::new();
        let mut add = |keys: Vec<PhysicalSortExpr>| {
            for key in keys {
                all.extend(all.iter().all(|known| !known.expr.eq(&key.expr)).then_some(key));
            }
            all.len()
        };
        add(sorted.iter().filter(|key| call.partition_by().contains(&key.expr)).cloned().collect());
        let of_partitions =
            add(call.partition_by().iter().cloned().map(PhysicalSortExpr::new_default).collect());
        let of_peers = add(call.order_by().into());
        add(sorted.into());
        Some(Self { give_input_order: all.starts_with(sorted), all, of_partitions, of_peers })
    }
}
