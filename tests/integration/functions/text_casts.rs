//! Casts between strings, and decimals or floats.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, Decimal128Array, Float32Array, Float64Array, Int64Array, RecordBatch,
};
use datafusion::error::DataFusionError::ArrowError;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::new_strings::with_strings;
use super::{check_all, check_on_cpu, each, interpreted};
use crate::expressions::{check, pair, select};
use crate::support::{Pair, Run};

fn rng() -> TestRng {
    TestRng::from_seed(RngAlgorithm::ChaCha, &[1; 32])
}

fn digits(rng: &mut TestRng, most: u32) -> String {
    let count = rng.next_u32() % (most + 1);
    (0..count).map(|_| char::from(b"00123455678999"[rng.next_u32() as usize % 14])).collect()
}

/// Each string by itself gives the same value or the same kind of error.
async fn check_each(strings: &[String], types: &[&str]) {
    for string in strings {
        let pair = interpreted(with_strings(Pair::new(), [string])).await;
        for cast in each(&["CAST(s AS #)"], types) {
            let sql = select(&[&cast]);
            let Err(expected) = Run::new(&pair.stock, &sql).await else {
                check(&pair, &[&cast]).await;
                continue;
            };
            let error = Run::new(&pair.gpu, &sql).await.err();
            let error = error.unwrap_or_else(|| panic!("{cast} of {string:?} did not fail"));
            let [ours, theirs] = [&error, &expected].map(|error| match error.find_root() {
                ArrowError(error, _) => std::mem::discriminant(error.as_ref()),
                other => panic!("{other}"),
            });
            assert_eq!(ours, theirs, "{cast} of {string:?}: {error}, not {expected}");
        }
    }
}

fn split(strings: &str) -> Vec<String> {
    strings.split('|').map(String::from).collect()
}

#[tokio::test]
async fn decimals_to_strings() {
    let narrow = ["arrow_cast(rate, 'Decimal32(6, 4)')", "CAST(small AS DECIMAL(5, 0))"];
    let casts = each(&["CAST(# AS TEXT)"], &[&["price", "rate", "huge"][..], &narrow].concat());
    check_all(&pair(), &[casts]).await;

    // Arrow cuts the digits of a value that is too large for its precision.
    let powers = (0..39).flat_map(|exponent| [-1, 0, 1].map(|off| 10i128.pow(exponent) + off));
    let values =
        Vec::from_iter(powers.chain([i128::MAX]).flat_map(|it| [it, -it]).chain([i128::MIN]));
    for (precision, scale) in [(38, 0), (38, 38), (38, 19), (5, 5), (5, 2), (1, 0)] {
        let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..values.len() as i64));
        let decimals =
            Decimal128Array::from(values.clone()).with_precision_and_scale(precision, scale);
        let rows = RecordBatch::try_from_iter([("id", ids), ("d", Arc::new(decimals.unwrap()))]);
        let pair = interpreted(Pair::new()).await;
        pair.register("t", vec![vec![rows.unwrap()]]);
        check(&pair, &["CAST(d AS TEXT)"]).await;
    }
}

#[tokio::test]
async fn floats_to_their_shortest_strings() {
    check_all(&pair(), &[each(&["CAST(# AS TEXT)"], &["f32", "f64", "plain"])]).await;

    let mut rng = rng();
    let twos = (0..2047).map(|exponent| f64::from_bits(exponent << 52));
    let tens = (-324..309).map(|exponent| format!("1e{exponent}").parse().unwrap());
    let mut wide =
        Vec::from_iter(twos.chain(tens).flat_map(|it: f64| [it.next_down(), it, it.next_up()]));
    let mut narrow = Vec::from_iter(wide.iter().map(|&it| it as f32));
    for count in 0..3000 {
        // Few bits make ties between two shortest strings.
        let short = f64::from(rng.next_u32() >> 8) * 0.5f64.powi(count % 40 - 5);
        let round = format!("{}e{}", rng.next_u32() % 1000, count % 50 - 25).parse().unwrap();
        let whole = (rng.next_u64() >> 11) as f64 / 8.0;
        wide.extend([
            f64::from_bits(rng.next_u64()),
            short,
            round,
            whole,
            f64::from_bits(count as u64),
        ]);
        let narrowed = [short as f32, round as f32, (short as f32).next_up()];
        narrow
            .extend([rng.next_u32(), count as u32].map(f32::from_bits).into_iter().chain(narrowed));
    }
    let rows = RecordBatch::try_from_iter([
        ("id", Arc::new(Int64Array::from_iter_values(0..wide.len() as i64)) as ArrayRef),
        ("wide", Arc::new(Float64Array::from(wide))),
        ("narrow", Arc::new(Float32Array::from(narrow))),
    ]);
    let pair = interpreted(Pair::new()).await;
    pair.register("t", vec![vec![rows.unwrap()]]);
    check(&pair, &["CAST(wide AS TEXT)", "CAST(narrow AS TEXT)"]).await;
}

