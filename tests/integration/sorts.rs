//! A sort of rows that are on the device runs there.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BinaryArray, Int64Array, RecordBatch, StringArray};
use datafusion_cuda::plan_with_cpu_reasons;

use crate::promises::run_all;
use crate::random::Dice;
use crate::support::{Pair, Run, config, many_rows, metric, tiny_gpu};
use crate::tables::mixed;

async fn pair(rows: usize) -> Pair {
    let pair = Pair::new().with_twin_tables(&mixed(1, rows, rows as i64 / 3)).await;
    pair.use_kernels("interpreted").await;
    pair
}

/// The query's order leaves no ties.
async fn check(pair: &Pair, sql: &str) -> Run {
    let run = pair.compare(sql, None).await;
    assert!(run.has("GpuSortExec") && !run.has("SortExec"), "{}", run.explained());
    run
}

pub fn direction(dice: &mut Dice) -> &'static str {
    dice.pick(&["", "DESC", "NULLS FIRST", "DESC NULLS LAST"])
}

/// The fewest rows are ranked in one launch, and the most span several tiles.
#[tokio::test]
async fn any_keys_in_any_directions() {
    for (rows, cases) in [(25, 0..26), (200, 26..78), (many_rows() / 2, 78..80)] {
        let pair = pair(rows).await;
        let schema = mixed(1, 1, 2).schema();
        let mut names = Vec::from_iter(schema.fields().iter().skip(1).map(|it| it.name().as_str()));
        names.extend(["-k", "substr(text, 1)", "substr(viewed, 2)", "NULL", "k % 2 = 0"]);
        for case in cases {
            let dice = &mut Dice(case);
            let more = Vec::from_iter((0..dice.below(4)).map(|_| dice.pick(&names)));
            let keys = [names[case as usize % names.len()]].into_iter().chain(more).chain(["id"]);
            let keys =
                Vec::from_iter(keys.map(|key| format!("{key} {}", direction(dice)))).join(", ");
            check(&pair, &format!("SELECT id, text, k FROM cached ORDER BY {keys}")).await;
        }
    }
}

