//! DataFusion's physical expressions, translated into the IR.

mod arithmetic;
mod cast;
mod function;
mod like;
mod literal;
mod translator;

pub use arithmetic::{digits, power_of_ten};
pub use cast::check_precision;
pub use translator::{MAX_TERMS, Translator, check_same_type, keeps_zeros_apart};
