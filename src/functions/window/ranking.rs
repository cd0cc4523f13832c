//! The window functions that go by a row's place in its partition.

use datafusion::functions_window::cume_dist::CumeDist;
use datafusion::functions_window::ntile::Ntile;
use datafusion::functions_window::rank::Rank;
use datafusion::functions_window::row_number::RowNumber;
use datafusion::logical_expr::WindowUDF;

use super::positions::{minus, plus, position, shifted};
use super::{WindowCall, WindowFunction, is};
use crate::column::Type;
use crate::functions::arithmetic::{DIVIDE, MODULO, MULTIPLY};
use crate::functions::refusal::Supported;
use crate::ir::{Expr, Interval, WindowColumn};

pub const FUNCTIONS: &[WindowFunction] = &[
    entry(is::<RowNumber>, |call| from_one(offset(call, position()))),
    entry(
        |udf| is_rank(udf, Rank::basic),
        |call| from_one(offset(call, call.over.peers.own().begin)),
    ),
    entry(|udf| is_rank(udf, Rank::dense_rank), dense_rank),
    entry(|udf| is_rank(udf, Rank::percent_rank), percent_rank),
    entry(is::<CumeDist>, |call| fraction(offset(call, call.over.peers.own().end), size(call))),
    entry(is::<Ntile>, ntile),
];

const fn entry(
    is: fn(&WindowUDF) -> bool,
    implementation: fn(&WindowCall) -> Supported<WindowColumn>,
) -> WindowFunction {
    WindowFunction { is, arguments: |_| Ok(Vec::new()), implementation }
}

fn is_rank(udf: &WindowUDF, rank: fn() -> Rank) -> bool {
    udf.inner().downcast_ref() == Some(&rank())
}

/// From the start of the row's partition.
fn offset(call: &WindowCall, position: Expr) -> Expr {
    minus(position, call.over.partitions.own().begin).within(Interval::of_type(Type::U32))
}

fn size(call: &WindowCall) -> Expr {
    offset(call, call.over.partitions.own().end)
}

fn from_one(offset: Expr) -> Supported<WindowColumn> {
    Ok(WindowColumn::Value(shifted(offset, 1).converted(Type::U64)))
}

fn fraction(part: Expr, whole: Expr) -> Supported<WindowColumn> {
    let operands = [part, whole].map(|count| count.converted(Type::F64));
    Ok(WindowColumn::Value(Expr::call(&DIVIDE, Type::F64, operands)))
}

fn dense_rank(call: &WindowCall) -> Supported<WindowColumn> {
    let (peers, first) = (call.over.peers, call.over.partitions.own().begin);
    from_one(minus(peers.at(position()), peers.at(first)).within(Interval::of_type(Type::U32)))
}

fn percent_rank(call: &WindowCall) -> Supported<WindowColumn> {
    let one = Expr::number(Type::I64, 1);
    let others = shifted(size(call), -1).if_else(one.clone().less_than(size(call)), one);
    fraction(offset(call, call.over.peers.own().begin), others)
}

/// The first buckets have a row more, if the rows do not divide evenly.
fn ntile(call: &WindowCall) -> Supported<WindowColumn> {
    let buckets = Expr::number(Type::I64, call.integer(0, 1)?.min(u32::MAX.into()));
    let row = offset(call, position());
    let [rows, large] =
        [&DIVIDE, &MODULO].map(|it| Expr::call(it, Type::I64, [size(call), buckets.clone()]));
    let positive = Some(Interval::new(1, u32::MAX.into()));
    let quotient = |a, b: Expr| Expr::call(&DIVIDE, Type::I64, [a, b.within(positive)]);
    let in_large = Expr::call(&MULTIPLY, Type::I64, [large.clone(), shifted(rows.clone(), 1)]);
    let later = plus(large, quotient(minus(row.clone(), in_large.clone()), rows.clone()));
    let bucket = quotient(row.clone(), shifted(rows, 1)).if_else(row.less_than(in_large), later);
    from_one(bucket.within(Interval::of_type(Type::U32)))
}
