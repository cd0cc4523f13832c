//! Finds the tables that a statement's queries read.

use std::ptr;

use datafusion::common::{DataFusionError, Result};
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{
    Ident, ObjectName, Query, TableAlias, TableFactor, TableFunctionArgs, VisitorMut,
};

use crate::strict::{Flow, Statement};

/// A table, a path or a call of a table function, after `FROM` or `JOIN`.
pub struct Table<'a> {
    pub name: &'a mut ObjectName,
    pub args: &'a mut Option<TableFunctionArgs>,
    pub alias: &'a mut Option<TableAlias>,
}

impl Table<'_> {
    /// As the statement gives it, without its alias.
    pub fn text(&self) -> String {
        let Some(TableFunctionArgs { args, .. }) = &self.args else { return self.name.to_string() };
        format!(
            "{}({})",
            self.name,
            Vec::from_iter(args.iter().map(ToString::to_string)).join(", ")
        )
    }

    /// Its name, if that has one part.
    pub fn bare_name(&self) -> Option<&Ident> {
        self.name.0.first().filter(|_| self.name.0.len() == 1)?.as_ident()
    }

    /// Gives it this alias, unless it has one.
    pub fn alias_or(&mut self, name: Ident) -> &mut TableAlias {
        self.alias.get_or_insert(TableAlias { explicit: true, name, columns: Vec::new(), at: None })
    }
}

/// In lower case, unless it is quoted.
pub fn normalized(name: &Ident) -> String {
    IdentNormalizer::new(true).normalize(name.clone())
}

/// It leaves out the names of `WITH` queries, and the table that an `UPDATE` or `DELETE` writes.
pub fn for_each_table(
    statement: &mut Statement,
    call: impl FnMut(Table) -> Result<()>,
) -> Result<()> {
    statement.visit(&mut Tables { call, scopes: Vec::new() })
}

struct Tables<F> {
    call: F,
    /// The `WITH` queries of each query around the visitor.
    scopes: Vec<Vec<WithQuery>>,
}

struct WithQuery {
    name: String,
    body: *const Query,
    /// Unless it is recursive, only after its own body.
    is_visible: bool,
}

impl<F: FnMut(Table) -> Result<()>> VisitorMut for Tables<F> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> Flow {
        let named = query.with.iter().flat_map(|with| {
            with.cte_tables.iter().map(|table| WithQuery {
                name: normalized(&table.alias.name),
                body: &*table.query,
                is_visible: with.recursive,
            })
        });
        self.scopes.push(named.collect());
        Flow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> Flow {
        self.scopes.pop();
        for named in self.scopes.last_mut().into_iter().flatten() {
            named.is_visible |= ptr::eq(named.body, query);
        }
        Flow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> Flow {
        let TableFactor::Table { name, args, alias, .. } = factor else {
            return Flow::Continue(());
        };
        let table = Table { name, args, alias };
        let name = table.bare_name().filter(|_| table.args.is_none()).map(normalized);
        let is_meant = |named: &WithQuery| named.is_visible && Some(&named.name) == name.as_ref();
        if self.scopes.is_empty() || self.scopes.iter().flatten().any(is_meant) {
            return Flow::Continue(());
        }
        (self.call)(table).map_or_else(Flow::Break, Flow::Continue)
    }
}
