use super::{check_all, check_on_cpu, check_ranges, each, extended, interpreted};
use crate::expressions::{check, check_failures, pair};
use crate::support::Pair;

async fn numbers() -> Pair {
    let columns =
        "arrow_cast(rate, 'Decimal32(7, 4)') AS d32, arrow_cast(price, 'Decimal64(16, 2)') AS d64,
        arrow_cast(small * 9999999, 'Decimal32(9, 0)') AS whole, (id - 750) / 8.0 AS eighths,
        CAST((id - 750) / 7.0 AS REAL) AS sevenths";
    extended(pair(), columns).await
}

#[tokio::test]
async fn each_kind_of_function_compiles() {
    let exprs = [
        "round(f64)",
        "round(f32, 1)",
        "round(price, 1)",
        "round(small, -1)",
        "trunc(f64)",
        "floor(eighths)",
        "ceil(f32)",
        "floor(huge)",
        "sqrt(abs(f64))",
        "CAST(exp(f64) AS REAL)",
        "CAST(ln(f64) AS REAL)",
        "CAST(log2(f64) AS REAL)",
        "CAST(log10(f64) AS REAL)",
        "CAST(power(f64, abs(small)) AS REAL)",
        "i64 & k | small ^ id",
        "i8 << i8",
        "u64 >> u64",
        "i64 >> k",
        "CAST(power(10, k + 1) AS BIGINT)",
        "greatest(k, small, 2)",
        "least(f64, -f64)",
        "greatest(text, viewed)",
        "least(huge, price)",
        "nullif(f64, 0.0)",
    ];
    check(&numbers().await, &exprs).await;
}

#[tokio::test]
async fn rounding_to_any_place() {
    let floats = ["f32", "f64", "plain", "eighths", "sevenths"];
    let decimals = ["price", "rate", "huge", "d32", "d64"];
    let to_places = [
        "round(#)",
        "round(#, 0)",
        "round(#, 2)",
        "round(#, 9)",
        "round(#, -1)",
        "round(#, -3)",
        "round(#, -14)",
        "round(#, -45)",
        "round(#, 400)",
    ];
    let truncations = to_places.map(|form| form.replace("round", "trunc"));
    let forms = [to_places, truncations.each_ref().map(String::as_str)].concat();
    let groups = [
        each(&forms, &[floats, decimals].concat()),
        each(
            &["floor(#)", "ceil(#)"],
            &[&floats[..], &["huge", "d32", "d64", "whole", "k"]].concat(),
        ),
        each(&["round(#)", "round(#, 1)", "round(#, -20)"], &["i8", "i64", "u64", "whole"]),
        each(
            &["round(#, -2)", "round(#, -3)"],
            &["i8", "small", "id * -7", "u64 >> arrow_cast(1, 'UInt64')"],
        ),
        each(&["round(#, -1)", "trunc(#, -8)", "trunc(#, -9)"], &["whole"]),
    ];
    check_all(&interpreted(numbers().await).await, &groups).await;
}

/// A card may differ in the last place of a `DOUBLE`, so these are compared as `REAL`.
#[tokio::test]
async fn roots_powers_and_logarithms() {
    let of_one = ["exp(#)", "ln(#)", "log2(#)", "log10(#)", "log(#)", "log(plain, #)"];
    let of_two = ["power(#, plain)", "power(#, abs(small))", "power(plain, #)", "power(small, #)"];
    let as_real = |call: String| format!("CAST({call} AS REAL)");
    let inexact = each(&[&of_one[..], &of_two].concat(), &["f64", "eighths", "CAST(k AS DOUBLE)"]);
    let groups = [
        inexact.into_iter().map(as_real).collect(),
        each(&["exp(#)", "ln(#)", "log2(#)", "log10(#) > 0", "log(#) > 0"], &["f32"]),
        each(&["sqrt(abs(#))", "sqrt(# * 0)"], &["f32", "f64", "eighths", "sevenths"]),
        each(&["power(#, id % 15)"], &["10", "-3", "0.5"]),
    ];
    check_all(&interpreted(numbers().await).await, &groups).await;
}

#[tokio::test]
async fn bit_operators_and_choices() {
    let types = ["Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "UInt64"];
    let operands = types.map(|ty| (ty.to_lowercase().replace("uint", "u").replace("int", "i"), ty));
    let operations =
        operands.map(|(x, ty)| format!("({x} # arrow_cast(id % 100, '{ty}')) ^ ({x} # {x})"));
    let groups = [
        each(&operations.each_ref().map(String::as_str), &["&", "|", "^", "<<", ">>"]),
        each(&["greatest(#)", "least(#, NULL)", "nullif(#, #)", "nullif(#, NULL)"], &["k", "text"]),
        each(
            &["greatest(#)", "least(#)", "nullif(#)"],
            &[
                "i8, small",
                "u64, u32",
                "i64, -i64",
                "f32, -f32",
                "f64, 0.0",
                "price, rate",
                "flag, k > 3",
                "text, viewed",
                "large, 'b'",
                "day, DATE '1970-01-01'",
                "2, k",
            ],
        ),
        each(&["greatest(#)", "least(#)"], &["i8, k, small, 1, id - 1400"]),
    ];
    check_all(&interpreted(pair()).await, &groups).await;
}

#[tokio::test]
async fn ranges_hold() {
    let keys = [
        "i64 & 5",
        "small & k",
        "small >> 1",
        "floor(d32)",
        "ceil(d32)",
        "round(rate, 1)",
        "round(small, -1)",
        "greatest(k, 3)",
        "least(k, small)",
        "nullif(k, 2)",
    ];
    check_ranges(numbers().await, &keys).await;
}

#[tokio::test]
async fn what_fails_on_the_cpu_fails_here() {
    let failures = [
        ("sqrt(f64)", "square root of a negative number"),
        ("sqrt(f32)", "square root of a negative number"),
        ("power(k, small)", "zero raised to a negative power"),
        ("round(i8, -1)", "while rounding"),
        ("round(u64, -19)", "while rounding"),
        ("round(whole, -3)", "Compute error"),
        ("ceil(price)", "Compute error"),
        ("floor(-rate)", "Compute error"),
        ("nullif(NULL, 1 / k)", "Divide by zero"),
        ("greatest(1, 1 / k)", "Divide by zero"),
    ];
    check_failures(&interpreted(numbers().await).await, &failures).await;
}

#[tokio::test]
async fn the_cpu_computes_the_other_forms() {
    check_on_cpu(
        pair(),
        &[
            "round(plain, small)",
            "trunc(price, k)",
            "log(rate)",
            "id * trunc((SELECT min(plain) FROM t))",
            "id + -((SELECT min(i64) FROM t) << 64)",
        ],
    )
    .await;
}

#[tokio::test]
async fn a_case_matches_floats_by_their_bits() {
    let forms = [
        "CASE # WHEN 0 THEN 1 WHEN 1 THEN 2 ELSE 3 END",
        "CASE # WHEN 0 THEN NULL ELSE id END",
        "CASE # WHEN - # THEN 1 WHEN # THEN id END",
    ];
    check_all(&interpreted(numbers().await).await, &[each(&forms, &["f32", "f64"])]).await;
}
