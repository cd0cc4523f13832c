//! The interpreter, and how a query's own kernels take over from it.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion_cuda::cudarc::driver::sys::CUresult;
use datafusion_cuda::{
    FaultyGpu, Gpu, GpuCacheExt, GpuOptions, compile_fixed_kernels, has_fixed_kernels,
};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use crate::promises::run_all;
use crate::support::{DEVICE, Pair, Run, config, gpu, many_rows, metric, open, tiny_gpu};
use crate::tables::{mixed, scattered};
use crate::tpch;

const JOIN: &str = "SELECT a.text, count(*), sum(b.price), min(b.plain), var(a.plain) FROM a JOIN b
    ON a.k = b.k AND a.id <> b.id WHERE b.text NOT LIKE '%b%' GROUP BY a.text";

async fn pair(gpu: Gpu, kernels: &str) -> Pair {
    let pair = Pair::on(gpu, tpch::with_decimal_literals(config()));
    run_all(&pair.gpu, &format!("SET gpu.kernels = '{kernels}'")).await;
    pair.register("a", scattered(&mixed(1, 300, 40)));
    pair.register("b", scattered(&mixed(2, 200, 40)));
    pair
}

/// Those on the interpreter, and all.
fn launches(run: &Run) -> [usize; 2] {
    ["interpreted_launches", "kernel_launches"].map(|name| metric(run.plan.as_ref(), name))
}

fn files(dir: &Path) -> usize {
    dir.read_dir().unwrap().count()
}

/// A new kernel cache with the fixed kernels, as a first use leaves it.
async fn after_first_use() -> TempDir {
    static FIRST: OnceCell<TempDir> = OnceCell::const_new();
    let first = FIRST.get_or_init(async || {
        let dir = tempfile::tempdir().unwrap();
        let (options, seed) = (GpuOptions::default().with_cache_dir(dir.path()), 7);
        let gpu =
            if *DEVICE == "emulator" { options.emulate(seed) } else { options.open(0) }.unwrap();
        let ctx = pair(gpu.clone(), "tiered").await.gpu;
        run_all(&ctx, "SET gpu.mode = 'auto'").await;
        let large = "SELECT value % 7, count(*) FROM generate_series(1, 100000000000) GROUP BY 1";
        let uses_gpu = async || {
            let plan = ctx.sql(large).await.unwrap().create_physical_plan().await.unwrap();
            Run { plan, batches: Vec::new() }.has("Gpu")
        };
        assert!(!uses_gpu().await, "it would wait for the compiler");
        gpu.wait_for_kernels();
        assert!(has_fixed_kernels(&gpu) && uses_gpu().await);
        dir
    });
    let copy = tempfile::tempdir().unwrap();
    for file in first.await.path().read_dir().unwrap().map(Result::unwrap) {
        fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }
    copy
}

#[tokio::test]
async fn the_fixed_kernels_run_all_of_tpch() {
    let dir = after_first_use().await;
    let before = files(dir.path());
    let pair = pair(open(GpuOptions::default().with_cache_dir(dir.path())), "interpreted").await;
    tpch::register(&pair, "0.005");
    for is_cached in [false, true] {
        for table in tpch::TABLES.into_iter().filter(|_| is_cached) {
            pair.gpu.cache_on_gpu(table).await.unwrap();
        }
        let before = if is_cached { files(dir.path()) } else { before };
        for number in 1..=22 {
            let [interpreted, all] =
                launches(&pair.compare(tpch::query(number), tpch::sorted_by(number)).await);
            assert!(interpreted > 0 && interpreted == all, "Q{number}");
        }
        assert_eq!(files(dir.path()), before);
    }
}

#[tokio::test]
async fn a_small_query_is_compiled_only_once_it_has_come_again() {
    let dir = after_first_use().await;
    let (before, gpu) = (files(dir.path()), open(GpuOptions::default().with_cache_dir(dir.path())));
    let (pair, mut seen) = (pair(gpu.clone(), "tiered").await, Vec::new());
    for _ in 0..3 {
        let [interpreted, all] = launches(&pair.check(JOIN).await);
        gpu.wait_for_kernels();
        seen.push((interpreted == all, interpreted == 0, files(dir.path()) > before));
    }
    assert_eq!([seen[0], seen[2]], [(true, false, false), (false, true, true)]);
}

#[tokio::test]
async fn a_kernel_that_fails_to_compile_leaves_its_query_on_the_interpreter() {
    let dir = after_first_use().await;
    let device = FaultyGpu::new(GpuOptions::default().with_cache_dir(dir.path())).unwrap();
    compile_fixed_kernels(&device.gpu).unwrap();
    let failures = Arc::new(AtomicUsize::new(0));
    let count = Arc::clone(&failures);
    device.set_script(move |call| {
        (call == "compile")
            .then(|| count.fetch_add(1, Relaxed))
            .map(|_| CUresult::CUDA_ERROR_INVALID_VALUE)
    });
    let pair = pair(device.gpu.clone(), "tiered").await;
    for _ in 0..4 {
        let [interpreted, all] = launches(&pair.check(JOIN).await);
        assert_eq!(interpreted, all);
        device.gpu.wait_for_kernels();
    }
    assert!(failures.load(Relaxed) > 0);
}

