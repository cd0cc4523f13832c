//! Queries of unusual size or spelling.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion_cuda::{GpuCacheExt, GpuOptions};

use crate::support::{Pair, Run, config, metric, open, session};
use crate::tables::{mixed, scattered};

/// One over host tables, and one over cached ones.
async fn pairs(name: &str, batch: &RecordBatch) -> [Pair; 2] {
    let pairs = [(); 2].map(|()| Pair::new());
    pairs.iter().for_each(|pair| pair.register(name, scattered(batch)));
    pairs[1].gpu.cache_on_gpu(name).await.unwrap();
    pairs
}

/// Columns `c0` and so on. Each has every number below 20, in an order of its own.
fn numbers(columns: usize) -> RecordBatch {
    let column = |at: usize| {
        let values = (0..20).map(|row| (row * 3 + at as i64) % 20);
        (format!("c{at}"), Arc::new(Int64Array::from_iter_values(values)) as ArrayRef)
    };
    RecordBatch::try_from_iter((0..columns).map(column)).unwrap()
}

fn each(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(separator)
}

/// Why the query cannot have all its joins and aggregates on the GPU. It only plans.
async fn refusal(pair: &Pair, sql: &str) -> Option<String> {
    pair.gpu.sql("SET gpu.mode = 'require'").await.unwrap();
    let plan = pair.gpu.sql(sql).await.unwrap().create_physical_plan().await;
    pair.gpu.sql("SET gpu.mode = 'always'").await.unwrap();
    plan.err().map(|error| error.to_string())
}

#[tokio::test]
async fn an_in_list_of_10000_values_runs_on_the_gpu() {
    let list = each(10_000, ",", |at| ((at as i64 * 7919 % 10_000 - 5000) * 3).to_string());
    for pair in pairs("t", &mixed(1, 300, 40)).await {
        let run = pair.check(&format!("SELECT sum(id) FROM t WHERE k IN ({list})")).await;
        assert!(run.has("GpuFilterExec"));
    }
}

#[tokio::test]
async fn long_lists_of_each_kind_of_value_with_and_without_nulls() {
    let lists = [
        ("i8", each(64, ",", |at| format!("CAST({} AS TINYINT)", 127 - 2 * at as i64 * 2))),
        ("i64", each(40, ",", |at| (i64::MAX - at as i64).to_string()) + ",-1"),
        ("f64", each(40, ",", |at| format!("{at}.5")) + ",-2.5,-0.0"),
        (
            "price",
            each(200, ",", |at| format!("CAST({} AS DECIMAL(15,2))", at as f64 / 20.0 - 5.0)),
        ),
        ("text", each(40, ",", |at| format!("'a{at}'")) + ",'é','','ab','twelve bytes'"),
    ];
    let tests = lists.map(|(column, list)| {
        format!("bool_or({column} IN ({list})), bool_or({column} NOT IN (NULL, {list}, NULL))")
    });
    for pair in pairs("t", &mixed(2, 200, 40)).await {
        let run = pair.check(&format!("SELECT id, {} FROM t GROUP BY id", tests.join(","))).await;
        assert!(!run.explained().contains("__cpu"));
    }
}

#[track_caller]
fn assert_interpreted(run: &Run) {
    assert!(metric(run.plan.as_ref(), "interpreted_launches") > 0);
    assert!(!run.explained().contains("__cpu"));
}

#[tokio::test]
async fn a_case_of_5000_branches_is_interpreted() {
    for pair in pairs("t", &numbers(2)).await {
        let case = each(5000, " ", |at| format!("WHEN c0 = {} THEN {at}", 5000 - at));
        assert_interpreted(&pair.check(&format!("SELECT sum(CASE {case} END) FROM t")).await);
    }
}

/// A kernel has each subject twice, which would be 2^25 times for the innermost.
#[tokio::test]
async fn the_cpu_computes_a_case_whose_subject_is_a_case_and_so_on() {
    let [pair, _] = pairs("t", &numbers(2)).await;
    let nested =
        (0..25).fold("c0".into(), |case, at| format!("CASE {case} WHEN {at} THEN c1 ELSE c0 END"));
    let run = pair.check(&format!("SELECT sum({nested}) FROM t")).await;
    assert!(run.explained().contains("__cpu_1"));
}

