//! All that a query's physical plan depends on.
//!
//! It has the logical plan, not the SQL, so views, functions and names are resolved anew each time.

use std::sync::{Arc, Weak};

use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::empty::EmptyTable;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, Volatility};

use super::cache::as_resident;
use super::plan_slot::PlanSlot;
use super::table::ResidentTable;

pub struct PlanKey {
    plan: LogicalPlan,
    /// Equal plans may scan different tables, and have timestamps of different zones.
    tables: Vec<Weak<ResidentTable>>,
    literal_types: Vec<DataType>,
    /// While this holds them, a change copies them.
    options: Arc<ConfigOptions>,
    /// The address of each rule and of the planner, and what keeps that from being used again.
    rules: Vec<(usize, Box<dyn Send + Sync>)>,
}

impl PlanKey {
    /// `None` if the same plan could give another answer later.
    pub fn of(state: &SessionState, plan: &LogicalPlan) -> Result<Option<Self>> {
        let (mut tables, mut literal_types) = (Vec::new(), Vec::new());
        let go_on_if =
            |it| Ok(if it { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop });
        let visited = plan.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node {
                let table = source_as_provider(&scan.source).ok().as_ref().and_then(as_resident);
                let Some(table) = table else { return go_on_if(false) };
                tables.push(Arc::downgrade(&table));
            }
            go_on_if(only_reads(node))?.visit_children(|| {
                node.apply_expressions(|expr| {
                    expr.apply(|term| {
                        literal_types.extend(term.as_literal().map(|value| value.data_type()));
                        go_on_if(is_immutable(term))
                    })
                })
            })
        })?;
        if visited == TreeNodeRecursion::Stop || tables.is_empty() {
            return Ok(None);
        }
        let rules = (state.analyzer().rules.iter().map(identity))
            .chain(state.analyzer().function_rewrites().iter().map(identity))
            .chain(state.optimizers().iter().map(identity))
            .chain(state.physical_optimizers().iter().map(identity))
            .chain([identity(state.query_planner())]);
        let (plan, options) = (plan.clone(), Arc::clone(state.config().options()));
        Ok(Some(Self { plan, tables, literal_types, options, rules: rules.collect() }))
    }

    /// The same key, which keeps no table alive, and a slot that its tables close.
    pub fn into_entry(self) -> Result<(Self, Arc<PlanSlot>)> {
        let slot = Arc::default();
        self.tables.iter().filter_map(Weak::upgrade).for_each(|table| table.plans.add(&slot));
        let plan = self.plan.transform_up_with_subqueries(|node| match node {
            LogicalPlan::TableScan(mut scan) => {
                scan.source = provider_as_source(Arc::new(EmptyTable::new(scan.source.schema())));
                Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
            }
            other => Ok(Transformed::no(other)),
        });
        Ok((Self { plan: plan?.data, ..self }, slot))
    }
}

impl PartialEq for PlanKey {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.options, &other.options)
            && self.tables.iter().map(Weak::as_ptr).eq(other.tables.iter().map(Weak::as_ptr))
            && self.literal_types == other.literal_types
            && self.plan == other.plan
            && self.rules.iter().map(|rule| rule.0).eq(other.rules.iter().map(|rule| rule.0))
    }
}

fn identity<T: ?Sized + Send + Sync + 'static>(item: &Arc<T>) -> (usize, Box<dyn Send + Sync>) {
    (Arc::as_ptr(item).addr(), Box::new(Arc::downgrade(item)))
}

fn only_reads(node: &LogicalPlan) -> bool {
    use LogicalPlan::*;
    !matches!(
        node,
        Statement(_)
            | Explain(_)
            | Analyze(_)
            | Extension(_)
            | Dml(_)
            | Ddl(_)
            | Copy(_)
            | DescribeTable(_)
            | RecursiveQuery(_)
    )
}

fn is_immutable(term: &Expr) -> bool {
    let volatility = match term {
        Expr::ScalarFunction(call) => call.func.signature().volatility,
        Expr::AggregateFunction(call) => call.func.signature().volatility,
        Expr::WindowFunction(call) => call.fun.signature().volatility,
        Expr::HigherOrderFunction(call) => call.func.signature().volatility,
        Expr::ScalarVariable(..) | Expr::Placeholder(_) => Volatility::Stable,
        _ => Volatility::Immutable,
    };
    volatility == Volatility::Immutable
}
