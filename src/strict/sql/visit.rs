//! Runs a `sqlparser` visitor over one of DataFusion's statements.

use std::ops::ControlFlow;

use datafusion::error::{DataFusionError, Result};
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement};
use datafusion::sql::sqlparser::ast::{VisitMut, VisitorMut};

pub type Flow = ControlFlow<DataFusionError>;

pub fn visit(
    statement: &mut Statement,
    visitor: &mut impl VisitorMut<Break = DataFusionError>,
) -> Result<()> {
    let flow = match statement {
        Statement::Statement(statement) => statement.visit(visitor),
        Statement::Explain(explain) => return visit(&mut explain.statement, visitor),
        Statement::CopyTo(CopyToStatement { source: CopyToSource::Query(query), .. }) => {
            query.visit(visitor)
        }
        Statement::CreateExternalTable(table) => {
            table.columns.visit(visitor).break_value().map_or(Ok(()), Err)?;
            table.constraints.visit(visitor).break_value().map_or(Ok(()), Err)?;
            table.order_exprs.visit(visitor)
        }
        Statement::CopyTo(_) | Statement::Reset(_) => return Ok(()),
    };
    flow.break_value().map_or(Ok(()), Err)
}
