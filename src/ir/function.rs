//! What an expression must know of a function that it calls.

use arrow::error::ArrowError;

use super::properties::Interval;
use crate::column::Type;

/// Describes a device function in `kernels/dfcuda/sql`. Kernels rely on what it promises.
#[derive(derive_more::Debug)]
#[debug("{name}")]
pub struct Function {
    /// The device function's name, which also tells one descriptor from another.
    pub name: &'static str,
    /// The types that it is called with, for each of which the interpreter has an instruction:
    /// `result(parameters)`, or several of those with `;` between them.
    ///
    /// A word is a type's C++ name, `integer` (up to 64 bits), `float`, `number` or `any`, or a choice
    /// such as `u32|u64`. The same word is the same type throughout. `~integer`, `~number` and `~any` are
    /// for a function that goes by an integer's value alone, and so needs only the wide types. `fn` comes
    /// before a lambda's result, and `&` before a struct that is bound to the kernel.
    ///
    /// It is empty for the few that take any number of arguments, which the interpreter takes one by one.
    pub signature: &'static str,
    pub nulls: Nulls,
    /// Whether it can fail the query. If so, it takes the launch's status before its arguments.
    pub is_fallible: bool,
    /// Whether it takes memory from the launch's arena. It then counts as fallible, which keeps it in
    /// a step of its own.
    pub makes_text: bool,
    /// The range of the exact result, which counts only if it fits the result's type. Giving such a
    /// range promises that the call neither fails nor makes a NULL of its own.
    pub range: fn(Ranges) -> Option<Interval>,
    /// Makes the same promise for a result of this type that has no such range.
    pub is_safe: fn(Type, Ranges) -> bool,
    /// A cheaper form, which replaces the call if its range fits.
    pub unchecked: Option<Rewrite>,
    /// The error for `fail(status, "name")` in the device function.
    pub error: Option<fn() -> ArrowError>,
    pub selectivity: Selectivity,
    /// Whether it costs no more than a load, so that it can be repeated wherever it is used.
    pub is_trivial: bool,
    /// What `EXPLAIN ANALYZE` calls a step that has it.
    pub label: Option<&'static str>,
}

/// Gives the range of the argument at a position. Floats, strings and absent arguments have none.
pub type Ranges<'a> = &'a dyn Fn(usize) -> Option<Interval>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nulls {
    /// Exactly if an argument is NULL.
    Strict,
    Never,
    Unknown,
}

/// An expression over a call's arguments. Each call in it has the type of the one it replaces.
pub enum Rewrite {
    Argument(usize),
    Call(&'static Function, &'static [Rewrite]),
}

#[derive(Clone, Copy)]
pub enum Selectivity {
    Equality,
    Comparison,
    Pattern,
    Negation,
    Unknown,
}

impl Function {
    /// A function that never fails, and is NULL exactly if an argument is.
    pub const fn strict(name: &'static str, signature: &'static str) -> Self {
        Self {
            name,
            signature,
            nulls: Nulls::Strict,
            is_fallible: false,
            makes_text: false,
            range: |_| None,
            is_safe: |_, _| false,
            unchecked: None,
            error: None,
            selectivity: Selectivity::Unknown,
            is_trivial: false,
            label: None,
        }
    }

    pub const fn fallible(name: &'static str, signature: &'static str) -> Self {
        Self { is_fallible: true, ..Self::strict(name, signature) }
    }

    pub const fn making_text(name: &'static str, signature: &'static str) -> Self {
        Self { makes_text: true, ..Self::fallible(name, signature) }
    }

    pub const fn never_null(name: &'static str, signature: &'static str) -> Self {
        Self { nulls: Nulls::Never, ..Self::strict(name, signature) }
    }

    pub const fn nullable(name: &'static str, signature: &'static str) -> Self {
        Self { nulls: Nulls::Unknown, ..Self::strict(name, signature) }
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

macro_rules! device_functions {
    ($($(#[$doc:meta])* $name:ident = $function:expr;)*) => {
        $($(#[$doc])* pub const $name: Function = $function;)*
        pub const DEVICE_FUNCTIONS: &[Function] = &[$($name),*];
    };
}
pub(crate) use device_functions;

// The operators that `Expr`'s own methods call. All other descriptors are in `crate::functions`.
device_functions! {
    NOT = Function { selectivity: Selectivity::Negation, ..Function::strict("invert", "bool(bool)") };
    IS_NULL = Function { selectivity: Selectivity::Pattern, ..Function::never_null("is_null", "bool(~any)") };
    EQUAL = Function { selectivity: Selectivity::Equality, ..Function::strict("equal", "bool(~any, ~any)") };
    LESS = Function { selectivity: Selectivity::Comparison, ..Function::strict("less", "bool(~any, ~any)") };
    CONVERT = Function { range: |arg| arg(0), is_trivial: true, ..Function::strict("convert", "number|bool(~number)") };
    REINTERPRET = Function::strict("reinterpret", "f32|u32(u32|f32); f64|u64(u64|f64)");
}