/// The high halves tell groups of rows apart, whose sizes lie around the longest that is short.
#[tokio::test]
async fn wide_numbers_that_tie_in_their_first_bits() {
    for tie in [1, 2, 31, 256, 257] {
        let (dice, rows) = (&mut Dice(tie), 3000);
        let high = |row: u64| (row % (rows / tie)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        let rows = 0..rows / tie * tie;
        let keys = rows.clone().map(|row| (high(row) << 32 | (dice.below(40) as u64) << 20) as i64);
        let keys = Arc::new(Int64Array::from_iter_values(keys)) as ArrayRef;
        let ids = Arc::new(Int64Array::from_iter_values(rows.map(|row| row as i64)));
        let rows = RecordBatch::try_from_iter([("k", keys), ("id", ids)]).unwrap();
        let pair = Pair::new().with_twin_tables(&rows).await;
        pair.use_kernels("interpreted").await;
        for keys in ["k, id", "k DESC, id % 3, k + id", "id % 2, k, id DESC"] {
            check(&pair, &format!("SELECT id FROM cached ORDER BY {keys}")).await;
        }
    }
}

#[tokio::test]
async fn strings_that_differ_late_or_only_in_length() {
    let dice = &mut Dice(1);
    let strings = (0..500).map(|_| {
        let mut bytes = vec![dice.pick(&[0, 0, 255]); dice.pick(&[0, 1, 6, 7, 8, 14, 3000, 3001])];
        bytes.extend((0..dice.below(3)).map(|_| dice.pick(&[0, 1, 255])));
        (!dice.one_in(9)).then_some(bytes)
    });
    let strings = Arc::new(BinaryArray::from_iter(strings)) as ArrayRef;
    let ids = Arc::new(Int64Array::from_iter_values(0..500));
    let rows = RecordBatch::try_from_iter([("s", strings), ("id", ids)]).unwrap();
    let pair = Pair::new().with_twin_tables(&rows).await;
    for keys in ["s, id", "s DESC NULLS LAST, id", "id % 5, s NULLS FIRST, id DESC"] {
        // Or else a dictionary's codes would stand for them.
        let rows = "(SELECT id, CASE WHEN id >= 0 THEN s END AS s FROM cached)";
        check(&pair, &format!("SELECT id FROM {rows} ORDER BY {keys}")).await;
    }
}

#[tokio::test]
async fn above_and_below_other_operators() {
    let pair = pair(3000).await;
    for sql in [
        "SELECT k, min(text), sum(price) AS s FROM host GROUP BY k ORDER BY s DESC, k",
        "SELECT a.id, b.text FROM cached a FULL JOIN host b ON a.k = b.id ORDER BY b.text, a.id, b.id",
        "SELECT id, k + 1 FROM cached WHERE k > 5 ORDER BY viewed, id",
        "SELECT id FROM cached WHERE k < -5 ORDER BY text, id",
        "SELECT id FROM cached ORDER BY f64, id LIMIT 7 OFFSET 3",
        "SELECT id FROM cached ORDER BY huge DESC, id LIMIT 2500",
        "SELECT * FROM (SELECT id, k FROM cached ORDER BY k, id LIMIT 90) WHERE id > 999 ORDER BY k, id",
        "SELECT k, count(*) FROM (SELECT k FROM cached ORDER BY text, id LIMIT 40) GROUP BY k ORDER BY k",
    ] {
        assert_eq!(metric(check(&pair, sql).await.plan.as_ref(), "parts_spilled"), 0);
    }
}

/// The join's runtime filter must not reach the rows that the limit counts.
#[tokio::test]
async fn a_limit_comes_before_a_join_above_it() {
    let pair = pair(3000).await;
    let first = "(SELECT id FROM cached ORDER BY text, id LIMIT 50)";
    let sql = format!("SELECT a.id FROM {first} a JOIN cached b ON a.id = b.id WHERE b.small = 5");
    let run = pair.check(&sql).await;
    assert_eq!(
        metric(run.plan.as_ref(), "bytes_downloaded"),
        size_of::<i32>() * run.rows(),
        "{}",
        run.explained()
    );
}

#[tokio::test]
async fn of_parquet_files() {
    let (pair, dir) = (pair(3000).await, tempfile::tempdir().unwrap());
    let path = dir.path().join("f.parquet").display().to_string();
    run_all(&pair.stock, &format!("COPY (SELECT id, k, text FROM host) TO '{path}'")).await;
    for ctx in [&pair.stock, &pair.gpu] {
        ctx.register_parquet("file", &path, Default::default()).await.unwrap();
    }
    let run = check(&pair, "SELECT * FROM file WHERE k > 7 ORDER BY text, k DESC, id").await;
    assert!(run.has("GpuParquetScanExec"), "{}", run.explained());
    let run = pair.compare("SELECT * FROM file ORDER BY k, id LIMIT 5", None).await;
    assert!(!run.has("GpuSortExec"), "{}", run.explained());
}

#[tokio::test]
async fn what_stays_on_the_cpu() {
    let pair = pair(100).await;
    for (setting, sql) in [
        ("mode = 'require'", "SELECT id FROM cached ORDER BY cbrt(k), id"),
        ("mode = 'always'", "SELECT id FROM host ORDER BY k, id"),
        ("sorts = false", "SELECT id FROM cached ORDER BY k, id"),
    ] {
        run_all(&pair.gpu, &format!("SET gpu.{setting}")).await;
        assert!(pair.compare(sql, None).await.has("SortExec"), "{sql}");
    }
}

#[tokio::test]
async fn more_rows_than_fit_go_through_the_host() {
    let pair = Pair::on(tiny_gpu(), config());
    pair.use_kernels("interpreted").await;
    for (name, rows) in [("few", 200), ("many", 9000)] {
        pair.register(name, vec![vec![mixed(1, rows, 2)]]);
    }
    let long = StringArray::from_iter_values((0..100).map(|number| format!("{number:9000}")));
    pair.register(
        "long",
        vec![vec![RecordBatch::try_from_iter([("s", Arc::new(long) as _)]).unwrap()]],
    );
    assert!(pair.compare("SELECT rank() OVER (ORDER BY s) FROM long", None).await.has("SortExec"));

    let sql = "SELECT a.id, b.k FROM many a JOIN few b ON a.k = b.id ORDER BY a.id";
    assert!(pair.compare(sql, None).await.has("SortExec"));
    let (_, reasons) = plan_with_cpu_reasons(pair.gpu.sql(sql).await.unwrap()).await.unwrap();
    assert!(reasons[0].reason.contains("too many to sort"), "{reasons:?}");

    // No estimate foresees that this join multiplies its rows.
    let run =
        check(&pair, "SELECT a.id, b.id FROM few a JOIN few b ON a.k = b.k ORDER BY b.id, a.id")
            .await;
    assert!(metric(run.plan.as_ref(), "bytes_overflowed") > 0);
    let pairs = "SELECT a.id, a.text, b.id AS other FROM few a JOIN few b ON a.k = b.k";
    let over = "OVER (PARTITION BY text ORDER BY other, id)";
    let sql = format!("SELECT id, other, rank() {over}, sum(id) {over} FROM ({pairs})");
    assert!(metric(pair.check(&sql).await.plan.as_ref(), "bytes_overflowed") > 0);
}
