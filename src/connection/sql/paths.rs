//! Paths in place of tables: `FROM 'data/*.parquet'` and `FROM read_csv('t.txt', delim = ';')`.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{Result, TableReference, plan_datafusion_err, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, Ident, ObjectName, TableFactor, Value,
};

use super::parameters::{Parameters, value_of};
use super::tables::{Table, normalized};
use crate::files::{FileOptions, FileSource, Format, stem};

const READERS: [(&str, Format); 3] =
    [("read_csv", Format::Csv), ("read_json", Format::Json), ("read_parquet", Format::Parquet)];

pub enum Relation {
    /// A string is a path, if no table has that name.
    Named(TableReference, Option<FileSource>),
    Files(FileSource),
    /// One of DataFusion's own table functions.
    Function,
}

impl Relation {
    pub fn of(table: &Table, options: &FileOptions, parameters: &Parameters) -> Result<Self> {
        let Some(call) = &table.args else {
            let string = table.bare_name().filter(|name| name.quote_style == Some('\''));
            let source = string.map(|path| FileSource::new(path.value.as_ref(), options));
            return Ok(Self::Named(
                object_name_to_table_reference(table.name.clone(), true)?,
                source,
            ));
        };
        let function = table.bare_name().map(normalized).unwrap_or_default();
        let Some(&(_, format)) = READERS.iter().find(|(name, _)| *name == function) else {
            return Ok(Self::Function);
        };
        let arguments = call.args.iter().map(split_argument).collect::<Option<Vec<_>>>();
        let Some([(None, path), named @ ..]) = arguments.as_deref() else {
            return plan_err!("{function} takes a path or a pattern, and then options by name");
        };
        let mut source = FileSource::new(text_of(path, parameters)?.as_ref(), options);
        source.format = Some(format);
        for (name, value) in named {
            let name =
                name.ok_or_else(|| plan_datafusion_err!("{function} takes only one path"))?;
            source.options.set(&normalized(name), &text_of(value, parameters)?)?;
        }
        Ok(Self::Files(source))
    }
}

/// Its name, if it has one, and its value.
fn split_argument(argument: &FunctionArg) -> Option<(Option<&Ident>, &Expr)> {
    match argument {
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => {
            Some((Some(name), value))
        }
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(match expr {
            Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => match &**left {
                Expr::Identifier(name) => (Some(name), &**right),
                _ => (None, expr),
            },
            _ => (None, expr),
        }),
        _ => None,
    }
}

fn text_of(expr: &Expr, parameters: &Parameters) -> Result<String> {
    match if let Expr::Value(literal) = expr { &literal.value } else { &Value::Null } {
        Value::SingleQuotedString(text) | Value::Number(text, _) => Ok(text.clone()),
        Value::Boolean(value) => Ok(value.to_string()),
        Value::Placeholder(name) => Ok(value_of(name, parameters)?.to_string()),
        _ => plan_err!("a path or an option must be a string, a number, a boolean or a parameter"),
    }
}

/// The tables of one statement's paths, each with its default alias, by the text that gave it.
#[derive(Debug, Default)]
pub struct Paths(HashMap<String, (String, Arc<dyn TableProvider>)>);

impl Paths {
    pub fn insert(&mut self, text: String, path: &Path, table: Arc<dyn TableProvider>) {
        let stem = stem(path).to_lowercase();
        let is_name = !stem.is_empty() && !stem.contains(['*', '?', '[']);
        self.0.insert(text.clone(), (if is_name { stem } else { text }, table));
    }

    /// Makes a path or a call one plain name, which this planner will know.
    pub fn rename(&self, table: &mut Table) {
        let text = table.text();
        let Some((alias, _)) = self.0.get(&text) else { return };
        (*table.name, *table.args) = (ObjectName::from(vec![Ident::new(text)]), None);
        table.alias_or(Ident::with_quote('"', alias));
    }
}

impl RelationPlanner for Paths {
    fn plan_relation(
        &self,
        relation: TableFactor,
        _: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        if let TableFactor::Table { name, alias, args: None, .. } = &relation
            && let Some((text, (_, table))) = self.0.get_key_value(&name.to_string())
        {
            let source = provider_as_source(Arc::clone(table));
            let scan = LogicalPlanBuilder::scan(TableReference::bare(&**text), source, None)?;
            let planned = PlannedRelation::new(scan.build()?, alias.clone());
            return Ok(RelationPlanning::Planned(Box::new(planned)));
        }
        Ok(RelationPlanning::Original(Box::new(relation)))
    }
}
