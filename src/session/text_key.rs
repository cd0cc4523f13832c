//! What a query's logical plan depends on, so that the same text need not even be parsed again.

use std::ops::ControlFlow;
use std::sync::{Arc, Weak};

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, TableReference};
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{TableFactor, Visit, Visitor};

use super::cache::as_resident;
use super::state_key::StateKey;
use super::table::ResidentTable;

#[derive(PartialEq)]
pub struct TextKey {
    sql: String,
    state: StateKey,
}

impl TextKey {
    pub fn new(sql: &str, state: &SessionState) -> Self {
        Self { sql: sql.into(), state: StateKey::of(state) }
    }
}

/// `None` unless it is plain SQL that calls no table function, which may give another plan each time.
pub fn table_names(state: &SessionState, statement: &Statement) -> Option<Vec<TableReference>> {
    struct FindCalls;

    impl Visitor for FindCalls {
        type Break = ();

        fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<()> {
            match table {
                TableFactor::Function { .. } | TableFactor::Table { args: Some(_), .. } => {
                    ControlFlow::Break(())
                }
                _ => ControlFlow::Continue(()),
            }
        }
    }

    let Statement::Statement(plain) = statement else { return None };
    plain.visit(&mut FindCalls).continue_value()?;
    state.resolve_table_references(statement).ok()
}

/// The snapshot that each table name in a query meant.
pub struct Names(Vec<(TableReference, Weak<ResidentTable>)>);

impl Names {
    /// `None` unless `plan` scans cached tables by just the names that are `in_text`. A view, or a
    /// prepared statement, may come to mean something else over the same tables.
    pub fn of(plan: &LogicalPlan, in_text: &[TableReference]) -> Result<Option<Self>> {
        let mut scans = Vec::new();
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node {
                let table = source_as_provider(&scan.source).ok().as_ref().and_then(as_resident);
                scans.push(table.map(|table| (scan.table_name.clone(), Arc::downgrade(&table))));
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        let are_as_in_text = |scans: &Vec<(TableReference, _)>| {
            scans.iter().all(|(name, _)| in_text.contains(name))
                && in_text.iter().all(|name| scans.iter().any(|(other, _)| other == name))
        };
        Ok(scans.into_iter().collect::<Option<_>>().filter(are_as_in_text).map(Self))
    }

    pub async fn still_hold(&self, state: &SessionState) -> bool {
        for (name, meant) in &self.0 {
            let Ok(schema) = state.schema_for_ref(name.clone()) else { return false };
            let table = schema.table(name.table()).await.ok().flatten();
            if table
                .as_ref()
                .and_then(as_resident)
                .is_none_or(|it| Arc::as_ptr(&it) != meant.as_ptr())
            {
                return false;
            }
        }
        true
    }
}
