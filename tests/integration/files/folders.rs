//! Which files make a table, their formats, and Hive partitions.

use super::*;

#[test]
fn a_stray_file_stops_only_the_statements_that_name_it() {
    let dir = folder(&[("t.csv", CLEAN), ("settings.json", "{"), ("u.csv", "a\n1\nx\n")]);
    let Output { stdout, stderr, .. } = run(&dir, &[], ALL);
    assert_eq!(stdout, CLEAN);
    assert!(
        stderr.starts_with("warning: cannot read ./settings.json") && !stderr.contains("u.csv")
    );
    assert_eq!(result(&dir, &[], "SELECT count(*) AS n FROM 'u'"), "n\n2\n");

    let twins = folder(&[("t.csv", CLEAN), ("u.csv", CLEAN), ("u.tsv", "a\n1\n")]);
    assert_eq!(run(&twins, &[], ALL).stdout, CLEAN);
    assert!(!run(&twins, &[], "SELECT * FROM u").succeeded);

    let stderr = run(&folder(&[("t.xlsx", "PK")]), &[], ALL).stderr;
    assert!(stderr.contains("cannot read ./t.xlsx: expected .parquet"), "{stderr}");
}

#[test]
fn a_folder_is_one_table() {
    let others =
        [("t/3.csv", ""), ("t/._1.csv", "\0\u{5}"), ("t/README.md", "x"), ("t/_SUCCESS", "")];
    let seconds =
        [("t/2.CSV", "Shop,Amount\nOslo,10.5\n"), ("t/2.tsv", "amount\tshop\n10.5\tOslo\n")];
    for second in seconds {
        let parts = [&[("t/1.csv", "shop,amount\nZürich,2\n"), second], &others[..]].concat();
        assert_eq!(quiet_result(&folder(&parts), &[], ALL), CLEAN);
    }
    let unlike = folder(&[("t/1.csv", "a,b\n1,2\n"), ("t/2.csv", "a,c\n2,1\n")]);
    assert_refused(&unlike, ALL, &["2.csv: its columns are"]);

    let sql = format!("INSERT INTO t VALUES ('Zürich', 2); {ALL}");
    let dir = folder(&[("t/1.csv", "shop,amount\nOslo,10.5\n")]);
    assert_eq!(quiet_result(&dir, &[], &sql), format!("count\n1\n{CLEAN}"));
}

#[test]
fn no_data_in_a_folder_is_left_out_unasked() {
    for stray in ["t/2.feather", "t/2.xlsx", "t/old/2.csv", "t/k=1/2.csv"] {
        let dir = folder(&[("t/1.csv", CLEAN), (stray, CLEAN)]);
        assert_refused(&dir, ALL, &[stray, "pattern: './t/*"]);
        assert_eq!(quiet_result(&dir, &["--table", "t=./t/*.csv"], ALL), CLEAN);
    }
    let years =
        [("t/2023/1.csv", "shop,amount\nOslo,10.5"), ("t/2024/1.csv", "shop,amount\nZürich,2")];
    let dir = folder(&years);
    assert_refused(&dir, ALL, &["pattern: './t/*/*.csv'"]);
    assert_eq!(quiet_result(&dir, &["--table", "t=./t/*/*.csv"], ALL), CLEAN);
}

#[test]
fn each_format_is_read_as_a_file_and_as_a_folder() {
    let dir = csv(CLEAN);
    let (mut copies, mut reads) = (String::new(), String::new());
    let formats = [
        ("parquet", "parquet"),
        ("arrow", "arrow"),
        ("feather", "arrow"),
        ("json", "json"),
        ("csv.gz", "csv OPTIONS ('format.compression' 'gzip')"),
    ];
    for (at, (extension, format)) in formats.into_iter().enumerate() {
        for path in [format!("one{at}"), format!("many{at}/1"), format!("many{at}/2")] {
            copies += &format!("COPY t TO '{path}.{extension}' STORED AS {format};");
        }
        reads += &format!("SELECT shop, amount FROM one{at} ORDER BY shop;");
        reads +=
            &format!("SELECT shop, sum(amount) / 2 AS amount FROM many{at} GROUP BY 1 ORDER BY 1;");
    }
    quiet_result(&dir, &[], &copies);
    assert_eq!(quiet_result(&dir, &[], &reads), CLEAN.repeat(2 * formats.len()));
}

