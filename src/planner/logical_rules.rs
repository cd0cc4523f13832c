//! Spares DataFusion's logical rules work that cannot change the plan that they end with.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExpressionPlacement, LogicalPlan, TableScanBuilder};
use datafusion::optimizer::{Optimizer, OptimizerConfig, OptimizerRule};

use crate::operators::{GpuConfig, GpuMode};

type Rule = Arc<dyn OptimizerRule + Send + Sync>;

/// It changes nothing unless DataFusion's own rules come first, since a user's may need any column.
pub fn speed_up_logical_rules(rules: &mut Vec<Rule>) {
    let stock = Optimizer::new().rules;
    if !rules.iter().take(stock.len()).map(|it| it.name()).eq(stock.iter().map(|it| it.name())) {
        return;
    }
    for rule in rules[..stock.len()].iter_mut().filter(|rule| rule.apply_order().is_none()) {
        let needs: fn(&Expr) -> bool = match rule.name() {
            "rewrite_set_comparison" => |expr| matches!(expr, Expr::SetComparison(_)),
            "extract_leaf_expressions" => {
                |expr| expr.placement() == ExpressionPlacement::MoveTowardsLeafNodes
            }
            _ => continue,
        };
        *rule = Arc::new(Guarded { rule: Arc::clone(rule), needs });
    }
    rules.insert(0, Arc::new(NarrowScans));
}

/// A rule that walks the plan itself, and would copy every node in search of a rare expression.
#[derive(Debug)]
struct Guarded {
    rule: Rule,
    needs: fn(&Expr) -> bool,
}

impl OptimizerRule for Guarded {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        match is_off(config) || any_expression(&plan, self.needs)? {
            true => self.rule.rewrite(plan, config),
            false => Ok(Transformed::no(plan)),
        }
    }
}

/// Drops the columns that no expression names. DataFusion does so in its last rule, so all the others
/// would first build and search schemas with every column of every joined table.
#[derive(Debug)]
struct NarrowScans;

impl OptimizerRule for NarrowScans {
    fn name(&self) -> &str {
        "narrow_scans"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let is_wide = |node: &LogicalPlan| {
            Ok(matches!(node, LogicalPlan::TableScan(scan) if scan.projection.is_none()))
        };
        if is_off(config) || !plan.exists(is_wide)? {
            return Ok(Transformed::no(plan));
        }
        let mut names = HashSet::new();
        any_expression(&plan, |expr| {
            if let Expr::Column(column) | Expr::OuterReferenceColumn(_, column) = expr {
                names.insert(column.name.clone());
            }
            false
        })?;
        plan.transform_down_with_subqueries(|node| match node {
            LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) => {
                node.map_children(|input| narrow(input, &names))
            }
            _ => Ok(Transformed::no(node)),
        })
    }
}

/// `plan`'s parent takes its columns by name, and not by position.
#[recursive::recursive]
fn narrow(plan: LogicalPlan, names: &HashSet<String>) -> Result<Transformed<LogicalPlan>> {
    match plan {
        LogicalPlan::TableScan(scan) if scan.projection.is_none() => {
            let fields = scan.projected_schema.fields();
            // A mark join takes its qualifier from a column, so one must stay.
            let kept = (0..fields.len()).filter(|&at| at == 0 || names.contains(fields[at].name()));
            let kept = Some(kept.collect());
            let scan = TableScanBuilder::from(scan).with_projection(kept).build()?;
            Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
        }
        LogicalPlan::Filter(_) | LogicalPlan::Join(_) | LogicalPlan::SubqueryAlias(_) => {
            let plan = plan.map_children(|input| narrow(input, names))?;
            if plan.transformed { plan.map_data(LogicalPlan::recompute_schema) } else { Ok(plan) }
        }
        _ => Ok(Transformed::no(plan)),
    }
}

/// At any depth, and in subqueries too.
fn any_expression(plan: &LogicalPlan, mut test: impl FnMut(&Expr) -> bool) -> Result<bool> {
    let mut visit = |expr: &Expr| match expr.exists(|part| Ok(test(part)))? {
        true => Ok(TreeNodeRecursion::Stop),
        false => Ok(TreeNodeRecursion::Continue),
    };
    let end = plan.apply_with_subqueries(|node| node.apply_expressions(&mut visit))?;
    Ok(end == TreeNodeRecursion::Stop)
}

fn is_off(config: &dyn OptimizerConfig) -> bool {
    GpuConfig::of(&config.options()).mode == GpuMode::Off
}
