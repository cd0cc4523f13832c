//! What the planner translates one of DataFusion's operators into.

use std::sync::Arc;

use datafusion::physical_plan::PhysicalExpr;

use super::details::Detail;
use crate::ir::{Node, PrimitiveAggregate};
use crate::runtime::{DynamicFilter, HostFilter};

/// An operator, apart from its inputs.
#[derive(Debug, Default)]
pub struct Operator {
    /// A chain, never empty: the first node reads the operator's inputs, and each other the one before.
    pub nodes: Vec<Node>,
    /// For a join whose filter the CPU applies, to the candidate pairs that the GPU gives.
    pub host_filter: Option<Arc<HostFilter>>,
    /// For a join that publishes the bounds of its build keys.
    pub dynamic_filter: Option<Arc<DynamicFilter>>,
    /// The names and values that `EXPLAIN` shows.
    pub details: Vec<(&'static str, Detail)>,
    /// DataFusion's own form of the expressions, for rules that visit them.
    pub expressions: Vec<Arc<dyn PhysicalExpr>>,
}

impl Operator {
    /// Whether it keeps a group's first or last row, and so sees the order of its input.
    pub fn picks_rows(&self) -> bool {
        let picks = |aggregate: &PrimitiveAggregate| {
            matches!(aggregate, PrimitiveAggregate::FirstOrLast { .. })
        };
        let mut nodes = self.nodes.iter();
        nodes.any(
            |node| matches!(node, Node::Aggregate(group) if group.aggregates.iter().any(picks)),
        )
    }

    /// Whether it tells its input rows apart by their numbers, which only the host's rows have.
    pub(super) fn numbers_rows(&self) -> bool {
        self.picks_rows() || self.host_filter.is_some()
    }
}
