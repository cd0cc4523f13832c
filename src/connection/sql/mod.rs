//! From a statement's text to DataFusion's plan. What DataFusion lacks is rewritten into what it has.

mod functions;
mod names;
mod parameters;
mod paths;
mod plan;
mod statement;
mod tables;
mod words;

pub use names::is_query;
pub use plan::Sql;
pub use statement::{Action, Statement};
