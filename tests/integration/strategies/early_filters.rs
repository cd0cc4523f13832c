//! Rows that no kernel reads: a cached table's zones, and those that the host drops before an upload.

use datafusion_cuda::GpuCacheExt;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::joins::in_written_order;
use crate::support::{Pair, Run, many_rows, metric};

/// Each is a function of `value`, which counts the rows from 0 to `ROWS`.
const COLUMNS: [(&str, &str); 12] = [
    ("id", "value"),
    ("down", "(100 - value)::INT"),
    ("tiny", "(value * 256 / ROWS - 128)::TINYINT"),
    ("short", "arrow_cast(value * 65536 / ROWS, 'UInt16')"),
    ("word", "arrow_cast(4294967295 - value, 'UInt32')"),
    (
        "big",
        "arrow_cast((value - ROWS / 2)::DECIMAL(20, 0) + '9223372036854775808'::DECIMAL(20, 0), 'UInt64')",
    ),
    ("sparse", "(value - ROWS / 2) * 1000000007"),
    ("huge", "(value - 5)::DECIMAL(10, 0) * '18446744073709551615'::DECIMAL(20, 0)"),
    ("day", "(value * 4000 / ROWS)::INT::DATE"),
    ("gaps", "CASE WHEN value * 4 / ROWS IN (0, 3) AND value % 3 > 0 THEN value END"),
    ("late", "value * 4 / ROWS = 3"),
    ("noise", "value * 7919 % 1000"),
];

/// The cached table `cached`, and `host` in memory. `label` and `amount` make their rows wide.
async fn twin_tables() -> Pair {
    let pair = Pair::with_config(in_written_order().with_target_partitions(1));
    let columns = COLUMNS.map(|(name, value)| format!("{value} AS {name}")).join(", ");
    let wide = "'number ' || (value % 50) AS label, value::DECIMAL(15, 2) AS amount";
    let sql = format!("SELECT {columns}, {wide} FROM range(ROWS)");
    let rows = Run::new(&pair.stock, &sized(&sql)).await.unwrap().batches;
    pair.register("cached", vec![rows.clone()]);
    pair.register("host", vec![rows]);
    pair.gpu.cache_on_gpu("cached").await.unwrap();
    pair.use_kernels("interpreted").await;
    pair
}

fn sized(sql: &str) -> String {
    sql.replace("ROWS", &many_rows().to_string())
}

fn filtered_early(run: &Run) -> usize {
    metric(run.plan.as_ref(), "rows_filtered_early")
}

async fn check(pair: &Pair, rows: &str) -> usize {
    let sql = format!("SELECT count(*), sum(t.amount), max(t.label) FROM {rows}");
    filtered_early(&pair.compare(&sized(&sql), None).await)
}

#[tokio::test]
async fn a_selective_filter_spares_most_rows() {
    let pair = twin_tables().await;
    let tests = [
        "id < 10",
        "down = 95",
        "id >= ROWS - 10",
        "big < 5",
        "gaps IN (-1, 4, 5, 7, 8)",
        "day BETWEEN '1970-01-02' AND '1970-01-05' AND noise > 1",
        "NOT (id > 5 AND down < 90)",
        "id = (SELECT max(value) FROM range(7))",
    ];
    for test in tests {
        for table in ["cached", "host"] {
            let spared = check(&pair, &format!("{table} t WHERE {test}")).await;
            assert!(spared > many_rows() / 2, "{spared} rows of {table} for {test}");
        }
    }
    for test in ["id + 5 < 10", "date_part('year', day) = 1970", "late"] {
        assert!(check(&pair, &format!("cached t WHERE {test}")).await > many_rows() / 3, "{test}");
    }
    assert!(check(&pair, "host t WHERE noise = 7").await > many_rows() / 2);
}

#[tokio::test]
async fn a_filter_that_would_not_pay_is_left_to_the_kernel() {
    let pair = twin_tables().await;
    for rows in
        ["cached t WHERE noise = 7", "host t WHERE noise < 500", "host t WHERE label LIKE '%r 7%'"]
    {
        assert_eq!(check(&pair, rows).await, 0, "{rows}");
    }
}

#[tokio::test]
async fn only_a_long_gap_between_zones_is_worth_another_launch() {
    let pair = super::cached(&[("t", &sized("SELECT value FROM range(6 * ROWS)"))]).await;
    for (last, spared) in [(1, 5), (6, 6)] {
        let sql = format!("SELECT sum(value) FROM t WHERE value IN (3, 4, 5, {last} * ROWS - 1)");
        let run = pair.check(&sized(&sql)).await;
        assert_eq!((filtered_early(&run) + many_rows() / 2) / many_rows(), spared, "{sql}");
    }
}

