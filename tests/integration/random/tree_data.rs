//! Random tables whose keys `a` and `b` are laid out in each way that the planner looks for.

use std::sync::Arc;

use datafusion::arrow::array::*;

use super::Dice;

/// More distinct strings than a dictionary holds, and more groups than the first slots do.
const LARGE: usize = 66_000;

#[derive(Clone, Copy, Debug)]
enum Layout {
    Gapless,
    SortedWithGaps,
    Shuffled,
    Sparse,
    SortedWithRuns,
    RepeatingWithNulls,
    AllNull,
}

fn keys(dice: &mut Dice, rows: usize) -> Int64Array {
    use Layout::*;
    let unique = [Gapless, SortedWithGaps, Shuffled, Sparse];
    let layout = match dice.below(30) {
        // Repeats would multiply a large table's rows at each join.
        _ if rows == LARGE => dice.pick(&unique),
        0 => AllNull,
        1..12 => dice.pick(&[SortedWithRuns, RepeatingWithNulls]),
        _ => dice.pick(&unique),
    };
    let first = dice.pick(&[0, 0, 1, -7]);
    let mut last = first;
    let mut ascend = |by: usize| {
        last += by as i64;
        Some(last)
    };
    let key = |row: usize| match layout {
        Gapless | Shuffled => Some(first + row as i64),
        SortedWithGaps => ascend(1 + dice.below(3)),
        SortedWithRuns => ascend(dice.pick(&[0, 0, 1, 2])),
        RepeatingWithNulls => (!dice.one_in(6)).then(|| first + dice.below(rows / 2 + 1) as i64),
        // Some are small, so that they meet the other layouts' keys.
        Sparse => Some(match row {
            1 => i64::MIN,
            2 => i64::MAX,
            _ if row.is_multiple_of(3) => row as i64,
            _ => (row as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) as i64,
        }),
        AllNull => None,
    };
    let mut keys: Vec<_> = (0..rows).map(key).collect();
    if matches!(layout, Shuffled | Sparse) {
        (1..rows).for_each(|row| keys.swap(row, dice.below(row + 1)));
    }
    keys.into()
}

fn values<T>(dice: &mut Dice, rows: usize, value: impl Fn(&mut Dice) -> T) -> Vec<Option<T>> {
    let has_nulls = dice.one_in(2);
    (0..rows).map(|_| (!(has_nulls && dice.one_in(8))).then(|| value(dice))).collect()
}

/// The keys, then `n`, `tag`, `note`, `price` and `day`. Each `note` is different.
pub fn table(dice: &mut Dice, may_be_large: bool) -> RecordBatch {
    let rows = match dice.below(16) {
        0 | 1 if may_be_large => LARGE,
        2 => dice.below(2),
        _ => dice.pick(&[9, 40, 40, 200, 700]),
    };
    let words = ["", "red", "green", "dark red", "red and green", "é"];
    let note = |row| format!("{} note {row}", dice.pick(&words));
    let notes = StringArray::from_iter_values((0..rows).map(note));
    let unit = dice.pick(&[1, 1, 1, 10i128.pow(24)]);
    let prices = values(dice, rows, |dice| (dice.below(2000) as i128 - 500) * unit);
    let columns: [(_, ArrayRef); 7] = [
        ("a", Arc::new(keys(dice, rows))),
        ("b", Arc::new(keys(dice, rows))),
        ("n", Arc::new(Int64Array::from(values(dice, rows, |dice| dice.below(9) as i64 - 2)))),
        ("tag", Arc::new(StringArray::from(values(dice, rows, |dice| dice.pick(&words))))),
        ("note", Arc::new(notes)),
        ("price", Arc::new(Decimal128Array::from(prices).with_precision_and_scale(30, 2).unwrap())),
        (
            "day",
            Arc::new(Date32Array::from(values(dice, rows, |dice| dice.below(999) as i32 - 99))),
        ),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true)))
        .unwrap()
}
