//! What `datafusion-distributed` would lose of a plan changes no answer.

use std::fs;

use datafusion::arrow::datatypes::DataType::Int64;
use datafusion::prelude::CsvReadOptions;

use super::cluster::{Process, pair, tpch_files};
use super::gpu_tasks;

#[tokio::test(flavor = "multi_thread")]
async fn files_too_small_or_unfit_to_split_are_read_once() {
    let (workers, dir) = ([(); 3].map(|()| Process::with_gpu()), tpch_files().await);
    let pair = pair(workers.iter().map(|worker| worker.url.clone()), dir.path()).await;
    let tables = [("quoted", "1,\"a\n2,b\n3,c\"\n", true), ("tiny", "1,a\n", false)];
    for (name, row, has_newlines) in tables {
        let folder = dir.path().join(name);
        fs::create_dir(&folder).unwrap();
        for file in ["a.csv", "b.csv"] {
            fs::write(folder.join(file), format!("k,v\n{}", row.repeat(7))).unwrap();
        }
        let options = CsvReadOptions::new().newlines_in_values(has_newlines);
        for ctx in [&pair.stock, &pair.gpu] {
            ctx.register_csv(name, folder.to_str().unwrap(), options.clone()).await.unwrap();
        }
        for partitions in [2, 16] {
            let set = format!("SET datafusion.execution.target_partitions = {partitions}");
            pair.gpu.sql(&set).await.unwrap();
            let sql = format!("SELECT k, v, count(*) FROM {name} GROUP BY 1, 2");
            assert_eq!(gpu_tasks(&pair.compare(&sql, Some(&[])).await).await, [0, 3]);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn files_keep_the_partitions_that_they_declare() {
    let (workers, dir) = ([(); 3].map(|()| Process::with_gpu()), tpch_files().await);
    let pair = pair(workers.iter().map(|worker| worker.url.clone()), dir.path()).await;
    let folder = dir.path().join("days");
    for file in ["day=1/a", "day=1/b", "day=2/a", "day=2/b", "day=3/a"] {
        let path = folder.join(file).with_extension("csv");
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "v\n1\n2\n").unwrap();
    }
    let options = CsvReadOptions::new().table_partition_cols(vec![("day".into(), Int64)]);
    for ctx in [&pair.stock, &pair.gpu] {
        ctx.sql("SET datafusion.optimizer.preserve_file_partitions = 1").await.unwrap();
        ctx.register_csv("days", folder.to_str().unwrap(), options.clone()).await.unwrap();
    }
    let run = pair.compare("SELECT day, sum(v) FROM days GROUP BY 1", Some(&[])).await;
    assert!(run.explained().contains("mode=SinglePartitioned"), "{}", run.explained());
}

#[tokio::test(flavor = "multi_thread")]
async fn sorted_files_stay_sorted_through_a_shuffle() {
    let (workers, dir) = ([(); 3].map(|()| Process::with_gpu()), tpch_files().await);
    let pair = pair(workers.iter().map(|worker| worker.url.clone()), dir.path()).await;
    let path = dir.path().join("sorted.parquet");
    let create = format!(
        "CREATE EXTERNAL TABLE sorted (l_orderkey BIGINT, l_partkey BIGINT) STORED AS PARQUET
         WITH ORDER (l_orderkey) LOCATION '{}'",
        path.display()
    );
    let copy = format!(
        "COPY (SELECT l_orderkey, l_partkey FROM lineitem ORDER BY 1) TO '{}'
         OPTIONS (max_row_group_size 5000)",
        path.display()
    );
    pair.stock.sql(&copy).await.unwrap().collect().await.unwrap();
    for ctx in [&pair.stock, &pair.gpu] {
        ctx.sql(&create).await.unwrap();
    }
    for mode in ["always", "require"] {
        pair.gpu.sql(&format!("SET gpu.mode = '{mode}'")).await.unwrap();
        for limit in ["", "LIMIT 30"] {
            let sql =
                format!("SELECT l_orderkey, count(*) FROM sorted GROUP BY 1 ORDER BY 1 {limit}");
            let plan = pair.compare(&sql, None).await.explained();
            assert!(plan.contains("NetworkShuffleExec") && plan.contains("=Sorted"), "{plan}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_cannot_be_sent_runs_on_the_coordinator() {
    let (workers, dir) = ([(); 3].map(|()| Process::without_gpu()), tpch_files().await);
    let pair = pair(workers.iter().map(|worker| worker.url.clone()), dir.path()).await;
    for (name, format, options, text) in [
        ("ended", "csv", "'format.terminator' ';', 'format.has_header' 'false'", "a;b;c;"),
        ("listed", "json", "'format.newline_delimited' 'false'", r#"[{"s": "a"}, {"s": "b"}]"#),
    ] {
        let folder = dir.path().join(name);
        fs::create_dir(&folder).unwrap();
        for file in ["a", "b"] {
            fs::write(folder.join(file).with_extension(format), text).unwrap();
        }
        let create = format!(
            "CREATE EXTERNAL TABLE {name} (s TEXT) STORED AS {format} LOCATION '{}/'
             OPTIONS ({options})",
            folder.display()
        );
        for ctx in [&pair.stock, &pair.gpu] {
            ctx.sql(&create).await.unwrap();
        }
    }
    let window = |call: &str, filter: &str| {
        format!(
            "SELECT c_custkey, {call} OVER (PARTITION BY c_nationkey ORDER BY c_custkey)
             FROM customer {filter}"
        )
    };
    for sql in [
        "SELECT s, count(*) FROM ended GROUP BY s",
        "SELECT s, count(*) FROM listed GROUP BY s",
        "SELECT c_custkey, file_row_index() FROM customer",
        "SELECT sum(c_custkey) FROM (SELECT * FROM customer LIMIT 4294967298)",
        &window("sum(c_acctbal) FILTER (WHERE c_custkey > 900)", ""),
        &window("lag(nullif(c_custkey % 3, 1)) IGNORE NULLS", ""),
        &window("row_number()", "WHERE c_nationkey = 1"),
    ] {
        assert!(!pair.compare(sql, Some(&[])).await.has("DistributedExec"), "{sql}");
    }
    assert!(pair.compare(&window("row_number()", ""), Some(&[])).await.has("DistributedExec"));
}
