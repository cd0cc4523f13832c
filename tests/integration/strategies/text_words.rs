//! Strings are read a word at a time, so they are tried at every alignment and length.

use super::cached;

#[tokio::test]
async fn strings_of_every_alignment_and_length_agree() {
    let pair = cached(&[(
        "t",
        "SELECT value AS id, value % 9 + 1 AS start, value % 19 AS len,
            substr('@AZ[`az{ aaaaaaaaaaaaaaaaaaaaaaaaaaaé🦀' || chr(1) || 'É', value % 37 + 1) AS a,
            repeat('a', value % 23) || chr(CAST(value % 3 * 100 AS INT)) || 'aaaaaaaaa' AS b
        FROM generate_series(0, 700)",
    )])
    .await;
    let pieces = "(SELECT id, substr(a, start, len) AS x, substr(b, len % 8 + 1, len) AS y FROM t)";
    for query in [
        "SELECT id, min(length(x)), bool_and(x = y), bool_and(x < y), min(lower(x)), min(upper(x)),
            min(y || x || '.' || y) FROM # GROUP BY id",
        "SELECT y, upper(x), count(*) FROM # GROUP BY 1, 2",
        "SELECT l.id, count(*) FROM # l JOIN # r ON l.x = r.y GROUP BY l.id",
        "SELECT id, dense_rank() OVER (ORDER BY y, x DESC) FROM #",
    ] {
        pair.check(&query.replace('#', pieces)).await;
    }
}
