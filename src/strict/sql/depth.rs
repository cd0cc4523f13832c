//! Refuses a statement whose text is nested or repeated too much to be planned.

use std::collections::HashMap;
use std::ptr;

use datafusion::common::{DataFusionError, plan_datafusion_err};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{self, ObjectName, Query, SetExpr, TableFactor, VisitorMut};
use datafusion::sql::sqlparser::parser::ParserError;

use super::visit::Flow;

const MAX_DEPTH: usize = 1000;
/// Tables, `SELECT`s and the like in a statement's text.
const MAX_PARTS: usize = 1000;
const MAX_ALIASED_CALLS: usize = 16;

/// The parser has a limit of its own on what it parses by recursion.
pub fn reword_parser_limit(error: DataFusionError) -> DataFusionError {
    match error.find_root() {
        DataFusionError::SQL(cause, _) if **cause == ParserError::RecursionLimitExceeded => {
            plan_datafusion_err!(
                "brackets or subqueries are nested too deeply. Name the inner ones with WITH"
            )
        }
        _ => error,
    }
}

/// Measures a statement before anything else recurses over it, and could overflow the stack.
#[derive(Default)]
pub struct Depth {
    depth: usize,
    /// The parts of the statement so far, or of the `WITH` query that is being visited.
    parts: usize,
    /// Each `WITH` query that is yet to be left, and the count from before it.
    open: HashMap<*const Query, (String, usize)>,
    /// The parts of those that have been left. The planner copies them for each use.
    named: HashMap<String, usize>,
}

impl Depth {
    fn add_parts(&mut self, parts: usize) -> Flow {
        self.parts += parts;
        if self.parts > MAX_PARTS {
            return Flow::Break(plan_datafusion_err!(
                "a statement has over {MAX_PARTS} tables and SELECTs, with a WITH query counted for \
                 each use. Keep a part of it with CREATE TABLE AS"
            ));
        }
        Flow::Continue(())
    }
}

impl VisitorMut for Depth {
    type Break = DataFusionError;

    fn pre_visit_expr(&mut self, _: &mut ast::Expr) -> Flow {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Flow::Break(plan_datafusion_err!(
                "an expression is over {MAX_DEPTH} deep. Write a long OR as IN (...), or group its \
                 terms in brackets"
            ));
        }
        Flow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &mut ast::Expr) -> Flow {
        self.depth -= 1;
        Flow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> Flow {
        if let Some((_, before)) = self.open.get_mut(&ptr::from_ref(query)) {
            *before = std::mem::take(&mut self.parts);
        }
        for table in query.with.iter().flat_map(|with| &with.cte_tables) {
            self.open.insert(&*table.query, (table.alias.name.value.to_lowercase(), 0));
        }
        self.add_parts(query.pipe_operators.len())?;
        let mut bodies = vec![&*query.body];
        while let Some(body) = bodies.pop() {
            match body {
                SetExpr::SetOperation { left, right, .. } => bodies.extend([&**left, right]),
                _ => self.add_parts(1)?,
            }
        }
        Flow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> Flow {
        if let Some((name, before)) = self.open.remove(&ptr::from_ref(query)) {
            let parts = self.named.entry(name).or_default();
            *parts = std::mem::replace(&mut self.parts, before).max(*parts);
        }
        Flow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, _: &mut TableFactor) -> Flow {
        self.add_parts(1)
    }

    fn pre_visit_relation(&mut self, table: &mut ObjectName) -> Flow {
        let name = table.0.last().and_then(|part| part.as_ident());
        let parts = name.and_then(|name| self.named.get(&name.value.to_lowercase()));
        self.add_parts(parts.copied().unwrap_or(0))
    }
}

/// The name of a call by an alias, such as `pow`, quotes its arguments with their own names. So it
/// doubles with each such call inside, before there is a plan to check.
pub struct AliasedCalls<'a> {
    pub state: &'a SessionState,
    pub depth: usize,
}

impl<'a> AliasedCalls<'a> {
    /// The function's own name, if `expr` calls it by an alias.
    fn canonical_name(&self, expr: &ast::Expr) -> Option<&'a str> {
        let ast::Expr::Function(call) = expr else { return None };
        let written = call.name.to_string().to_lowercase();
        Some(self.state.scalar_functions().get(&written)?.name()).filter(|name| *name != written)
    }
}

impl VisitorMut for AliasedCalls<'_> {
    type Break = DataFusionError;

    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> Flow {
        let Some(name) = self.canonical_name(expr) else { return Flow::Continue(()) };
        self.depth += 1;
        if self.depth > MAX_ALIASED_CALLS {
            return Flow::Break(plan_datafusion_err!(
                "over {MAX_ALIASED_CALLS} nested calls use a function's alias. Call {name} by that name"
            ));
        }
        Flow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> Flow {
        self.depth -= usize::from(self.canonical_name(expr).is_some());
        Flow::Continue(())
    }
}
