//! Describes pipelines to the people who read `EXPLAIN ANALYZE` and the log.

use std::fmt::{self, Display, Formatter};

use super::expr::{Expr, Op};
use super::program::{Addressing, Pipeline, Sink, Source, Stage, Step};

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
            Source::Rows(rows) => write!(f, "{rows} places"),
            Source::Spilled => f.write_str("spilled rows"),
        }?;
        self.steps.iter().filter_map(step_name).try_for_each(|name| write!(f, " -> {name}"))
    }
}

impl Display for Sink {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Output { .. } | Self::Spill => "host",
            Self::Bounds(_) => "dynamic filter",
            Self::Build => "hash table",
            Self::Discard { .. } => "bitmaps and arrays",
            Self::Aggregate(state) => match state.addressing {
                Addressing::Single => "one group",
                Addressing::Numbered => "numbered groups",
                Addressing::Direct(_) => "direct groups",
                Addressing::Hashed { .. } => "hashed groups",
            },
        })
    }
}

impl Display for Stage {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let pipelines = Vec::from_iter(self.pipelines.iter().map(Pipeline::to_string));
        write!(f, "{} -> {}", pipelines.join(", "), self.sink)
    }
}
