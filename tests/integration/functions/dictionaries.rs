//! The CPU computes any function of a cached dictionary's entries, and the rows stay on the device.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};

use crate::support::{Pair, Run, metric};
use crate::tables::{STRINGS, mixed};

async fn pair() -> Pair {
    Pair::new().with_twin_tables(&mixed(1, 500, 9)).await
}

fn uploads(run: &Run) -> usize {
    metric(run.plan.as_ref(), "bytes_uploaded")
}

#[tokio::test]
async fn in_any_operator_and_with_any_result() {
    let pair = pair().await;
    for (at, sql) in [
        "SELECT upper(text), count(*) FROM cached GROUP BY 1",
        // A grouping set masks its keys, so their codes must be searched for.
        "SELECT md5(text), n FROM (SELECT text, count(*) AS n FROM cached GROUP BY ROLLUP (text))",
        "SELECT reverse(text), n FROM (SELECT text, count(*) AS n FROM cached GROUP BY ROLLUP (text))",
        "SELECT concat(viewed, '!'), max(replace(large, 'a', 'bb')) FROM cached GROUP BY 1",
        "SELECT count(*) FROM cached WHERE text ILIKE 'A%' OR regexp_like(viewed, '^s.*at')",
        "SELECT sum(levenshtein(text, 'ab') * k), min(TRY_CAST(text AS INT)) FROM cached",
        "SELECT string_to_array(text, ' '), sum(k) FROM cached GROUP BY 1",
        "SELECT a.id, concat(b.text, '?') FROM cached a LEFT JOIN cached b ON a.k = b.id + 4",
        "SELECT a.id, b.id FROM cached a JOIN cached b ON lower(a.text) = b.text WHERE a.id < 9",
        "SELECT a.id, b.id FROM cached a FULL JOIN cached b ON a.k = b.id AND md5(a.text) < upper(b.large)",
        "SELECT id, rank() OVER (PARTITION BY initcap(text) ORDER BY reverse(large)) FROM cached",
    ]
    .into_iter()
    .enumerate()
    {
        pair.use_kernels(if at < 2 { "compiled" } else { "interpreted" }).await;
        let run = pair.check(sql).await;
        assert!(uploads(&run) == 0 && !run.has("ProjectionExec"), "{}", run.explained());
    }
}

#[tokio::test]
async fn an_entry_that_no_row_reaches_cannot_fail_the_query() {
    let pair = pair().await;
    pair.use_kernels("interpreted").await;
    let sql = "SELECT max(CAST(replace(text, 'ab', '2020-02-29') AS DATE)) FROM cached";
    let run = pair.check(&format!("{sql} WHERE text = 'ab'")).await;
    assert!(uploads(&run) > 0, "{}", run.explained());
    assert!(Run::new(&pair.gpu, sql).await.is_err());
}

#[tokio::test]
async fn a_users_function_runs_once_for_each_entry_only_if_it_is_immutable() {
    let pair = pair().await;
    pair.use_kernels("interpreted").await;
    for (volatility, expected) in
        [(Volatility::Immutable, STRINGS.len() + 1), (Volatility::Volatile, 500)]
    {
        let rows = Arc::new(AtomicUsize::new(0));
        let counted = Arc::clone(&rows);
        let same = move |args: &[ColumnarValue]| {
            counted.fetch_add(args[0].to_array(1)?.len(), Relaxed);
            Ok(args[0].clone())
        };
        pair.gpu.register_udf(create_udf(
            "same",
            vec![DataType::Utf8],
            DataType::Utf8,
            volatility,
            Arc::new(same),
        ));
        let run = Run::new(&pair.gpu, "SELECT count(same(text)) FROM cached").await.unwrap();
        assert_eq!(rows.load(Relaxed), expected, "{}", run.explained());
    }
}
