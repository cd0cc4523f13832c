//! A `UNION ALL` below a GPU operator keeps its rows on the device.

use datafusion::prelude::SessionConfig;
use datafusion_cuda::{Gpu, GpuCacheExt};
use tempfile::TempDir;

use crate::promises::run_all;
use crate::random::Dice;
use crate::support::{Pair, Run, config, gpu, metric, tiny_gpu};
use crate::tables::{mixed, scattered};

/// `a` and `b` are cached, `host` is in memory, and `file` is Parquet.
async fn pair(gpu: Gpu, config: SessionConfig, rows: usize) -> (Pair, TempDir) {
    let (pair, dir) = (Pair::on(gpu, config), tempfile::tempdir().unwrap());
    for (seed, name) in [(1, "a"), (2, "b"), (3, "host")] {
        let batch = mixed(seed, rows, rows as i64 / i64::from(seed + 1));
        let columns = ["id", "k", "text"].map(|name| batch.schema().index_of(name).unwrap());
        pair.register(name, scattered(&batch.project(&columns).unwrap()));
    }
    let path = dir.path().join("f.parquet").display().to_string();
    run_all(&pair.stock, &format!("COPY (SELECT * FROM host WHERE id > 9) TO '{path}'")).await;
    for ctx in [&pair.stock, &pair.gpu] {
        ctx.register_parquet("file", &path, Default::default()).await.unwrap();
    }
    for name in ["a", "b"] {
        pair.gpu.cache_on_gpu(name).await.unwrap();
    }
    (pair, dir)
}

const BRANCHES: [&str; 10] = [
    "SELECT id, k, text FROM a",
    "SELECT id, k, text FROM b WHERE k > 3",
    "SELECT id + 1000, -k, text FROM a",
    "SELECT id, NULL::BIGINT AS k, NULL::TEXT AS text FROM b",
    "SELECT k, id, 'own' FROM host",
    "SELECT id, k, text FROM file",
    "SELECT min(id), k, max(text) FROM b GROUP BY k",
    "SELECT a.id, b.k, b.text FROM a LEFT JOIN b ON a.k = b.id",
    "SELECT count(*), 7, min(text) FROM a WHERE id < 0",
    "SELECT id, k, md5(text) FROM a",
];

const READERS: [&str; 9] = [
    "SELECT count(*), sum(k), min(text) FROM u",
    "SELECT k, count(*), sum(id) FROM u GROUP BY k",
    "SELECT id, text, count(k) FROM u GROUP BY id, text",
    "SELECT text, sum(id) FROM u GROUP BY ROLLUP (text)",
    "SELECT u.*, b.text AS other FROM u JOIN b ON u.k = b.id WHERE b.k < 5",
    "SELECT u.text, a.id FROM u FULL JOIN a ON u.id = a.k",
    "SELECT id FROM a WHERE k IN (SELECT id FROM u)",
    "SELECT * FROM u WHERE NOT EXISTS (SELECT 1 FROM b WHERE b.k = u.id AND b.id < u.k)",
    "SELECT id, sum(k) AS total FROM u GROUP BY id ORDER BY total DESC, id LIMIT 3",
];

fn query(branches: &[&str], reader: &str) -> String {
    format!("WITH u(id, k, text) AS ({}) {reader}", branches.join(" UNION ALL "))
}

async fn check_random(pair: &Pair, cases: std::ops::Range<u64>) -> Vec<Run> {
    let mut runs = Vec::new();
    for case in cases {
        let dice = &mut Dice(case);
        let mut branches = vec![dice.pick(&BRANCHES[..4]), dice.pick(&BRANCHES)];
        branches.extend((dice.below(2) == 0).then(|| dice.pick(&BRANCHES)));
        let run = pair.check(&query(&branches, READERS[case as usize % READERS.len()])).await;
        assert!(run.has("GpuUnionExec"), "{}", run.explained());
        runs.push(run);
    }
    runs
}

/// Each input has a kernel of its own, so most cases run on the interpreter.
#[tokio::test]
async fn any_inputs_under_any_operator() {
    for (batch_size, kernels, cases) in
        [(8192, "interpreted", 0..45), (32, "interpreted", 45..90), (32, "compiled", 90..95)]
    {
        let (pair, _dir) = pair(gpu(), config().with_batch_size(batch_size), 100).await;
        run_all(&pair.gpu, &format!("SET gpu.kernels = '{kernels}'")).await;
        check_random(&pair, cases).await;
    }
}

#[tokio::test]
async fn its_reader_may_spill() {
    let (pair, _dir) = pair(tiny_gpu(), config(), 3000).await;
    run_all(&pair.gpu, "SET gpu.kernels = 'interpreted'").await;
    assert!(check_random(&pair, 0..9).await.iter().any(|run| run.parts_spilled() > 0));
}

#[tokio::test]
async fn only_the_result_leaves_the_device() {
    let (pair, _dir) = pair(gpu(), config(), 100).await;
    let run = pair.check(&query(&BRANCHES[..2], "SELECT sum(k) FROM u")).await;
    let moved = ["bytes_uploaded", "bytes_downloaded"].map(|name| metric(run.plan.as_ref(), name));
    assert_eq!(moved, [0, 8]);
}

#[tokio::test]
async fn at_the_top_it_shares_a_region_with_the_sort() {
    let (pair, _dir) =
        pair(gpu(), config().with_target_partitions(2).with_batch_size(32), 100).await;
    let sql = query(&[BRANCHES[6], BRANCHES[1]], "SELECT * FROM u ORDER BY k, id, text LIMIT 50");
    let run = pair.compare(&sql, None).await;
    assert!(run.has("GpuSortExec") && !run.has("UnionExec"), "{}", run.explained());
}

#[tokio::test]
async fn a_union_of_host_rows_stays_on_the_cpu() {
    let (pair, _dir) = pair(gpu(), config(), 100).await;
    assert!(pair.check(&query(&[BRANCHES[4]; 2], READERS[0])).await.has("UnionExec"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_later_input_can_satisfy_a_limit() {
    let (pair, _dir) = pair(gpu(), config(), 100).await;
    let endless = "SELECT -value, 0 AS k, '' AS text FROM generate_series(1, 1000000000000)";
    let sql = query(&[endless, BRANCHES[0]], "SELECT 1 FROM b JOIN u ON b.id = u.id LIMIT 1");
    let run = pair.check(&sql).await;
    assert!(run.rows() == 1 && run.has("UnionExec"), "{}", run.explained());
}
