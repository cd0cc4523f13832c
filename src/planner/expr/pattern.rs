//! Translates `LIKE`, `ILIKE` and the operators that match regular expressions.

use crate::column::Type;
use crate::functions::intrinsics::{LIKE, LIKE_PARTS};
use crate::functions::text::regex::is_match;
use crate::functions::{Refusal, Supported};
use crate::ir::Expr;

/// Each part of a LIKE pattern is a search of its own in the kernel.
const MAX_PARTS: usize = 6;

/// A pattern of plain text between percent signs becomes a search for its parts.
pub fn like(text: Expr, pattern: Expr) -> Expr {
    if let Some(bytes) = pattern.as_text()
        && !bytes.iter().any(|byte| b"_\\".contains(byte))
        && let parts = Vec::from_iter(bytes.split(|&byte| byte == b'%'))
        && let [prefix, inner @ .., suffix] = &parts[..]
        && parts.len() <= MAX_PARTS
    {
        let inner = inner.iter().filter(|part| !part.is_empty());
        let parts = [prefix, suffix].into_iter().chain(inner).map(|part| Expr::text(part));
        return Expr::call(&LIKE_PARTS, Type::Bool, [vec![text], parts.collect()].concat());
    }
    Expr::call(&LIKE, Type::Bool, [text, pattern])
}

/// `to_regex` is given the pattern, which must be a literal.
pub fn regex(text: Expr, pattern: &Expr, to_regex: impl FnOnce(&str) -> String) -> Supported<Expr> {
    let pattern = pattern.as_text().and_then(|bytes| str::from_utf8(bytes).ok());
    let test = pattern.and_then(|pattern| is_match(text, &to_regex(pattern)));
    test.ok_or_else(|| Refusal("a pattern is not a literal, or has no small automaton".into()))
}
