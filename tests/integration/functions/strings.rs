use super::{check_all, check_on_cpu, each, extended, interpreted};
use crate::expressions::{check, check_failures, pair};
use crate::support::Pair;

async fn strings() -> Pair {
    let columns =
        "'  é ' || substr(text, k) || 'aaa🦀 ' AS padded, substr(large, k + 1, id % 3) AS piece,
        arrow_cast(text, 'Dictionary(Int32, Utf8)') AS coded";
    extended(pair(), columns).await
}

#[tokio::test]
async fn each_kind_of_function_compiles() {
    let exprs = [
        "length(text)",
        "octet_length(large)",
        "ascii(piece)",
        "btrim(padded, ' é')",
        "left(viewed, small)",
        "right(text, small)",
        "starts_with(text, piece)",
        "ends_with(viewed, piece)",
        "contains(large, piece)",
        "strpos(padded, piece)",
        "split_part(padded, piece, small)",
    ];
    check(&strings().await, &exprs).await;
}

#[tokio::test]
async fn slices_and_searches_know_characters() {
    let texts = ["text", "large", "viewed", "padded", "piece", "coded"];
    let searches = [
        "starts_with(#)",
        "ends_with(#)",
        "contains(#)",
        "strpos(#)",
        "btrim(#)",
        "ltrim(#)",
        "rtrim(#)",
        "split_part(#, 1)",
        "split_part(#, -2)",
        "split_part(#, small)",
        "split_part(#, nullif(i64, 0))",
    ];
    let operands = [
        "text, viewed",
        "large, piece",
        "viewed, 'same ends'",
        "padded, 'aa'",
        "padded, ' 🦀é'",
        "padded, 'è'",
        "coded, ''",
        "'naïve', piece",
        "text, CAST(NULL AS VARCHAR)",
    ];
    let groups = [
        each(
            &[
                "length(#)",
                "octet_length(#)",
                "ascii(#)",
                "ascii(right(#, 2))",
                "trim(#)",
                "ltrim(#)",
                "rtrim(#)",
            ],
            &texts,
        ),
        each(
            &[
                "left(#, k)",
                "left(#, small)",
                "left(#, i64)",
                "right(#, k)",
                "right(#, small)",
                "right(#, i64)",
            ],
            &texts,
        ),
        each(&searches, &operands),
    ];
    check_all(&interpreted(strings().await).await, &groups).await;
}

#[tokio::test]
async fn a_field_at_position_zero_fails() {
    let failures = [("split_part(text, 'a', k)", "field position must not be zero")];
    check_failures(&interpreted(pair()).await, &failures).await;
    check_on_cpu(pair(), &["split_part(text, 'a', (SELECT max(k) FROM t))"]).await;
}
