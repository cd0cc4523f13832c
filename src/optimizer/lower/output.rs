//! Chooses what stands for each of the result's columns on its way to the host, which restores it.

use arrow::array::BinaryArray;

use super::late_materialization::{Column, resident_read, transposed, with_columns};
use super::pipelines::Pipelines;
use crate::column::Type;
use crate::ir::{CONVERT, Expr, Interval, Op};
use crate::optimizer::keys::stored_type;

const SIGNED: [Type; 5] = [Type::I8, Type::I16, Type::I32, Type::I64, Type::I128];

/// Returns what to download, and the entries of each column that has become dictionary codes.
pub fn encode_output(input: Pipelines) -> (Pipelines, Vec<Option<BinaryArray>>) {
    let encode = |column: Column| match coded(&column) {
        Some((codes, entries)) => (codes, Some(entries)),
        None => (narrowed(column), None),
    };
    let (columns, dictionaries): (Vec<_>, _) = transposed(&input).into_iter().map(encode).unzip();
    (with_columns(input, &columns), dictionaries)
}

fn coded(column: &Column) -> Option<(Column, BinaryArray)> {
    let (resident, codes) = resident_read(column)?;
    let entries = resident.statistics.entries.clone()?;
    Interval::below(resident.rows).fits(Type::U16).then(|| (converted(codes, Type::U16), entries))
}

fn narrowed(column: Column) -> Column {
    let ty = column.iter().map(narrow_type).max_by_key(|ty| ty.bytes());
    converted(column, ty.expect("there is a pipeline"))
}

/// Only a cached column goes by its range alone. A literal may change that of any other value, and
/// should seldom change a kernel.
fn narrow_type(value: &Expr) -> Type {
    let (ty, range) = (value.ty, value.properties.range);
    let is_narrower =
        |other: Type| SIGNED.contains(&ty) && SIGNED.contains(&other) && other.bytes() < ty.bytes();
    match &value.op {
        Op::Cached(_) | Op::Null => {
            let fits = |&other: &Type| is_narrower(other) && range.is_some_and(|it| it.fits(other));
            SIGNED.into_iter().find(fits).unwrap_or(ty)
        }
        Op::Call(function) if **function == CONVERT && is_narrower(value.args[0].ty) => {
            value.args[0].ty
        }
        _ => stored_type(ty, range, false),
    }
}

fn converted(column: Column, ty: Type) -> Column {
    column.into_iter().map(|value| value.converted(ty)).collect()
}
