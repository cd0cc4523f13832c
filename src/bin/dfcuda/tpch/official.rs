//! The TPC's published answers for scale 1, whose numbers have two decimals.

use anyhow::{Result, anyhow};
use datafusion_cuda::harness::{Answer, Cell};
use tpchgen::q_and_a::answers_sf1;

/// A final `??` in a field stands for two digits that are not known.
pub fn rows(query: u8) -> Vec<Vec<String>> {
    let table = answers_sf1::answer(query.into()).unwrap_or_default();
    let fields = |line: &str| line.split('|').map(|field| field.trim().to_owned()).collect();
    let mut rows: Vec<Vec<String>> = table.trim().lines().skip(1).map(fields).collect();
    if query == 11 {
        // tpchgen's copy has lost the last two digits of every part key: 129760 reads 1297.
        rows.iter_mut().for_each(|row| row[0] += "??");
    }
    rows
}

pub fn check(answer: &Answer, rows: &[Vec<String>]) -> Result<()> {
    let checked = answer.check_rows(rows, |cell, official| rounds_to(cell, official));
    checked.map_err(|difference| anyhow!("the answer is not the official one: {difference}"))
}

/// A value with more decimals than the official one was computed, and TPC-H lets a sum be off
/// by 100 and a ratio by 1%, after rounding to cents. Both limits are applied to both.
fn rounds_to(cell: &Cell, official: &str) -> bool {
    let text = match cell {
        Cell::Null => return false,
        Cell::Float(float) => format!("{float:.6}"),
        Cell::Exact(text) => text.trim().to_owned(),
    };
    let decimals = |number: &str| number.split_once('.').map_or(0, |(_, digits)| digits.len());
    match (text.parse::<f64>(), official.parse::<f64>()) {
        (Ok(ours), Ok(theirs)) if decimals(&text) > 2 => {
            ((ours * 100.0).round() / 100.0 - theirs).abs() <= (theirs.abs() / 100.0).min(100.0)
        }
        (Ok(ours), Ok(theirs)) => ours == theirs,
        _ if official.ends_with("??") => {
            text.get(..text.len().saturating_sub(2)) == official.strip_suffix("??")
        }
        _ => text == official,
    }
}

#[test]
fn the_check_has_tpchs_tolerances() {
    use datafusion::arrow::{array::record_batch, datatypes as arrow_schema};
    let agrees = |key: &str, value: f64| {
        let batch = record_batch!(("key", Utf8, [key]), ("value", Float64, [value])).unwrap();
        check(&Answer::new(&batch.schema(), &[batch], None).unwrap(), &rows(11)[..1]).is_ok()
    };
    assert!(agrees("129760 ", 17_538_456.86 + 99.0));
    assert!(!agrees("129760", 17_538_456.86 + 101.0));
    assert!(!agrees("129860", 17_538_456.86));
}
