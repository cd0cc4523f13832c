//! Plans a statement that DataFusion's parser knows.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;

use super::functions::Functions;
use super::names::Names;
use super::parameters::{self, Parameters};
use super::paths::{Paths, Relation};
use super::tables::for_each_table;
use super::words::Words;
use crate::connection::catalog::Catalog;
use crate::connection::error::Result;
use crate::files::{FileOptions, FileSource};
use crate::strict;

#[derive(Debug)]
pub struct Sql(pub strict::Statement);

impl Sql {
    pub async fn plan(
        self,
        catalog: &Catalog,
        options: &FileOptions,
        words: &Words,
        parameters: &Parameters,
    ) -> Result<LogicalPlan> {
        let (Self(mut statement), ctx) = (self, &catalog.ctx);
        let mut state = ctx.state();
        for table in statement.tables(&state)? {
            catalog.refresh(&table, &words.folded).await?;
        }

        // A visitor cannot wait, so the tables are looked up between two passes.
        let mut relations = HashMap::new();
        for_each_table(&mut statement, |table| {
            relations.insert(table.text(), Relation::of(&table, options, parameters)?);
            Ok(())
        })?;
        let (mut schemas, mut paths) = (HashMap::new(), Paths::default());
        for (text, relation) in relations {
            let source: FileSource = match relation {
                Relation::Function => continue,
                Relation::Files(source) => source,
                Relation::Named(name, otherwise) => {
                    match (ctx.table_provider(name).await, otherwise) {
                        (Ok(table), _) => {
                            schemas.insert(text, table.schema());
                            continue;
                        }
                        (Err(_), Some(source)) => source,
                        (Err(_), None) => continue,
                    }
                }
            };
            let path = source.path.clone();
            let table = catalog.table_at(&text, source, &words.folded).await?;
            schemas.insert(text.clone(), table.schema());
            paths.insert(text, &path, table);
        }
        let mut names = Names::new(&mut statement, words, &state)?;
        for_each_table(&mut statement, |mut table| {
            if let Some(schema) = schemas.get(&table.text()) {
                paths.rename(&mut table);
                names.respell(&mut table, schema);
            }
            Ok(())
        })?;
        state.register_relation_planner(Arc::new(paths))?;

        statement.visit(&mut Functions::default())?;
        parameters::bind(&mut statement, parameters, &mut state)?;
        Ok(names.restore(statement.plan(&state).await?)?)
    }
}
