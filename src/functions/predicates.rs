//! The device functions for `LIKE` and `IS NOT DISTINCT FROM`.

use crate::ir::Selectivity::{Equality, Pattern};
use crate::ir::{Function, device_functions};

device_functions! {
    NOT_DISTINCT = Function { selectivity: Equality, ..Function::never_null("not_distinct") };
    LIKE = Function { selectivity: Pattern, ..Function::strict("like") };
    /// `LIKE` for plain text between percent signs. It takes the prefix, the suffix, then the rest.
    LIKE_PARTS = Function { name: "like_parts", ..LIKE };
}