#[tokio::test]
async fn no_error_is_lost_with_the_rows() {
    let pair = twin_tables().await;
    let few = "(SELECT value FROM range(100) WHERE value = 3) few";
    for table in ["cached", "host"] {
        for rows in [
            format!("{table} WHERE 7 / (id - ROWS + 1) < 1 AND id < 10"),
            format!(
                "{few} JOIN (SELECT * FROM {table} WHERE 7 / (id - ROWS + 1) < 1) ON value = id"
            ),
        ] {
            let sql = sized(&format!("SELECT sum(amount), max(label) FROM {rows}"));
            for ctx in [&pair.stock, &pair.gpu] {
                let error = Run::new(ctx, &sql).await.err().unwrap_or_else(|| panic!("{sql} ran"));
                assert!(error.to_string().contains("Divide by zero"), "{sql}: {error}");
            }
        }
    }
}

#[tokio::test]
async fn keys_that_would_empty_a_lower_join_hide_no_error_of_its_other_side() {
    let pair = twin_tables().await;
    let far = "(SELECT value FROM range(-100, 0) WHERE value = -3) far";
    let failing = "(SELECT noise FROM host WHERE regexp_like(label, '(' || id)) failing";
    let lower = format!("SELECT host.* FROM host JOIN {failing} USING (noise)");
    let sql = format!("SELECT sum(amount), max(label) FROM {far} JOIN ({lower}) ON value = id");
    for ctx in [&pair.stock, &pair.gpu] {
        let error = Run::new(ctx, &sql).await.err().expect("it fails");
        assert!(error.to_string().contains("did not compile"), "{error}");
    }
}

#[tokio::test]
async fn a_joins_few_keys_spare_most_uploads() {
    let pair = twin_tables().await;
    let few = "(SELECT * FROM cached WHERE id % (ROWS / 4) = 1) few";
    for (key, _) in COLUMNS.into_iter().filter(|(name, _)| *name != "late") {
        let spared = check(&pair, &format!("{few} JOIN host t ON few.{key} = t.{key}")).await;
        assert!(spared > many_rows() / 2, "{spared} rows for {key}");
    }
    let grouped = "SELECT id, sum(amount) AS amount, max(label) AS label FROM host GROUP BY id";
    for probe in
        [format!("JOIN ({grouped})"), "LEFT JOIN host".into(), "RIGHT SEMI JOIN host".into()]
    {
        let spared = check(&pair, &format!("{few} {probe} t ON few.id = t.id")).await;
        assert!(spared > many_rows() / 2, "{spared} rows for {probe}");
    }
}

#[tokio::test]
async fn a_join_that_needs_unmatched_rows_or_has_many_keys_gets_all() {
    let pair = twin_tables().await;
    let few = "(SELECT gaps FROM cached WHERE noise = 7) few";
    for rows in [
        format!("{few} RIGHT JOIN host t ON few.gaps = t.gaps"),
        format!("{few} FULL JOIN host t ON few.gaps = t.gaps"),
        format!("{few} RIGHT ANTI JOIN host t ON few.gaps = t.gaps"),
        format!("{few} RIGHT SEMI JOIN host t ON few.gaps IS NOT DISTINCT FROM t.gaps"),
        format!("{few} JOIN (SELECT * FROM host ORDER BY id LIMIT 3000) t ON few.gaps = t.gaps"),
        "(SELECT id FROM cached WHERE noise < 50) many JOIN host t ON many.id = t.id".into(),
    ] {
        assert_eq!(check(&pair, &rows).await, 0, "{rows}");
    }
}

/// Compares columns with their values in the rows around the ends of chunks, where zones end too.
fn predicate(rng: &mut TestRng, depth: usize) -> String {
    let mut below = |bound: usize| rng.next_u32() as usize % bound;
    let ((name, value), kind, operator) = (COLUMNS[below(COLUMNS.len())], below(9), below(6));
    let mut literal = || {
        let chunk_rows = (many_rows() / 4).next_power_of_two();
        let row = (below(5) * chunk_rows + below(3)).saturating_sub(2).min(many_rows() - 1);
        format!("({})", value.replace("value", &format!("{row}::BIGINT")))
    };
    match kind {
        0 => format!("{name} IN ({})", [(); 4].map(|()| literal()).join(", ")),
        1 => format!("{name} IS NULL"),
        2..6 if depth > 0 => {
            let (a, b) = (predicate(rng, depth - 1), predicate(rng, depth - 1));
            format!("{} ({a} {} {b})", ["", "NOT"][kind / 2 - 1], ["AND", "OR"][kind % 2])
        }
        _ => format!("{name} {} {}", ["=", "<>", "<", "<=", ">", ">="][operator], literal()),
    }
}

#[tokio::test]
async fn random_predicates_lose_no_row() {
    let (pair, mut rng) = (twin_tables().await, TestRng::from_seed(RngAlgorithm::ChaCha, &[1; 32]));
    let mut sparing = [0; 2];
    for _ in 0..80 {
        let test = predicate(&mut rng, 2);
        for (table, count) in ["cached", "host"].into_iter().zip(&mut sparing) {
            *count += usize::from(check(&pair, &format!("{table} t WHERE {test}")).await > 0);
        }
    }
    assert!(sparing.iter().all(|&queries| queries >= 15), "{sparing:?}");
}