#[tokio::test]
async fn the_tiers_share_one_sink() {
    let dir = after_first_use().await;
    let options = GpuOptions::default().with_cache_dir(dir.path()).with_seeded_tiers(3);
    let pair = pair(open(options), "tiered").await;
    let rows =
        format!("(SELECT value AS v, 'k' || (value % 50) AS name FROM range({}))", 3 * many_rows());
    let mut mixed = 0;
    for sql in [
        format!("SELECT name, v % 3, count(*), max(name), stddev(v) FROM {rows} GROUP BY 1, 2"),
        format!("SELECT count(*), sum(v), max(name) FROM a JOIN {rows} ON k = v % 1000"),
    ] {
        for _ in 0..3 {
            let [interpreted, all] = launches(&pair.check(&sql).await);
            mixed += usize::from(interpreted > 2 && interpreted + 2 < all);
        }
    }
    assert!(mixed > 0);
}

#[tokio::test]
async fn no_tier_moves_a_filter_ahead_of_one_that_fails() {
    for kernels in ["interpreted", "compiled"] {
        let ctx = pair(gpu(), kernels).await.gpu;
        run_all(
            &ctx,
            "CREATE TABLE t(x INT, y INT, z INT) AS VALUES (0, 0, 0), (1, 1, 1), (2, 2, 2)",
        )
        .await;
        ctx.cache_on_gpu("t").await.unwrap();
        let sql = "SELECT count(*) FROM t WHERE 100 / x > 1 AND (y = 1 OR z = 2)";
        let error = Run::new(&ctx, sql).await.err().unwrap().to_string();
        assert!(error.contains("Divide by zero"), "{kernels}: {error}");
    }
}

#[tokio::test]
async fn the_interpreter_reads_the_subject_of_a_pattern_once() {
    let nest = |text, _| format!("CASE WHEN {text} LIKE '%a%' THEN 'b' ELSE text END");
    let sql = format!("SELECT max({}) FROM a", (0..30).fold("text".to_owned(), nest));
    let run = pair(gpu(), "interpreted").await.check(&sql).await;
    assert!(!run.explained().contains("__cpu"));
}

/// Enough rows to fill each thread's tile.
#[tokio::test]
async fn a_tile_gives_each_of_its_rows_its_own_value() {
    let nested = |depth, around: fn(usize, &str) -> String| {
        (0..depth).fold("small".to_owned(), |inner, level| around(level, &inner))
    };
    let branches =
        |at, inner: &str| format!("CASE WHEN k > {at} OR flag THEN {inner} ELSE {at} END");
    let operands = |at, inner: &str| format!("(k + {at}) * ({inner}) % 7 - i8");
    let many_results = Vec::from_iter((0..14).map(|at| format!("max(i32 * {at} + k)")));
    let values = [
        // The nesting just fits a tile, and then does not.
        nested(3, branches),
        nested(4, branches),
        nested(9, branches),
        nested(14, operands),
        // Parts that go row by row, on values that the tile has computed.
        "CASE WHEN i32 <> 0 THEN 1000 / i32 END + length(text) * 1 - 0".into(),
        "CAST(u64 - 1 AS DOUBLE) * 0 + CAST(u64 * u64 AS DECIMAL(20, 0)) % 1000".into(),
        "rate * rate * -3 + price".into(),
        "CASE WHEN i16 IN (-1, 300, NULL) AND NOT flag THEN -i64 % 5 WHEN text < 'b' THEN u32 END"
            .into(),
    ];
    let pair = pair(gpu(), "interpreted").await;
    pair.register("t", scattered(&mixed(3, many_rows(), 12)));
    for is_cached in [false, true] {
        if is_cached {
            pair.gpu.cache_on_gpu("t").await.unwrap();
        }
        let mut queries = Vec::from_iter(values.iter().map(|value| {
            format!(
                "SELECT u8, count(v), min(v), max(v + v), sum(CAST(v AS DECIMAL(38, 4))), max(id)
                 FROM (SELECT *, {value} AS v FROM t WHERE k <> 3) WHERE v <> 2 OR i8 > 0 GROUP BY u8"
            )
        }));
        queries.push(format!("SELECT small, {} FROM t GROUP BY small", many_results.join(", ")));
        queries.push(
            "SELECT t.id, t.u64 + 1, -t.rate, b.text FROM t JOIN b ON t.k * 2 + 1 = b.k
             WHERE t.u64 + 1 > 1 AND t.id % 64 < 4"
                .into(),
        );
        for sql in queries {
            let [interpreted, all] = launches(&pair.check(&sql).await);
            assert!(interpreted > 0 && interpreted == all, "{sql}");
        }
    }
}

#[tokio::test]
async fn the_interpreter_spills() {
    let pair = pair(tiny_gpu(), "interpreted").await;
    pair.register("many", scattered(&mixed(3, 6000, 6000)));
    let sql = "SELECT a.id, max(b.text) FROM many a LEFT JOIN many b ON a.k = b.k GROUP BY 1";
    let run = pair.check(sql).await;
    assert!(run.parts_spilled() > 0 && launches(&run)[0] == launches(&run)[1]);
}

#[tokio::test]
async fn an_unknown_tier_is_refused() {
    let error = pair(gpu(), "compiled").await.gpu.sql("SET gpu.kernels = 'jit'").await.unwrap_err();
    assert!(error.to_string().contains("tiered, interpreted or compiled, not 'jit'"), "{error}");
}
