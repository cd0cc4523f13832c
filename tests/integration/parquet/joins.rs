//! The footers decide the order and the sides of joins.

use tempfile::TempDir;

use super::scans::{copy, set};
use super::{assert_decoded_on_gpu, decoded};
use crate::support::{Pair, Run, config, metric};

/// Each is a name and a query, and is written in row groups of 500.
async fn tables(pair: &Pair, tables: &[(&str, &str)]) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    for (name, select) in tables {
        let path = dir.path().join(format!("{name}.parquet"));
        copy(pair, select, &path, ", max_row_group_size 500").await;
        let path = path.display();
        set(pair, &format!("CREATE EXTERNAL TABLE {name} STORED AS PARQUET LOCATION '{path}'"))
            .await;
    }
    dir
}

#[track_caller]
fn assert_order(run: &Run, order: &str) {
    assert_decoded_on_gpu(run);
    assert!(run.explained().contains(&format!("join_order={order}")), "{}", run.explained());
}

#[tokio::test]
async fn a_build_side_may_have_more_keys_than_one_of_its_dictionaries_can_number() {
    let pair = Pair::new();
    let keys = |first, end| {
        format!(
            "SELECT arrow_cast('k' || value, 'Dictionary(Int8, Utf8)') AS k, value AS v FROM range({first}, {end})"
        )
    };
    let _dir = tables(&pair, &[("t", &keys(30, 130))]).await;
    let mut partitions = Vec::new();
    for first in [0, 70] {
        partitions.push(Run::new(&pair.stock, &keys(first, first + 70)).await.unwrap().batches);
    }
    pair.register("d", partitions);
    set(&pair, "SET datafusion.optimizer.join_reordering = false").await;
    // DataFusion's own join fails, as it puts its build side into one batch.
    let run = Run::new(&pair.gpu, "SELECT t.v FROM d JOIN t USING (k)").await.unwrap();
    assert!(run.explained().contains("DynamicFilter [ k@0 >= k0"), "{}", run.explained());
    assert_eq!(run.rows(), 100);
}

#[tokio::test]
async fn a_join_builds_on_the_side_that_the_footers_show_to_be_smaller() {
    // With one partition the join keeps its rows' order, and so its sides.
    let pair = Pair::with_config(config().with_target_partitions(2));
    let t = "SELECT value AS id, 'a' || (value % 9) AS a, 'b' || (value % 7) AS b FROM range(9000)";
    let _dir =
        tables(&pair, &[("t", t), ("few", "SELECT value * 6 AS key FROM range(1500)")]).await;
    // DataFusion expects a fifth of `t` to pass, and builds on `few`.
    let run =
        pair.check("SELECT id FROM few JOIN t ON key = id WHERE a LIKE '%3' AND b LIKE '%4'").await;
    assert!(run.explained().contains("on=[(key@0, id@0)]"), "{}", run.explained());
    assert_order(&run, "hash(id, key)");
}

const SHOPS: [(&str, &str); 3] = [
    (
        "buyers",
        "SELECT value AS buyer, value % 4 AS land, 'l' || (value % 4) AS name FROM range(600)",
    ),
    (
        "shops",
        "SELECT value AS shop, value % 4 AS land, 'l' || (value % 4) AS name FROM range(100)",
    ),
    ("sales", "SELECT value / 5 AS bought_by, value % 100 AS sold_by FROM range(3000)"),
];

#[tokio::test]
async fn a_join_that_would_multiply_rows_goes_last_if_its_keys_ranges_show_that() {
    let pair = Pair::new();
    let _dir = tables(&pair, &SHOPS).await;
    let on = |key: &str| {
        format!(
            "SELECT count(*) FROM shops JOIN buyers ON shops.{key} = buyers.{key}
             JOIN sales ON bought_by = buyer AND sold_by = shop"
        )
    };
    assert_order(&pair.check(&on("land")).await, "hash(shop, hash(buyer, bought_by))");
    assert!(pair.check(&on("name")).await.explained().contains("hash(shop, buyer)"));
}

#[tokio::test]
async fn a_dynamic_filter_still_prunes_after_its_join_has_moved() {
    let pair = Pair::with_config(config().with_target_partitions(1));
    let _dir = tables(&pair, &SHOPS).await;
    let sql = "SELECT count(*), sum(shop) FROM sales JOIN shops ON sold_by = shop
        JOIN buyers ON bought_by = buyer WHERE buyer % 600 = 250";
    let run = pair.check(sql).await;
    // DataFusion joins `shops` first.
    assert_order(&run, "hash(shop, hash(buyer, bought_by))");
    // Two of `buyers`, one of the six of `sales` for each of two columns, and one of `shops`.
    assert_eq!(metric(run.plan.as_ref(), "column_chunks_on_gpu"), 5);
}

#[tokio::test]
async fn a_few_scattered_keys_prune_the_row_groups_between_them() {
    let pair = Pair::new();
    let t = "SELECT value AS id, 'n' || (10000 + value) AS name, value % 7 AS v FROM range(9000)";
    let _dir = tables(&pair, &[("t", t)]).await;
    let wanted =
        "(VALUES (3, 'n10003'), (8700, 'n18700'), (3, NULL), (NULL, 'n10003')) w(id, name)";
    for key in ["id", "name"] {
        let run = pair.check(&format!("SELECT sum(v) FROM {wanted} JOIN t USING ({key})")).await;
        assert_eq!(decoded(&run), [2 * 2, 0], "{key}");
    }
    // On either side of the most that are listed.
    for keys in 149..153 {
        let wanted = format!("(SELECT value * 59 AS id FROM range({keys}))");
        let run = pair.check(&format!("SELECT id, v FROM {wanted} w JOIN t USING (id)")).await;
        assert_eq!(run.rows(), keys);
    }
}

#[tokio::test]
async fn a_join_that_swaps_its_sides_prunes_its_new_probe_side() {
    let pair = Pair::with_config(config().with_target_partitions(2));
    let t = "SELECT value AS id, 'a' || (value % 9) AS a, 'b' || (value % 7) AS b FROM range(4000)";
    let _dir = tables(&pair, &[("t", t), ("few", "SELECT value AS key FROM range(600)")]).await;
    let from = |join| {
        format!(
            "FROM few {join} (SELECT id FROM t WHERE a LIKE '%3' AND b LIKE '%4' AND id % 10000 < 400) ON key = id"
        )
    };
    let run = pair.check(&format!("SELECT id, key {}", from("JOIN"))).await;
    assert!(run.explained().contains("on=[(key@0, id@0)]"), "{}", run.explained());
    assert_order(&run, "hash(id, key)");
    // All of `t`, and one of the two row groups of `few`.
    assert_eq!(decoded(&run), [8 * 3 + 1, 0]);
    assert_eq!(pair.check(&format!("SELECT id, key {}", from("LEFT JOIN"))).await.rows(), 600);
}
