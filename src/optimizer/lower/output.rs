//! Chooses what stands for each of the result's columns on its way to the host, which restores it.

use arrow::array::BinaryArray;

use super::late_materialization::{Column, resident_read, transposed, with_columns};
use super::pipelines::Pipelines;
use crate::column::Type;
use crate::ir::{CONVERT, Expr, Interval, Op};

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

/// A computed value is narrowed less than a stored one: a literal may change its range, and should
/// seldom change a kernel.
fn narrowed(column: Column) -> Column {
    let is_stored = |value: &Expr| {
        matches!(value.op, Op::Cached(_) | Op::Null) || value.op == Op::Call(&CONVERT)
    };
    let types: &[Type] = match column[0].ty {
        Type::I32 | Type::I64 | Type::I128 if column.iter().all(is_stored) => {
            &[Type::I8, Type::I16, Type::I32, Type::I64]
        }
        Type::I128 => &[Type::I64],
        _ => &[],
    };
    let fits = |ty| column.iter().all(|value| value.properties.range.is_some_and(|it| it.fits(ty)));
    match types.iter().find(|&&ty| fits(ty)) {
        Some(&ty) => converted(column, ty),
        None => column,
    }
}

fn converted(column: Column, ty: Type) -> Column {
    column.into_iter().map(|value| value.converted(ty)).collect()
}
