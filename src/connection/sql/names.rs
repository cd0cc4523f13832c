//! Lets a statement name a column in any case. DataFusion compares names exactly, so each table gets
//! an alias whose columns are spelled as the statement spells them: `FROM t AS t ("amount", "Shop")`.

use std::collections::{BTreeSet, HashMap, HashSet};

use arrow::datatypes::Schema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{self, DdlStatement, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, Query, Select, SelectItem, SetExpr, SetQuantifier, TableAliasColumnDef, VisitorMut,
};

use super::tables::{Table, normalized};
use super::words::Words;
use crate::strict::{Flow, Statement};

#[derive(Default)]
pub struct Names {
    /// The names in expressions, by the table's that comes before them.
    qualified: HashMap<String, BTreeSet<String>>,
    in_expressions: BTreeSet<String>,
    /// All the words but `aliases`: `USING` and `EXCLUDE` name columns too.
    anywhere: BTreeSet<String>,
    /// The names that select lists give.
    aliases: HashSet<String>,
    /// A natural join, like `UNION BY NAME`, compares columns that the statement never names.
    folds_all: bool,
    /// The tables' own spelling of each name in lower case.
    originals: HashMap<String, String>,
}

impl Names {
    pub fn new(statement: &mut Statement, words: &Words, state: &SessionState) -> Result<Self> {
        let mut names = Self::default();
        if state.config_options().sql_parser.enable_ident_normalization {
            statement.visit(&mut names)?;
            let others = words.spelled.iter().filter(|word| !names.aliases.contains(*word));
            names.anywhere = others.cloned().collect();
            names.folds_all |= words.spelled.contains("natural");
        }
        Ok(names)
    }

    pub fn respell(&mut self, table: &mut Table, schema: &Schema) {
        let own_name = table.name.0.last().and_then(|part| part.as_ident());
        let name = match &table.alias {
            Some(alias) => Some(&alias.name).filter(|_| alias.columns.is_empty()),
            None => own_name,
        };
        let Some(name) = name.cloned() else { return };
        let columns = Vec::from_iter(schema.fields().iter().map(|field| field.name().clone()));
        let qualifier = normalized(&name);
        let spellings =
            Vec::from_iter(columns.iter().map(|it| self.spelling(it, &qualifier, &columns)));
        for (column, spelling) in columns.iter().zip(&spellings) {
            if *spelling == column.to_ascii_lowercase() {
                // Where tables differ, lower case stays.
                let original = self.originals.entry(spelling.clone()).or_insert(column.clone());
                if original != column {
                    original.clone_from(spelling);
                }
            }
        }
        if spellings != columns {
            let quoted =
                |name| TableAliasColumnDef { name: Ident::with_quote('"', name), data_type: None };
            table.alias_or(name).columns = spellings.into_iter().map(quoted).collect();
        }
    }

    /// The surest use of the name decides. Among those, an exact match comes first.
    fn spelling(&self, column: &str, qualifier: &str, columns: &[String]) -> String {
        let is_alike = |other: &&String| other.eq_ignore_ascii_case(column);
        let uses =
            self.qualified.get(qualifier).into_iter().chain([&self.in_expressions, &self.anywhere]);
        let mut spellings =
            uses.filter_map(|names| names.get(column).or_else(|| names.iter().find(is_alike)));
        let folded = self.folds_all.then(|| column.to_ascii_lowercase());
        match spellings.next().cloned().or(folded) {
            Some(other) if other != column && columns.iter().filter(is_alike).count() == 1 => other,
            _ => column.into(),
        }
    }

    /// Gives the result's columns their tables' spelling back, where only SQL's folding changed it.
    pub fn restore(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        use DdlStatement::{CreateMemoryTable, CreateView};
        use LogicalPlan::{Copy, Ddl};
        let restore_input = |plan: LogicalPlan| {
            plan.map_children(|rows| self.restore(rows).map(Transformed::yes)).data()
        };
        match &plan {
            Copy(copy) if copy.partition_by.is_empty() => return restore_input(plan),
            Ddl(CreateMemoryTable(_) | CreateView(_)) => return restore_input(plan),
            _ if !is_query(&plan) => return Ok(plan),
            _ => {}
        }
        let (columns, schema) = (plan.schema().columns(), plan.schema().clone());
        let original = |name: &String| {
            let original = self.originals.get(name).filter(|_| !self.aliases.contains(name));
            original.filter(|original| !schema.has_column_with_unqualified_name(original))
        };
        if columns.iter().all(|column| original(&column.name).is_none()) {
            return Ok(plan);
        }
        let restored = columns.into_iter().map(|column| match original(&column.name) {
            Some(name) => {
                logical_expr::Expr::Column(column.clone()).alias_qualified(column.relation, name)
            }
            None => logical_expr::Expr::Column(column),
        });
        LogicalPlanBuilder::from(plan).project(restored)?.build()
    }
}

/// Whether it only gives rows of tables, and neither acts nor describes.
pub fn is_query(plan: &LogicalPlan) -> bool {
    use LogicalPlan::{Analyze, Copy, Ddl, DescribeTable, Dml, Explain, Statement};
    !matches!(
        plan,
        Analyze(_) | Copy(_) | Ddl(_) | DescribeTable(_) | Dml(_) | Explain(_) | Statement(_)
    )
}

fn unites_by_name(body: &SetExpr) -> bool {
    use SetQuantifier::{AllByName, ByName, DistinctByName};
    let SetExpr::SetOperation { set_quantifier, left, right, .. } = body else { return false };
    matches!(set_quantifier, ByName | AllByName | DistinctByName)
        || unites_by_name(left)
        || unites_by_name(right)
}

impl VisitorMut for Names {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> Flow {
        self.folds_all |= unites_by_name(&query.body);
        Flow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> Flow {
        for item in &select.projection {
            if let SelectItem::ExprWithAlias { alias, .. } = item {
                self.aliases.insert(normalized(alias));
            }
        }
        Flow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        match expr {
            Expr::Identifier(name) => self.in_expressions.extend([normalized(name)]),
            Expr::CompoundIdentifier(parts) => {
                if let [.., table, column] = &parts[..] {
                    self.qualified.entry(normalized(table)).or_default().insert(normalized(column));
                    self.in_expressions.insert(normalized(column));
                }
            }
            _ => {}
        }
        Flow::Continue(())
    }
}
