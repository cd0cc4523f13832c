//! Chooses how rows go into a table.
//!
//! Rows with few distinct keys are combined and then merged. If the keys are many, also relative
//! to the table's own, it is rebuilt segment by segment. Otherwise rows are combined in small batches.

use super::combine::{combine_and_merge, insert_halving};
use super::rebuild::rebuild_with;
use super::table::RawTable;
use crate::error::Result;
use crate::table::args::Pairs;

/// Inserts all pairs, growing as needed. If it runs out of space, the error says how many first
/// rows are in.
///
/// # Safety
/// `pairs` points to that many keys and values of the table's types, on the table's stream.
pub unsafe fn insert(table: &mut RawTable, pairs: Pairs) -> Result<()> {
    let in_order = table.layout.follows_order();
    // SAFETY: the caller's promise covers each batch of `pairs`.
    insert_halving(table, pairs, |table, batch| unsafe {
        if combine_and_merge(table, batch, in_order)? {
            return Ok(true);
        }
        let rebuilds = rebuild_pays(table, batch.len());
        if rebuilds {
            rebuild_with(table, batch)?;
        }
        Ok(rebuilds)
    })
}

/// A rebuild saves about twice as much on each new row as it spends on each old key, and 16 times
/// as much as it spends on each slot.
fn rebuild_pays(table: &RawTable, rows: usize) -> bool {
    !table.indices_in_use && rows >= table.len / 2 + table.slot_count() / 16
}
