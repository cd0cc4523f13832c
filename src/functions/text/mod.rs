//! Strings that a kernel makes, and the tables that the host prepares for its functions of strings.

mod args;
pub mod build;
mod captures;
pub mod cast;
mod letter_case;
pub mod regex;
pub mod regexp_replace;
