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

use std::{panic, thread};

use datafusion::common::tree_node::TransformedResult;
use datafusion::common::{Constraints, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::sql::parser::{self, DFParserBuilder};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::Tokenizer;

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
        let tokens = Tokenizer::new(&GenericDialect, sql).tokenize_with_location();
        let tokens = tokens.map_err(ParserError::from)?;
        let parser =
            thread::Builder::new().stack_size(STACK_BYTES + tokens.len() * STACK_BYTES_PER_TOKEN);
        let parse = || {
            let statements = DFParserBuilder::new(tokens).build()?.parse_statements();
            let checked = |mut statement| {
                visit(&mut statement, &mut depth::Depth::default()).map(|()| Self(statement))
            };
            statements.map_err(depth::reword_parser_limit)?.into_iter().map(checked).collect()
        };
        thread::scope(|scope| {
            parser.spawn_scoped(scope, parse)?.join().unwrap_or_else(|e| panic::resume_unwind(e))
        })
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
