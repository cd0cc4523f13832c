//! What must be fixed or refused between SQL's text and its plan.

mod clauses;
mod depth;
mod growth;
mod operands;
mod set_operations;
mod subqueries;
mod visit;
mod windows;
mod writes;

use datafusion::common::tree_node::TransformedResult;
use datafusion::common::{Constraints, DataFusionError, Result, TableReference};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::sql::parser::{self, DFParserBuilder};
use datafusion::sql::sqlparser::ast::{self, SetExpr, VisitorMut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{TokenWithSpan, Tokenizer};

pub use visit::Flow;
use visit::visit;

/// The stack that threads need to plan and run any [`Statement`]. Give it to the runtime's threads,
/// and to the one that blocks on it. Only what a query touches of it takes memory.
pub const STACK_BYTES: usize = 64 << 20;

/// The parser builds `a + b + ...` in a loop, but drops it by recursion.
const STACK_BYTES_PER_TOKEN: usize = 256;

/// A statement of SQL, for a session from [`configure`](super::configure).
///
/// ```
/// use datafusion::execution::SessionStateBuilder;
/// use datafusion::prelude::SessionContext;
/// use datafusion_cuda::strict::{self, Statement};
///
/// # #[tokio::main] async fn main() -> datafusion::error::Result<()> {
/// let builder = strict::configure(SessionStateBuilder::new().with_default_features());
/// let ctx = SessionContext::new_with_state(builder.build());
/// for statement in Statement::parse_all("VALUES (1), (1), (1) EXCEPT ALL VALUES (1)")? {
///     let plan = statement.plan(&ctx.state()).await?;
///     assert_eq!(ctx.execute_logical_plan(plan).await?.count().await?, 2);
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct Statement(parser::Statement);

impl Statement {
    /// Parses statements with semicolons between them. It fails if any is too deep.
    pub fn parse_all(sql: &str) -> Result<Vec<Self>> {
        Self::parse_tokens(tokenize(sql)?)
    }

    pub(crate) fn parse_tokens(tokens: Vec<TokenWithSpan>) -> Result<Vec<Self>> {
        stacker::grow(STACK_BYTES + tokens.len() * STACK_BYTES_PER_TOKEN, || {
            let statements = DFParserBuilder::new(tokens).build()?.parse_statements();
            let checked = |mut statement| {
                visit(&mut statement, &mut depth::Depth::default()).map(|()| Self(statement))
            };
            statements.map_err(depth::reword_parser_limit)?.into_iter().map(checked).collect()
        })
    }

    pub(crate) fn visit(
        &mut self,
        visitor: &mut impl VisitorMut<Break = DataFusionError>,
    ) -> Result<()> {
        visit(&mut self.0, visitor)
    }

    pub(crate) fn is_explain(&self) -> bool {
        matches!(self.0, parser::Statement::Explain(_))
    }

    /// Whether it only gives rows. `SELECT INTO` makes a table, and `WITH` may start a write.
    pub(crate) fn is_query(&self) -> bool {
        let parser::Statement::Statement(statement) = &self.0 else { return false };
        let ast::Statement::Query(query) = &**statement else { return false };
        match &*query.body {
            SetExpr::Select(select) => select.into.is_none(),
            SetExpr::Query(_) | SetExpr::SetOperation { .. } | SetExpr::Values(_) => true,
            _ => false,
        }
    }

    /// The tables that it reads or writes.
    pub(crate) fn tables(&self, state: &SessionState) -> Result<Vec<TableReference>> {
        state.resolve_table_references(&self.0)
    }

    /// The plan to give to `SessionContext::execute_logical_plan`. The statements before this one
    /// must have run.
    pub async fn plan(mut self, state: &SessionState) -> Result<LogicalPlan> {
        visit(&mut self.0, &mut windows::NamedWindows::new(state))?;
        visit(&mut self.0, &mut depth::AliasedCalls { state, depth: 0 })?;
        visit(&mut self.0, &mut clauses::Clauses(state))?;
        let plan = operands::plan(self.0, state).await?;
        growth::check(&plan)?;
        let plan = plan.transform_up_with_subqueries(subqueries::fix)?;
        if plan.transformed {
            growth::check(&plan.data)?;
        }
        let plan =
            plan.data.transform_up_with_subqueries(set_operations::count_duplicates).data()?;
        writes::check(without_constraints(plan), state).await
    }
}

pub fn tokenize(sql: &str) -> Result<Vec<TokenWithSpan>> {
    Ok(Tokenizer::new(&GenericDialect, sql).tokenize_with_location().map_err(ParserError::from)?)
}

/// Nothing checks a `PRIMARY KEY` or `UNIQUE`, so the optimizer must not skip work on their word.
fn without_constraints(mut plan: LogicalPlan) -> LogicalPlan {
    let constraints = match &mut plan {
        LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table)) => &mut table.constraints,
        LogicalPlan::Ddl(DdlStatement::CreateExternalTable(table)) => &mut table.constraints,
        _ => return plan,
    };
    *constraints = Constraints::default();
    plan
}
