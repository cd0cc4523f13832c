//! Finds the columns that a set of queries reads, from their plans.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::empty::EmptyTable;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionContext;

use super::generate::{self, TABLES};
use super::queries::{self, Query};

/// The names of the columns, for each table that is read at all.
pub struct ReadColumns(BTreeMap<String, BTreeSet<String>>);

impl ReadColumns {
    pub async fn by_queries(numbers: &[u8]) -> Result<Self> {
        let ctx = SessionContext::new_with_config(queries::session_config());
        for name in TABLES {
            ctx.register_table(name, Arc::new(EmptyTable::new(generate::schema(name))))?;
        }
        let mut read = BTreeMap::<_, BTreeSet<_>>::new();
        for &number in numbers {
            let plan = ctx.sql(&Query::new(number, 1.0).sql).await?.into_optimized_plan()?;
            plan.apply_with_subqueries(|node| {
                if let LogicalPlan::TableScan(scan) = node {
                    let names = scan.projected_schema.fields().iter().map(|f| f.name().clone());
                    read.entry(scan.table_name.table().to_owned()).or_default().extend(names);
                }
                Ok(TreeNodeRecursion::Continue)
            })?;
        }
        Ok(Self(read))
    }

    /// In the table's order. `None` if no query reads it.
    pub fn of(&self, table: &str) -> Option<Vec<&str>> {
        let (read, schema) = (self.0.get(table)?, generate::schema(table));
        let names = schema.fields().iter().filter_map(|field| read.get(field.name()));
        Some(names.map(String::as_str).collect())
    }
}
