//! The device functions that the engine itself calls, and no SQL function names.
//!
//! Some give a list of rows, a bitmap or nothing at all, whatever type their call has.

use crate::column::Type;
use crate::ir::Selectivity::{Equality, Pattern};
use crate::ir::{Expr, Function, device_functions};

device_functions! {
    // Predicates.
    NOT_DISTINCT = Function { selectivity: Equality, ..Function::never_null("not_distinct") };
    LIKE = Function { selectivity: Pattern, ..Function::strict("like") };
    /// `LIKE` for plain text between percent signs. It takes the prefix, the suffix, then the rest.
    LIKE_PARTS = Function { name: "like_parts", ..LIKE };

    // Keys.
    HASH = Function::strict("hash");
    HASH_WITH_NULLS = Function::never_null("hash_with_nulls");
    NORMALIZE_ZERO = Function::strict("normalize_zero");
    OFFSET_WITHIN = Function::nullable("offset_within");
    BIT_FIELD = Function::strict("bit_field");
    BIT_IS_CLEAR = Function::never_null("bit_is_clear");

    // Bitmaps and arrays.
    SET_BIT = Function::never_null("set_bit");
    HAS_BIT = labelled("has_bit", "bitmap test");
    PUT = Function::never_null("put");
    GET = Function { is_trivial: true, ..Function::strict("get") };

    // Joins.
    HASHED_ROWS = labelled("hashed_rows", "hash probe");
    ONLY_ROW = labelled("only_row", "direct probe");
    SORTED_ROW = labelled("sorted_row", "sorted probe");
    SORTED_ROWS = labelled("sorted_rows", "sorted probe");
    FIRST_MATCH = Function::nullable("first_match");
    MARKS_OF = Function::never_null("marks_of");
    RECORD_PROBE = Function::never_null("record_probe");
    NOT_IN_IS_UNKNOWN = Function::never_null("not_in_is_unknown");

    // Groups that are runs in a sorted column.
    RUN_END = labelled("run_end", "sorted groups");
    RUN_SUM = Function::never_null("run_sum");
    RUN_MIN = Function::never_null("run_min");
    RUN_MAX = Function::never_null("run_max");

    // The inputs and results of accumulators.
    INVERT_BITS = Function::strict("invert_bits");
    TAG_LOW = Function::nullable("tag_low");
    TAG_HIGH = Function::nullable("tag_high");
    UNTAG = Function::nullable("untag");
    WEIGHTED = Function::nullable("weighted");
    WEIGHTED_SQUARE = Function::nullable("weighted_square");
    SQUARED_DEVIATIONS = Function::nullable("squared_deviations");

    // Top-k.
    ORDINAL = Function::strict("ordinal_of");
    RECORD_RANK = labelled("record_rank", "top-k");
    RAISE_THRESHOLD = Function::never_null("raise_threshold");
}

const fn labelled(name: &'static str, label: &'static str) -> Function {
    Function { label: Some(label), ..Function::never_null(name) }
}

pub fn set_bit(bitmap: &Expr, index: Expr) -> Expr {
    Expr::call(&SET_BIT, Type::Bool, [bitmap.clone(), index])
}

pub fn has_bit(bitmap: &Expr, index: Expr) -> Expr {
    Expr::call(&HAS_BIT, Type::Bool, [bitmap.clone(), index])
}
