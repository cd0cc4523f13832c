//! What the planner translates one of DataFusion's operators into.

use std::sync::Arc;

use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr_common::physical_expr::fmt_sql;
use datafusion::physical_plan::DisplayFormatType;

use super::host_scan::HostScan;
use crate::ir::Node;
use crate::ir::PrimitiveAggregate::FirstOrLast;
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
    /// For a filter, the terms that the host may apply before it uploads the input.
    pub host_terms: Vec<PhysicalExprRef>,
    /// For a scan of a cached table that is also on the host.
    pub host_copy: Option<HostScan>,
    pub details: Vec<(&'static str, Detail)>,
    /// DataFusion's own form of the expressions, for rules that visit them.
    pub expressions: Vec<PhysicalExprRef>,
}

impl Operator {
    /// The others prepare its input, or arrange its result.
    pub fn main_node(&self) -> &Node {
        self.nodes.iter().rfind(|node| !matches!(node, Node::Project(_))).unwrap_or(&self.nodes[0])
    }

    pub fn is_order_sensitive(&self) -> bool {
        let picks = |aggregate: &_| matches!(aggregate, FirstOrLast { .. });
        self.nodes
            .iter()
            .any(|node| matches!(node, Node::Aggregate(it) if it.aggregates.iter().any(picks)))
    }

    /// Whether it holds all its input's rows at once, and so cannot spill.
    pub fn sorts(&self) -> bool {
        self.nodes.iter().any(|node| matches!(node, Node::Sort(_) | Node::Window(_)))
    }

    pub fn makes_text(&self) -> bool {
        self.nodes.iter().any(|node| node.clone().exprs_mut().iter().any(|expr| expr.makes_text()))
    }

    /// Whether its rows may be cut short at any morsel. An error in the rest of that could be one that
    /// DataFusion's limit spares it, and a join that keeps its order could have earlier rows to come.
    pub fn may_stop_early(&self) -> bool {
        self.nodes.iter().all(|node| {
            !matches!(node, Node::Join(join) if join.keeps_order)
                && !node.clone().exprs_mut().iter().any(|expr| expr.properties.can_fail)
        })
    }

    pub(super) fn needs_row_ids(&self) -> bool {
        self.is_order_sensitive() || self.host_filter.is_some()
    }
}

/// What `EXPLAIN` shows of an operator, spelled as DataFusion's own are in each format.
#[derive(Debug)]
pub enum Detail {
    Text(String),
    Names(Vec<String>),
    Expr(PhysicalExprRef),
    /// Each with the name of its result.
    Columns(Vec<(PhysicalExprRef, String)>),
    KeyPairs(Vec<(PhysicalExprRef, PhysicalExprRef)>),
    JoinOrder(String),
}

impl Detail {
    pub fn text(value: impl ToString) -> Self {
        Self::Text(value.to_string())
    }

    /// A tree leaves out an empty list.
    pub(super) fn show(&self, name: &str, format: DisplayFormatType) -> Option<String> {
        let is_tree = format == DisplayFormatType::TreeRender;
        let spell = |expr: &PhysicalExprRef| {
            if is_tree { fmt_sql(expr.as_ref()).to_string() } else { expr.to_string() }
        };
        let list = |items: &[String]| {
            if is_tree { items.join(", ") } else { format!("[{}]", items.join(", ")) }
        };
        let column = |(expr, name): &(PhysicalExprRef, String)| match spell(expr) {
            plain if plain == *name => plain,
            expr => format!("{expr} as {name}"),
        };
        let between = if is_tree { " = " } else { ", " };
        let pair = |(build, probe): &(_, _)| format!("({}{between}{})", spell(build), spell(probe));
        let value = match self {
            // DataFusion's tree can panic where it wraps a line that is not ASCII.
            Self::JoinOrder(order) if is_tree => order.replace(|c: char| !c.is_ascii(), "?"),
            Self::Text(text) | Self::JoinOrder(text) => text.clone(),
            Self::Names(names) => list(names),
            Self::Expr(expr) => spell(expr),
            Self::Columns(columns) => list(&Vec::from_iter(columns.iter().map(column))),
            Self::KeyPairs(pairs) => list(&Vec::from_iter(pairs.iter().map(pair))),
        };
        let name = if is_tree && name == "gby" { "group_by" } else { name };
        (!value.is_empty()).then(|| format!("{name}={value}"))
    }
}
