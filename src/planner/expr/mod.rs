//! DataFusion's physical expressions, translated into the IR.

mod arithmetic;
mod cast;
mod like;
mod literal;
mod translator;

pub use translator::{MAX_TERMS, Translator, keeps_zeros_apart};
