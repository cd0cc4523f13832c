//! Describes pipelines to the people who read `EXPLAIN ANALYZE` and the log.

use std::fmt::{self, Display, Formatter};

use super::expr::Op;
use super::function::Function;
use super::program::{Addressing, Pipeline, Sink, Source, Stage, Step};

/// The first of these that a step calls gives it its name.
const NAMES: [(Function, &str); 7] = [
    (Function::HASHED_ROWS, "hash probe"),
    (Function::ONLY_ROW, "direct probe"),
    (Function::SORTED_ROW, "sorted probe"),
    (Function::SORTED_ROWS, "sorted probe"),
    (Function::RUN_END, "sorted groups"),
    (Function::NOTE_RANK, "top-k"),
    (Function::HAS_BIT, "bitmap test"),
];

impl Step {
    fn name(&self) -> Option<&str> {
        let calls = |function| {
            self.leading_expr()
                .is_some_and(|expr| expr.any(&mut |part| part.op == Op::Call(function)))
        };
        let known = NAMES.iter().find(|(function, _)| calls(*function));
        known.map(|(_, name)| *name).or(match self {
            Self::Repeat(_) => Some("grouping sets"),
            _ => None,
        })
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
        self.steps.iter().filter_map(Step::name).try_for_each(|name| write!(f, " -> {name}"))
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