#[tokio::test]
async fn strings_to_decimals() {
    let mut rng = rng();
    let strings = (0..1500).map(|row| {
        let sign = ["", "-", "+"][row % 3];
        format!("{sign}{}{}.{}", row % 2, digits(&mut rng, 16), digits(&mut rng, 30))
    });
    let casts = each(&["CAST(s AS DECIMAL(38, #))"], &["0", "2", "20"]);
    check_all(&with_strings(Pair::new(), strings), &[casts]).await;
}

#[tokio::test]
async fn strings_to_decimals_fail_where_arrows_do() {
    let mut strings = split(
        "7|.5|-.005|+5.|999.994|999.995|-0||.|-|+.|--1|1-|1.-2|1.+2|1.2.3|1e3|1 2|- 1|٣|\u{0}1|\
         \u{b}\u{85}\u{a0}\u{1680}\u{2000}\u{200a}1\u{2028}\u{2029}\u{202f}\u{205f}\u{3000}\r |\u{200b}1|1\u{1f}|1à|\
         170141183460469231731687303715884105727|170141183460469231731687303715884105728|\
         -170141183460469231731687303715884105728|-170141183460469231731687303715884105729",
    );
    // Around 2^254 and 2^255, where Arrow's 256 bits wrap.
    let quarter = "2894802230932904885589274625217197696331749616641014100986439600197828240998";
    let half = "5789604461865809771178549250434395392663499233282028201972879200395656481996";
    strings.extend(split(&format!(
        "{quarter}4.123|{quarter}3.123|-{quarter}3.123|-{quarter}5.123|{quarter}4|{half}8.123|{half}7.999|\
         .{half}7|.{half}8|{0}1|.{0}|.{0}00|.{0}000",
        "0".repeat(76)
    )));
    check_each(&strings, &["DECIMAL(5, 2)", "DECIMAL(38, 0)"]).await;
}

#[tokio::test]
async fn strings_to_the_nearest_floats() {
    let mut rng = rng();
    let mut strings = split(
        "0|-0.0|0e999999999999999999999|1e999999999999999999999|1e-999999999999999999999|1.e1|.1E+1|\
         inf|-INF|+Infinity|nan|-NaN|+nan| \t1\r\n|1.7976931348623158e308|1.7976931348623159e308|9e309|\
         2.4703282292062327e-324|2.4703282292062328e-324|2.2250738585072011e-308|1e-330|1e-331|1e-332|\
         3.4028235677973366e38|3.4028235677973367e38|7.006492321624085e-46|7.006492321624086e-46",
    );
    for _ in 0..400 {
        let exponent = (rng.next_u32() % 700) as i32 - 350;
        let number = format!("{}1.{}", digits(&mut rng, 20), digits(&mut rng, 20));
        let wide = f64::from_bits(rng.next_u64());
        strings.extend([
            format!("{number}e{exponent}"),
            format!("-0.0000{}", digits(&mut rng, 9)),
            number,
        ]);
        strings.extend([format!("{wide:e}"), format!("{wide}")]);

        // Ties, and their neighbours.
        let narrow = f32::from_bits(rng.next_u32() % 0x7f00_0000);
        let tie = f64::from(narrow).midpoint(narrow.next_up().into());
        let odd = (u128::from(rng.next_u64() >> 10) | 1 << 53 | 1) << (rng.next_u32() % 70);
        strings.extend([
            format!("{tie:.200}"),
            format!("{tie:.200}1"),
            format!("{:.200}", tie.next_down()),
        ]);
        strings.extend([
            format!("{odd}"),
            format!("{odd}.{:0>900}", 1),
            format!("{}.999", odd - 1),
        ]);
    }
    check(&with_strings(Pair::new(), strings), &["CAST(s AS DOUBLE)", "CAST(s AS REAL)"]).await;
}

#[tokio::test]
async fn strings_to_floats_fail_where_arrows_do() {
    let strings = split(
        "| |.|-|+|e1|.e1|1e|1e+|1e+-1|1e1.|1e 1|1.2.3|--1|1 2|1f|0x1|1_0|in|infi|infinityy|nana|nan(1)|\u{b}1|\u{a0}1|\u{c}1| inf ",
    );
    check_each(&strings, &["DOUBLE"]).await;
}

#[tokio::test]
async fn what_would_not_be_exact_is_left_to_the_cpu() {
    let casts = ["CAST(day AS TEXT)", "arrow_cast(CAST(small AS TEXT), 'Decimal64(9, 2)')"];
    check_on_cpu(pair(), &casts).await;
}