#[tokio::test]
async fn a_30_way_join_runs_on_the_gpu() {
    let joins = each(29, " ", |at| format!("JOIN t t{} ON t{at}.c1 = t{0}.c0", at + 1));
    let sql = format!("SELECT t0.c0, t29.c1 FROM t t0 {joins}");
    for pair in pairs("t", &numbers(2)).await {
        assert_eq!(pair.check(&sql).await.rows(), 20);
    }
}

#[tokio::test]
async fn a_longer_chain_of_joins_is_cut_by_one_on_the_cpu() {
    let [pair, _] = pairs("t", &numbers(2)).await;
    let joins = each(59, " ", |at| format!("JOIN t t{} ON t{at}.c1 = t{0}.c0", at + 1));
    let sql = format!("SELECT t0.c0, t59.c1 FROM t t0 {joins}");
    assert!(refusal(&pair, &sql).await.unwrap().contains("too long a chain"));
    let run = pair.compare(&sql, Some(&[])).await;
    assert_eq!((run.explained().matches("GpuHashJoinExec").count(), run.rows()), (58, 20));
}

#[tokio::test]
async fn operators_with_1000_columns_or_functions_are_interpreted() {
    let pair = Pair::new();
    pair.register("t", scattered(&numbers(1000)));
    let sums = |count| {
        format!("SELECT {} FROM t GROUP BY c0", each(count, ",", |at| format!("sum(c{at})")))
    };
    let variances =
        |count| format!("SELECT {} FROM t", each(count, ",", |at| format!("var(c{at})")));
    let join = |count| {
        let columns = each(count, ",", |at| format!("a.c{at}"));
        format!("SELECT {columns} FROM t a JOIN t b ON a.c0 = b.c1")
    };
    for sql in [sums(999), variances(100), join(1000)] {
        assert_interpreted(&pair.check(&sql).await);
    }
}

#[tokio::test]
async fn operators_with_1000_keys_are_interpreted() {
    let pair = Pair::new();
    pair.register("t", scattered(&numbers(1000)));
    let run = pair.check("SELECT DISTINCT * FROM t").await;
    assert_interpreted(&run);
    let run = pair.check("SELECT count(*) FROM (SELECT * FROM t INTERSECT SELECT * FROM t)").await;
    assert_interpreted(&run);
}

/// Each query has the kernels of the first, so none of its text is in them.
#[tokio::test]
async fn quotes_backslashes_and_comment_marks_stay_data() {
    const TEXTS: [&str; 6] = ["plain", "\"); x('", "*/ y /*", "// z\\", "\n#error\n", "{0}%s??/\0"];
    for is_cached in [false, true] {
        let dir = tempfile::tempdir().unwrap();
        let gpu = open(GpuOptions::default().with_cache_dir(dir.path()));
        let pair = Pair { gpu: session(gpu, config()), ..Pair::new() };
        let mut kernels = Vec::new();
        for (at, text) in TEXTS.into_iter().enumerate() {
            let column: ArrayRef = Arc::new(StringArray::from(TEXTS.repeat(3)));
            let table = format!("t{at}");
            pair.register(
                &table,
                vec![vec![RecordBatch::try_from_iter([(text, column)]).unwrap()]],
            );
            if is_cached {
                pair.gpu.cache_on_gpu(&table).await.unwrap();
            }
            let name = format!("\"{}\"", text.replace('"', "\"\""));
            let literal = format!("'{}'", text.replace('\'', "''"));
            let sql = format!(
                "SELECT {name}, max(CASE WHEN {name} = {literal} THEN {literal} END) FROM {table}
                WHERE {name} IN ({literal}, 'a', 'b', 'c') GROUP BY {name}"
            );
            let run = pair.check(&sql).await;
            assert!(
                run.rows() == 1 && run.has("GpuFilterExec") && !run.explained().contains("__cpu")
            );
            kernels.push(dir.path().read_dir().unwrap().count());
        }
        assert_eq!(kernels, [kernels[0]; TEXTS.len()]);
    }
}
