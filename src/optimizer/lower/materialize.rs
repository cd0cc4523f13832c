//! Chooses what stands for a flow's columns while they are stored: narrower numbers, dictionary
//! codes, and the number of a resident row instead of its values.

use std::sync::Arc;

use super::flow::Flow;
use crate::column::{ResidentColumn, Type};
use crate::ir::{Expr, Function, Op, intern};

/// With more columns than this, a row's number is cheaper to carry than they are.
const MOST_VALUES_OF_A_ROW: usize = 3;

/// A column, as each of the flow's pipelines gives it.
type Column = Vec<Expr>;

impl Flow {
    /// For a join's build side. Returns the flow to store, and the columns as expressions over it.
    pub fn defer_payload(self) -> (Self, Vec<Expr>) {
        let columns = self.transposed();
        let reads: Vec<_> = columns.iter().filter_map(table_read).collect();
        let is_late = |(column, row): &&(Arc<ResidentColumn>, Column)| {
            let siblings = reads.iter().filter(|(_, other)| other == row).count();
            column.ty == Type::Text || siblings > MOST_VALUES_OF_A_ROW
        };
        let late_rows = reads.iter().filter(is_late).map(|(_, row)| row.clone()).collect();
        self.carry(&columns, late_rows, |value| value)
    }

    /// For group keys, which are its first `count` columns; the others follow the stored keys. A
    /// row's number stands for all its columns if one of the keys is unique to it.
    pub fn defer_keys(self, count: usize) -> (Self, Vec<Expr>) {
        let mut keys = self.transposed();
        let others = keys.split_off(count);
        let reads = keys.iter().flat_map(|key| [resident_read(key), table_read(key)]).flatten();
        let reads: Vec<_> = reads.collect();
        let is_late = |(column, row): &&(Arc<ResidentColumn>, Column)| {
            let is_shared = reads.iter().any(|other| other.1 == *row && other.0 != *column);
            column.statistics.is_unique && (is_shared || column.ty == Type::Text)
        };
        let late_rows = reads.iter().filter(is_late).map(|(_, row)| row.clone()).collect();
        let (mut flow, keys) = self.carry(&keys, late_rows, |key| match key.ty {
            Type::F32 | Type::F64 => Function::ONE_ZERO.call(key.ty, [key]),
            _ => key,
        });
        for (at, pipeline) in flow.pipelines.iter_mut().enumerate() {
            pipeline.columns.extend(others.iter().map(|other| other[at].clone()));
        }
        (flow, keys)
    }

    fn transposed(&self) -> Vec<Column> {
        let column = |at: usize| self.pipelines.iter().map(|p| p.columns[at].clone()).collect();
        (0..self.pipelines[0].columns.len()).map(column).collect()
    }

    fn carry(
        mut self,
        columns: &[Column],
        late_rows: Vec<Column>,
        finish: fn(Expr) -> Expr,
    ) -> (Self, Vec<Expr>) {
        let mut carrier = Carrier { late_rows, stored: Vec::new() };
        let restored = columns.iter().map(|column| finish(carrier.carry(column))).collect();
        for (at, pipeline) in self.pipelines.iter_mut().enumerate() {
            pipeline.columns = carrier.stored.iter().map(|column| column[at].clone()).collect();
        }
        (self, restored)
    }
}

struct Carrier {
    late_rows: Vec<Column>,
    stored: Vec<Column>,
}

impl Carrier {
    fn carry(&mut self, column: &Column) -> Expr {
        let ty = column[0].ty;
        if let Some((resident, row)) = resident_read(column)
            && (self.late_rows.contains(&row) || ty == Type::Text && resident.statistics.is_unique)
        {
            return Expr::new(ty, Op::Fetch(resident), [self.carry(&row)]);
        }
        // A literal may change a computed range, and should seldom change a kernel.
        let fits =
            |narrow| column.iter().all(|e| e.properties.range.is_some_and(|r| r.fits(narrow)));
        let narrow = match ty {
            Type::I64 | Type::I128 if resident_read(column).is_some() && fits(Type::I32) => {
                Type::I32
            }
            Type::I128 if fits(Type::I64) => Type::I64,
            _ => ty,
        };
        let narrowed = column.iter().map(|value| value.clone().converted(narrow)).collect();
        Expr::column(narrow, intern(&mut self.stored, narrowed)).converted(ty)
    }
}

/// The resident column and its row, if every pipeline reads that column or gives NULL.
fn resident_read(column: &Column) -> Option<(Arc<ResidentColumn>, Column)> {
    let Op::Fetch(resident) = &column.iter().find(|value| value.op != Op::Null)?.op else {
        return None;
    };
    let row = |value: &Expr| match &value.op {
        Op::Fetch(other) if other == resident => Some(value.args[0].clone()),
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