#[test]
fn the_columns_of_binary_files_are_never_confused() {
    let dir = csv(CLEAN);
    let copies = r#"COPY (SELECT 1 AS a, 2 AS b) TO 'swapped/1.arrow';
        COPY (SELECT 2 AS b, 1 AS a) TO 'swapped/2.arrow';
        COPY (SELECT 1 AS a) TO 'cased/1.parquet'; COPY (SELECT 1 AS "A") TO 'cased/2.parquet';
        COPY (SELECT 1 AS a) TO 'grown/1.parquet'; COPY (SELECT 1 AS b, 2 AS a) TO 'grown/2.parquet'"#;
    quiet_result(&dir, &[], copies);
    assert_refused(&dir, "SELECT sum(a) FROM swapped", &["2.arrow: its columns are"]);
    assert_refused(&dir, "SELECT sum(a) FROM cased", &["2.parquet: its columns are"]);
    assert_eq!(result(&dir, &[], "SELECT * FROM grown ORDER BY a"), "a,b\n1,\n2,1\n");
}

#[test]
fn a_damaged_file_is_named() {
    let dir = csv(CLEAN);
    let copy = |at| format!("COPY (SELECT * FROM range(1000)) TO 'p/{at}.parquet';");
    quiet_result(&dir, &[], &[1, 2, 3].map(copy).concat());
    let path = dir.path().join("p/2.parquet");
    let mut bytes = fs::read(&path).unwrap();
    bytes[4..60].fill(0xff);
    for bytes in [&bytes[..], &bytes[..100]] {
        fs::write(&path, bytes).unwrap();
        assert_refused(&dir, "SELECT sum(value) FROM p", &["p/2.parquet: it is damaged"]);
    }
}

#[test]
fn partition_keys_have_types() {
    let folders = [
        "month=9/day=2024-09-30",
        "month=10/day=2024-10-01",
        "month=__HIVE_DEFAULT_PARTITION__/day=2024-01-01",
    ];
    let sql = "SELECT max(month) AS m, count(month) AS n, max(day) + 1 AS d, sum(v) AS v FROM t;
        SELECT sum(v) AS v FROM t WHERE month = 9";
    // DataFusion lists only the first kind of folder as we do, and reads only the first two.
    for (text, hidden) in [("v\n1\n", ".1.crc"), ("v\n1\n", ".1.csv"), ("v\n1\nNA\n", ".1.crc")] {
        let paths = folders.map(|folder| format!("t/{folder}/1.csv"));
        let hidden = format!("t/{}/{hidden}", folders[0]);
        let files = Vec::from_iter(paths.iter().chain([&hidden]).map(|path| (&**path, text)));
        let months = 2 * (text.lines().count() - 1);
        let expected = format!("m,n,d,v\n10,{months},2024-10-02,3\nv\n1\n");
        assert_eq!(quiet_result(&folder(&files), &[], sql), expected);
    }
}

#[test]
fn a_filter_finds_a_partition_however_its_key_is_spelled() {
    let cases =
        [("01", "1", "1"), ("1.50", "1.5", "1"), ("a%3Ab+c", "'a:b+c'", "1"), ("007", "'7'", "0")];
    for (spelled, literal, rows) in cases {
        let dir =
            folder(&[(&*format!("t/k={spelled}/1.csv"), "v\n1\n"), ("t/k=12/1.csv", "v\n1\n")]);
        let sql = format!("SELECT count(v) AS n FROM t WHERE k = {literal}");
        assert_eq!(result(&dir, &[], &sql), format!("n\n{rows}\n"), "{spelled}");
    }
}

#[test]
fn a_key_of_figures_is_never_ordered_as_text() {
    for text in ["v\n1\n", "Title\n\nv,w\n1,2\n"] {
        let dir = folder(&[("t/k=9/1.csv", text), ("t/k=10/1.csv", text), ("t/k=x/1.csv", text)]);
        assert_refused(&dir, "SELECT max(k) FROM t", &["k=x/1.csv: its path has"]);
    }
    let dir = folder(&[("t/k=01-02-2024/1.csv", CLEAN)]);
    let sql = "SELECT max(k) AS k FROM t";
    assert_refused(&dir, sql, &["--date-order"]);
    assert_eq!(quiet_result(&dir, &["--date-order", "dmy"], sql), "k\n2024-02-01\n");
}

#[test]
fn an_untidy_table_runs_on_the_gpu_and_can_be_cached() {
    let dir = csv(format!("Sales\n{CLEAN}"));
    let sql = "SELECT shop, sum(amount) AS amount FROM t GROUP BY shop ORDER BY shop";
    let args = ["sql", "--device", &DEVICE, "--mode", "require", "--dir", ".", "--format", "csv"];
    for flags in [&["-c", sql][..], &["--cache", "t", "-c", sql]] {
        let output = dfcuda(dir.path(), &[], &[&args, flags].concat());
        assert_eq!(output.stdout, CLEAN, "{}", output.stderr);
    }
}
