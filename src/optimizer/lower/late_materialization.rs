//! Chooses what stands for a column while it is stored: a narrower number, a dictionary code, or
//! the number of a cached row, whose values are fetched only when they are used.

use std::sync::Arc;

use super::pipelines::Pipelines;
use crate::column::{ResidentColumn, Type};
use crate::functions::intrinsics::NORMALIZE_ZERO;
use crate::ir::{Expr, Op, ValueProperties, intern};
use crate::optimizer::keys::stored_type;

/// With more columns than this, a row's number is cheaper to store than they are.
const MAX_VALUES_OF_A_ROW: usize = 3;

/// A column, as each of the pipelines gives it.
pub type Column = Vec<Expr>;

/// For a join's build side, or a sort. Returns what to store, and the columns as expressions over that. No
/// cached string is stored.
pub fn defer_payload(input: Pipelines) -> (Pipelines, Vec<Expr>) {
    let columns = transposed(&input);
    let reads: Vec<_> = columns.iter().filter_map(table_read).collect();
    let is_late = |(column, row): &&(Arc<ResidentColumn>, Column)| {
        let siblings = reads.iter().filter(|(_, other)| other == row).count();
        column.ty == Type::Text || siblings > MAX_VALUES_OF_A_ROW
    };
    let late_rows = Vec::from_iter(reads.iter().filter(is_late).map(|(_, row)| row));
    let mut stored = Vec::new();
    let restored = columns.iter().map(|column| store(column, &late_rows, &mut stored)).collect();
    (with_columns(input, &stored), restored)
}

/// The same for group keys, which are the first `count` columns; the others follow the stored keys.
/// A row's number stands for all its columns if one of the keys is unique to it.
pub fn defer_keys(input: Pipelines, count: usize) -> (Pipelines, Vec<Expr>) {
    let mut keys = transposed(&input);
    let others = keys.split_off(count);
    let reads = keys.iter().flat_map(|key| [resident_read(key), table_read(key)]).flatten();
    let reads: Vec<_> = reads.collect();
    let is_late = |(column, row): &&(Arc<ResidentColumn>, Column)| {
        let has_sibling = reads.iter().any(|other| other.1 == *row && other.0 != *column);
        column.statistics.is_unique && (has_sibling || column.ty == Type::Text)
    };
    let late_rows = Vec::from_iter(reads.iter().filter(is_late).map(|(_, row)| row));
    let mut stored = Vec::new();
    let restored = keys.iter().map(|key| store(key, &late_rows, &mut stored));
    let restored = restored.map(|key| match key.ty {
        Type::F32 | Type::F64 => Expr::call(&NORMALIZE_ZERO, key.ty, [key]),
        _ => key,
    });
    let restored = restored.collect();
    (with_columns(input, &[stored, others].concat()), restored)
}

pub fn transposed(Pipelines(pipelines): &Pipelines) -> Vec<Column> {
    let column = |at: usize| pipelines.iter().map(|p| p.columns[at].clone()).collect();
    (0..pipelines[0].columns.len()).map(column).collect()
}

pub fn with_columns(mut input: Pipelines, columns: &[Column]) -> Pipelines {
    for (at, pipeline) in input.0.iter_mut().enumerate() {
        pipeline.columns = columns.iter().map(|column| column[at].clone()).collect();
    }
    input
}

/// Adds what stands for `column` to `stored`, and returns the expression that restores it. The
/// columns of `late_rows` are fetched again from their table.
fn store(column: &Column, late_rows: &[&Column], stored: &mut Vec<Column>) -> Expr {
    let (ty, read) = (column[0].ty, resident_read(column));
    if let Some((resident, row)) = &read
        && (late_rows.contains(&row) || ty == Type::Text && resident.statistics.is_unique)
    {
        return Expr::new(ty, Op::Cached(Arc::clone(resident)), [store(row, late_rows, stored)]);
    }
    let properties = column.iter().map(|value| value.properties).reduce(ValueProperties::or);
    let narrow = stored_type(ty, properties.and_then(|all| all.range), read.is_some());
    let narrowed = column.iter().map(|value| value.clone().converted(narrow)).collect();
    Expr::column(narrow, intern(stored, narrowed)).converted(ty)
}

/// The resident column and its row, if every pipeline reads that column or gives NULL.
pub fn resident_read(column: &Column) -> Option<(Arc<ResidentColumn>, Column)> {
    let Op::Cached(resident) = &column.iter().find(|value| value.op != Op::Null)?.op else {
        return None;
    };
    let row = |value: &Expr| match &value.op {
        Op::Cached(other) if other == resident => Some(value.args[0].clone()),
        Op::Null => Some(Expr::null(Type::U32)),
        _ => None,
    };
    Some((Arc::clone(resident), column.iter().map(row).collect::<Option<_>>()?))
}

/// As [`resident_read`], but of a dictionary's codes rather than its entries.
fn table_read(column: &Column) -> Option<(Arc<ResidentColumn>, Column)> {
    let (resident, row) = resident_read(column)?;
    resident_read(&row).filter(|_| resident.ty == Type::Text).or(Some((resident, row)))
}
