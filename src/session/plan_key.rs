//! All that a query's physical plan depends on.
//!
//! It has the logical plan, not the SQL, so views, functions and names are resolved anew each time.

use std::sync::{Arc, Weak};

use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::empty::EmptyTable;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, Volatility};

use super::cache::as_resident;
use super::plan_slot::PlanSlot;
use super::state_key::StateKey;
use super::table::ResidentTable;

pub struct PlanKey {
    plan: LogicalPlan,
    /// Equal plans may scan different tables, and have timestamps of different zones.
    tables: Vec<Weak<ResidentTable>>,
    literal_types: Vec<DataType>,
    state: StateKey,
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
        Ok(Some(Self { plan: plan.clone(), tables, literal_types, state: StateKey::of(state) }))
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
        self.tables.iter().map(Weak::as_ptr).eq(other.tables.iter().map(Weak::as_ptr))
            && self.literal_types == other.literal_types
            && self.plan == other.plan
            && self.state == other.state
    }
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
