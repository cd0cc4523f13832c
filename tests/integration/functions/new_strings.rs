//! Strings that a kernel makes.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};

use super::{check_all, each, interpreted};
use crate::expressions::{check, select};
use crate::support::{Pair, Run, config, many_rows, metric, tiny_gpu};
use crate::tables::{mixed, scattered};

/// A table `t` of `id` and `s`.
pub fn with_strings<S: AsRef<str>>(pair: Pair, strings: impl IntoIterator<Item = S>) -> Pair {
    let strings = StringArray::from_iter(strings.into_iter().map(Some).chain([None]));
    let ids = Arc::new(Int64Array::from_iter_values(0..strings.iter().len() as i64)) as ArrayRef;
    pair.register(
        "t",
        scattered(&RecordBatch::try_from_iter([("id", ids), ("s", Arc::new(strings))]).unwrap()),
    );
    pair
}

#[tokio::test]
async fn functions_and_casts() {
    let pair = Pair::new();
    pair.register("t", scattered(&mixed(1, 300, 9)));
    check(&pair, &["upper(concat(text, k)) || lower(large)", "replace(viewed, 'a', 'AA')"]).await;
    let of_text = [
        "lower(upper(#))",
        "concat(#)",
        "concat(#, NULL, '-', viewed, #)",
        "# || text || ''",
        "replace(#, 'same', '')",
        "replace(#, '', 'x')",
        "replace(#, text, large)",
        "length(CASE WHEN k > 2 THEN upper(#) END)",
    ];
    let integers = ["i8", "i16", "i32", "i64", "u8", "u32", "u64"];
    let casts = each(
        &["CAST(# AS TEXT)", "CAST(CAST(# AS TEXT) || '' AS BIGINT UNSIGNED) > 0"],
        &integers[4..],
    );
    let groups = [
        each(&of_text, &["text", "large", "viewed"]),
        each(&["CAST(# AS TEXT)"], &integers),
        casts,
    ];
    check_all(&interpreted(pair).await, &groups).await;
}

#[tokio::test]
async fn the_case_of_every_character() {
    let all = Vec::from_iter(
        ('\0'..'\u{1ffff}').chain('\u{e0000}'..'\u{e0200}').chain(['\u{20001}', char::MAX]),
    );
    let beside_sigmas = all.iter().step_by(7).map(|it| format!("{it}Σ a{it}Σ aΣ{it} aΣ{it}a"));
    let beside_sigmas = Vec::from_iter(beside_sigmas);
    let strings = all
        .chunks(500)
        .map(String::from_iter)
        .chain(beside_sigmas.chunks(100).map(|it| it.join(" ")));
    let pair =
        with_strings(Pair::new(), strings.chain(["Σ", "ΟΔΟΣ", "ΑΣ.Α", "Α'Σ'"].map(String::from)));
    check(&interpreted(pair).await, &["lower(s)", "upper(s)"]).await;
}

#[tokio::test]
async fn a_cast_from_a_string_fails_where_arrows_does() {
    let strings = [
        "7",
        " \t-12\r\n",
        "+0",
        "-0",
        "007",
        "255",
        "256",
        "-129",
        "18446744073709551615",
        "-9223372036854775808",
    ];
    let wrong = [
        "",
        " ",
        "-",
        "+-1",
        "1 2",
        "1.0",
        "1e3",
        "\u{b}1",
        "٣",
        "99999999999999999999999999999999999999999",
    ];
    for string in strings.into_iter().chain(wrong) {
        let pair = interpreted(with_strings(Pair::new(), [string])).await;
        for to in ["TINYINT UNSIGNED", "BIGINT", "BIGINT UNSIGNED"] {
            let sql = select(&[&format!("CAST(s AS {to})")]);
            match Run::new(&pair.stock, &sql).await {
                Ok(_) => assert!(!pair.check(&sql).await.has("ProjectionExec")),
                Err(_) => assert!(Run::new(&pair.gpu, &sql).await.is_err(), "{string:?} as {to}"),
            }
        }
    }
}

/// The arena is far too small for these strings, so most rows are tried several times.
#[tokio::test]
async fn rows_wait_for_room_in_any_operator() {
    let strings =
        (0..120).map(|at| format!("Key{}", at % 17).repeat(if at == 60 { 4000 } else { 30 }));
    let pair = with_strings(Pair::on(tiny_gpu(), config()), strings);
    let pairs = "t a JOIN t b ON a.id % 9 = b.id % 9 AND a.id <> 60 AND b.id <> 60";
    let queries = [
        format!("SELECT min(a.s || b.s), count(*) FROM {pairs} WHERE upper(a.s) <> 'KEY3' AND b.id > 1"),
        "SELECT lower(s), max(upper(s)), count(*) FROM t GROUP BY ROLLUP (lower(s))".into(),
        format!("SELECT a.id, lower(a.s) || upper(b.s) FROM {pairs}"),
        "SELECT a.id, b.id FROM t a FULL JOIN t b ON lower(a.s) = replace(b.s, 'K', 'k') AND a.id < 20".into(),
        // Without its string, a row would divide by zero.
        "SELECT sum(1000 / length(upper(s))) FROM t".into(),
    ];
    for (at, sql) in queries.iter().enumerate() {
        pair.use_kernels(if at == 0 { "compiled" } else { "interpreted" }).await;
        let run = pair.check(sql).await;
        assert!(!run.has("ProjectionExec") && !run.has("FilterExec"), "{}", run.explained());
        assert!(metric(run.plan.as_ref(), "kernel_launches") > 4, "{sql}");
    }
}

#[tokio::test]
async fn many_matches_do_not_make_the_arena_outgrow_the_budget() {
    let strings = (0..150).map(|at| format!("{at:x>100}"));
    let pair = interpreted(with_strings(Pair::on(tiny_gpu(), config()), strings)).await;
    let run = pair
        .check("SELECT sum(length(a.s || b.s)) FROM t a JOIN t b ON a.id / 200 = b.id / 200")
        .await;
    assert_eq!(metric(run.plan.as_ref(), "bytes_overflowed"), 0, "{}", run.explained());
}

#[tokio::test]
async fn threads_see_the_strings_that_others_have_just_made() {
    let rows = many_rows();
    let pair = with_strings(Pair::new(), (0..rows).map(|at| format!("K{}", at * 7919 % rows / 8)));
    for kernels in ["interpreted", "compiled"] {
        pair.use_kernels(kernels).await;
        pair.check("SELECT lower(s), count(*), min(s || id), max(id || s) FROM t GROUP BY 1").await;
    }
}

#[tokio::test]
async fn a_row_that_waits_is_counted_once() {
    let pair = with_strings(Pair::new(), (0..200).map(|at| format!("{at:X>200}")));
    let sql = "EXPLAIN ANALYZE SELECT count(*) FROM (SELECT s FROM t WHERE id > 49 AND lower(s) LIKE 'x%') a
               JOIN t b ON lower(a.s) = lower(b.s) GROUP BY lower(b.s)";
    for kernels in ["interpreted", "compiled"] {
        pair.use_kernels(kernels).await;
        let shown = Run::new(&pair.gpu, sql).await.unwrap().table();
        for operator in ["GpuFilterExec", "GpuHashJoinExec"] {
            let line = shown.lines().find(|line| line.contains(operator)).unwrap();
            assert!(line.contains("output_rows=150"), "{shown}");
        }
    }
}
