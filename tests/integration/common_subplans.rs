//! A subplan that a region has several times runs once.

use datafusion_cuda::GpuCacheExt;

use crate::support::{Pair, Run, config, crowd, tiny_gpu};
use crate::tables::{mixed, scattered};

const SUMS: &str = "(SELECT k, sum(small) AS s, min(text) AS t FROM cached GROUP BY k)";

async fn pair() -> Pair {
    Pair::new().with_twin_tables(&mixed(1, 2000, 300)).await
}

async fn check(pair: &Pair, sql: &str, scans: usize) -> Run {
    let run = pair.check(sql).await;
    assert_eq!(run.pipelines("2000 cached rows"), scans, "{sql}\n{}", run.explained());
    run
}

#[tokio::test]
async fn an_aggregate_is_computed_once() {
    let pair = pair().await;
    for sql in [
        "SELECT a.k, b.k, b.t FROM v a JOIN v b ON a.s = b.s AND a.t = b.t",
        "SELECT a.k, b.s FROM v a FULL JOIN v b ON a.s = b.k + 1 AND a.t < b.t",
        "SELECT t, sum(k), max(s) FROM (SELECT * FROM v UNION ALL SELECT * FROM v WHERE s > 9 UNION ALL SELECT * FROM v) GROUP BY t",
    ] {
        check(&pair, &format!("WITH v AS {SUMS} {sql}"), 1).await;
    }
    let sql = format!("SELECT a.k, b.k, a.t, b.t FROM {SUMS} a JOIN {SUMS} b ON a.s = b.s");
    assert!(check(&pair, &sql, 1).await.explained().contains("hash(k, shared)"));
}

#[tokio::test]
async fn each_reader_of_a_window_or_a_sort_finds_its_own_columns() {
    let pair = pair().await;
    let ranks = "SELECT id, k, rank() OVER (PARTITION BY k ORDER BY id) AS r FROM cached";
    let sql = "SELECT a.k, b.id FROM v a JOIN v b ON a.k = b.k AND a.r = b.r + 1";
    let run = check(&pair, &format!("WITH v AS ({ranks}) {sql}"), 1).await;
    assert_eq!(run.pipelines("sort"), 1);

    let first = "SELECT id, k, text FROM cached ORDER BY text, id LIMIT 2500";
    let sql = "SELECT a.id, b.text FROM v a JOIN v b ON a.k = b.k AND a.id < b.id";
    check(&pair, &format!("WITH v AS ({first}) {sql}"), 1).await;
}

#[tokio::test]
async fn subplans_that_differ_run_apart() {
    let pair = pair().await;
    pair.use_kernels("interpreted").await;
    pair.register("other", scattered(&mixed(2, 2000, 300)));
    pair.gpu.cache_on_gpu("other").await.unwrap();
    let first = "(SELECT k, sum(small) AS s FROM cached WHERE i16 > 0 AND text <> 'a' GROUP BY k)";
    for (old, new) in
        [("> 0", "> -1"), ("'a'", "'ab'"), ("cached", "other"), ("sum", "max"), ("small", "i32")]
    {
        let second = first.replace(old, new);
        check(&pair, &format!("SELECT * FROM {first} a JOIN {second} b ON a.s = b.s"), 2).await;
    }
    let random = "(SELECT k, sum(random()) AS s FROM cached GROUP BY k)";
    check(&pair, &format!("SELECT count(*) FROM {random} a JOIN {random} b ON a.s = b.s"), 2).await;
}

#[tokio::test]
async fn a_runtime_filter_stays_with_its_own_copy() {
    let pair = pair().await;
    pair.gpu.sql("SET datafusion.optimizer.join_reordering = false").await.unwrap();
    let few = "SELECT v.* FROM (SELECT k FROM cached WHERE id = 7) c JOIN v ON c.k = v.k";
    for union in
        [format!("{few} UNION ALL SELECT * FROM v"), format!("SELECT * FROM v UNION ALL {few}")]
    {
        let sql = format!("WITH v AS {SUMS} SELECT count(k), sum(s), min(t) FROM ({union})");
        let run = pair.check(&sql).await;
        assert_eq!(run.pipelines("numbered groups"), 2, "{}", run.explained());
    }
}

#[tokio::test]
async fn an_empty_build_side_skips_only_its_own_copy() {
    let pair = pair().await;
    pair.use_kernels("interpreted").await;
    pair.gpu.sql("SET datafusion.optimizer.join_reordering = false").await.unwrap();
    let none = "SELECT v.* FROM (SELECT * FROM cached WHERE small = 4) c JOIN v ON c.text = v.t";
    let total = |sums: &str, other: &str| {
        format!("WITH v AS {sums} SELECT count(k), sum(s), min(t) FROM ({none} UNION ALL {other})")
    };
    assert_eq!(pair.check(&total(SUMS, "SELECT * FROM v")).await.pipelines("numbered groups"), 1);
    pair.check(&total(&SUMS.replace("small", "100 / small"), "SELECT * FROM v")).await;

    let failing = total(&SUMS.replace("small", "100 / (small - 5)"), &none.replace('4', "6"));
    assert_eq!(Run::new(&pair.gpu, &failing).await.unwrap().pipelines("numbered groups"), 0);
}

#[tokio::test]
async fn spilled_groups_are_kept_for_each_reader() {
    let gpu = tiny_gpu();
    let pair = Pair::on(gpu.clone(), config());
    pair.use_kernels("interpreted").await;
    pair.register("cached", scattered(&mixed(1, 2000, 1500).project(&[1, 2, 20]).unwrap()));
    pair.gpu.cache_on_gpu("cached").await.unwrap();
    let _crowd = crowd(&gpu);
    for sums in
        [SUMS, "(SELECT k * k * k AS k, sum(small) AS s, max(k) AS t FROM cached GROUP BY 1)"]
    {
        for sql in [
            "SELECT a.k, a.t, b.k, b.t FROM v a JOIN v b ON a.s + a.k = b.s + b.k AND a.t = b.t",
            "SELECT count(k), sum(s), min(t) FROM (SELECT * FROM v UNION ALL SELECT * FROM v UNION ALL SELECT * FROM v)",
        ] {
            let run = pair.check(&format!("WITH v AS {sums} {sql}")).await;
            let is_join = sql.contains("JOIN");
            assert!(!is_join || run.explained().contains("shared"), "{}", run.explained());
            assert!(run.parts_spilled() > 0, "{sums} {sql}");
        }
    }
}
