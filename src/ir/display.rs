//! Describes pipelines to the people who read `EXPLAIN ANALYZE`.

use std::fmt::{self, Display, Formatter};

use super::expr::{Expr, Op};
use super::program::{Pipeline, Source, Step};

/// The label of the outermost call that has one.
fn label(expr: &Expr) -> Option<&'static str> {
    let own = if let Op::Call(function) = expr.op { function.label } else { None };
    own.or_else(|| expr.args.iter().find_map(label))
}

fn step_name(step: &Step) -> Option<&str> {
    match step {
        Step::Repeat(_) => Some("grouping sets"),
        _ => label(step.leading_expr()?),
    }
}

impl Display for Pipeline {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.source {
            Source::Host(input) => write!(f, "input {input}"),
            Source::Stage(_) => f.write_str("stored rows"),
            Source::Table(rows) => write!(f, "{rows} cached rows"),
            Source::Rows(rows) => write!(f, "{rows} row numbers"),
            Source::Spilled => f.write_str("spilled rows"),
        }?;
        self.steps.iter().filter_map(step_name).try_for_each(|name| write!(f, " -> {name}"))
    }
}
