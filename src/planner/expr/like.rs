//! Translates LIKE. A pattern of plain text between percent signs becomes a search for its parts.

use crate::column::Type;
use crate::functions::predicates::{LIKE, LIKE_PARTS};
use crate::ir::{Expr, Literal, Op, Scalar};

/// Each part is a search of its own in the kernel.
const MOST_PARTS: usize = 6;

pub fn translate(text: Expr, pattern: Expr) -> Expr {
    let literal = |part: &[u8]| {
        Expr::leaf(Type::Text, Op::Literal(Literal::Known(Scalar::Text(part.into()))))
    };
    if let Op::Literal(Literal::Known(Scalar::Text(bytes))) = &pattern.op
        && !bytes.iter().any(|byte| b"_\\".contains(byte))
        && let parts = Vec::from_iter(bytes.split(|&byte| byte == b'%'))
        && let [prefix, inner @ .., suffix] = &parts[..]
        && parts.len() <= MOST_PARTS
    {
        let inner = inner.iter().filter(|part| !part.is_empty());
        let parts = [prefix, suffix].into_iter().chain(inner).map(|part| literal(part));
        return Expr::call(
            &LIKE_PARTS,
            Type::Bool,
            Vec::from_iter([text].into_iter().chain(parts)),
        );
    }
    Expr::call(&LIKE, Type::Bool, [text, pattern])
}
