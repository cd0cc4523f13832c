//! Refuses to order by a column of numbers or dates that had to be read as text, where 9 comes after 10.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result, plan_err};
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, Operator, SortExpr, TableScan};
use datafusion::optimizer::AnalyzerRule;
use parking_lot::Mutex;

use super::types::TextFallback;

const ORDERING_FUNCTIONS: [&str; 4] = ["min", "max", "least", "greatest"];

/// Holds the message for each such column, by its table's name and its own.
#[derive(Debug, Default)]
pub struct RefuseTextOrder(Mutex<HashMap<(String, String), String>>);

impl AnalyzerRule for RefuseTextOrder {
    fn name(&self) -> &str {
        "refuse_text_order"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        if self.0.lock().is_empty() {
            return Ok(plan);
        }
        plan.apply_with_subqueries(|node| {
            let check = |operands: Vec<&Expr>| match operands
                .into_iter()
                .find_map(|operand| self.trace_operand(node, operand))
            {
                Some(message) => plan_err!("cannot order numbers or dates as text: {message}"),
                None => Ok(TreeNodeRecursion::Continue),
            };
            let order = match node {
                LogicalPlan::Sort(sort) => Some(&sort.expr),
                LogicalPlan::Distinct(Distinct::On(on)) => on.sort_expr.as_ref(),
                _ => None,
            };
            check(order.into_iter().flatten().map(|key| &key.expr).collect())?;
            node.apply_expressions(|expr| expr.apply(|expr| check(ordered_operands(expr))))
        })?;
        Ok(plan)
    }
}

impl RefuseTextOrder {
    pub fn set(&self, table: &str, fallbacks: &[TextFallback]) {
        let mut messages = self.0.lock();
        messages.retain(|(other, _), _| other != table);
        for TextFallback { column, message, .. } in fallbacks {
            messages.insert((table.into(), column.clone()), message.clone());
        }
    }

    /// Follows an expression of `node` down to its table, if it is just a column all the way.
    fn trace_operand(&self, node: &LogicalPlan, operand: &Expr) -> Option<String> {
        match operand {
            Expr::Alias(alias) => self.trace_operand(node, &alias.expr),
            Expr::Column(column) => node.inputs().into_iter().find_map(|input| {
                self.trace_output(input, input.schema().maybe_index_of_column(column)?)
            }),
            _ => None,
        }
    }

    fn trace_output(&self, node: &LogicalPlan, index: usize) -> Option<String> {
        let (table, field) = node.schema().qualified_field(index);
        let in_table = |scan: &TableScan| {
            self.0.lock().get(&(scan.table_name.table().into(), field.name().clone())).cloned()
        };
        match node {
            _ if *field.data_type() != DataType::Utf8 => None,
            LogicalPlan::TableScan(scan) => in_table(scan),
            LogicalPlan::Projection(projection) => match &*projection.input {
                // The key of a partition, which its own files lack.
                LogicalPlan::TableScan(scan)
                    if scan.source.schema().index_of(field.name()).is_err() =>
                {
                    in_table(scan).or_else(|| self.trace_operand(node, &projection.expr[index]))
                }
                _ => self.trace_operand(node, &projection.expr[index]),
            },
            LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
                node.inputs().into_iter().find_map(|input| self.trace_output(input, index))
            }
            _ => self.trace_operand(node, &Expr::Column(Column::from((table, field)))),
        }
    }
}

fn ordered_operands(expr: &Expr) -> Vec<&Expr> {
    use Operator::{Gt, GtEq, Lt, LtEq};
    let (name, arguments, order): (_, _, &[SortExpr]) = match expr {
        Expr::BinaryExpr(binary) if matches!(binary.op, Lt | LtEq | Gt | GtEq) => {
            return vec![&binary.left, &binary.right];
        }
        Expr::Between(between) => return vec![&between.expr, &between.low, &between.high],
        Expr::ScalarFunction(call) => (call.name(), &call.args, &[]),
        Expr::AggregateFunction(call) => {
            (call.func.name(), &call.params.args, &call.params.order_by)
        }
        Expr::WindowFunction(call) => (call.fun.name(), &call.params.args, &call.params.order_by),
        _ => return Vec::new(),
    };
    let arguments = arguments.iter().filter(|_| ORDERING_FUNCTIONS.contains(&name));
    arguments.chain(order.iter().map(|key| &key.expr)).collect()
}
