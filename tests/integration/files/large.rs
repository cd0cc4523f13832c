//! Files whose schema is inferred in several chunks, and scanned in several partitions.

use super::*;

const ROWS: usize = 30_000;
const SPLIT: &str = "SET datafusion.optimizer.repartition_file_min_size = 1;
    SET datafusion.execution.target_partitions = 7;";

/// Line 1 is the header, and `last` starts at line `ROWS + 2`.
fn ending_in(last: &str) -> TempDir {
    let rows = "7,1,2024-01-31 08:00:00,,x\n".repeat(ROWS);
    csv(format!("k,v,at,late,note\n{rows}{last}\n"))
}

#[test]
fn a_type_comes_from_every_row() {
    let dir = ending_in("007,1.5,2024-01-31 08:00:00.750,late,x");
    let sql = "SELECT count(DISTINCT k) AS k, sum(v) AS v, max(at) AS at, max(late) AS late FROM t";
    assert_eq!(result(&dir, &[], sql), "k,v,at,late\n2,30001.5,2024-01-31T08:00:00.750,late\n");

    let sql = "SELECT count(*) AS n FROM t WHERE k = 'A17'";
    assert_eq!(result(&ending_in("A17,1,,,x"), &[], sql), "n\n1\n");
}

#[test]
fn late_rows_that_are_no_data_are_left_out() {
    let dir = ending_in(",,,,\n  \n7,NA,,,x\nTotal,30000,,,");
    let sql = format!("{SPLIT} SELECT count(*) AS n, sum(v) AS v, max(k) AS k FROM t");
    assert_eq!(result(&dir, &[], &sql), "n,v,k\n30001,30000,7\n");
}

#[test]
fn a_late_fault_is_reported_at_its_line() {
    let after = "7,1,,,x\n".repeat(ROWS);
    for (row, cause) in [("7,1,,,\"x", "opens a quote"), ("7,1,,,x,y", "should have 5 fields")] {
        let dir = ending_in(&format!("{row}\n{after}"));
        let sql = format!("{SPLIT} SELECT count(*) FROM t");
        assert_refused(&dir, &sql, &[&format!("t.csv: line 30002 {cause}")]);
    }
}

#[test]
fn line_breaks_in_values_do_not_start_rows() {
    // The value spans whole chunks, and each of its lines would be a row.
    let last = format!("7,1,,,\"{}\"\n7,1,,,x", "7,1,,,é\n".repeat(3 * ROWS));
    for untidiness in ["", "\n,,,,"] {
        let dir = ending_in(&format!("{last}{untidiness}"));
        let sql = format!("{SPLIT} SELECT sum(v) AS v FROM t");
        assert_eq!(quiet_result(&dir, &[], &sql), "v\n30002\n");
    }
}

#[test]
fn clean_files_are_scanned_by_datafusion() {
    let files =
        [("a.csv", "k;v\n\n007;\"x;y\"\r\n"), ("b.jsonl", "{\"k\":1}\n"), ("c/k=1/0.csv", CLEAN)];
    let plans = result(&folder(&files), &[], "EXPLAIN SELECT * FROM a, b, c");
    assert_eq!(plans.matches("file_type=csv").count(), 2, "{plans}");
    assert!(plans.contains("file_type=json"), "{plans}");
}

#[test]
fn a_clean_file_is_checked_once_until_it_changes() {
    let text = format!("Key,note\n{}", format!("107,{}\n", "x".repeat(100)).repeat(11_000));
    let (dir, cache) = (csv(&text), tempfile::tempdir().unwrap());
    let least = |flags: &[&str], column: &str| {
        let sql = format!("SELECT arrow_typeof(min({column})) AS y, min({column}) AS k FROM t");
        let args = ["sql", "--mode", "off", "--dir", ".", "--format", "csv", "-c", &sql];
        let env = [("DFCUDA_CACHE_DIR", cache.path().to_str().unwrap())];
        dfcuda(dir.path(), &env, &[&args, flags].concat()).stdout
    };
    // A file that has just been written is not remembered.
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert_eq!(least(&[], "key"), "y,k\nInt64,107\n");

    // Only a run that skips inference takes this type.
    let entry = fs::read_dir(cache.path().join("tables")).unwrap().next().unwrap().unwrap().path();
    let marked = fs::read_to_string(&entry).unwrap().replace("Int64", "Int32");
    fs::write(&entry, &marked).unwrap();
    assert_eq!(least(&[], "\"Key\""), "y,k\nInt32,107\n");
    assert_eq!(least(&["--text", "key"], "key"), "y,k\nUtf8,107\n");

    fs::write(&entry, &marked).unwrap();
    let path = dir.path().join("t.csv");
    let written = path.metadata().unwrap().modified().unwrap();
    fs::write(&path, text.replacen("107", "007", 1)).unwrap();
    fs::File::open(&path).unwrap().set_modified(written).unwrap();
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert_eq!(least(&[], "key"), "y,k\nUtf8,007\n");
}
