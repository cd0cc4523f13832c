//! `dfcuda sql` on files as people save them.

use std::fs;

use tempfile::TempDir;

use crate::command::{Output, dfcuda};
use crate::support::DEVICE;

const CLEAN: &str = "shop,amount\nOslo,10.5\nZürich,2.0\n";
const ALL: &str = "SELECT * FROM t ORDER BY shop";

fn folder(files: &[(&str, impl AsRef<[u8]>)]) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    dir
}

fn run(dir: &TempDir, flags: &[&str], sql: &str) -> Output {
    let args = ["sql", "--device", &DEVICE, "--mode", "off", "--dir", ".", "--format", "csv"];
    dfcuda(dir.path(), &[], &[&args, flags, &["-c", sql]].concat())
}

#[track_caller]
fn quiet_result(dir: &TempDir, flags: &[&str], sql: &str) -> String {
    let output = run(dir, flags, sql);
    assert!(output.succeeded && output.stderr.is_empty(), "{}", output.stderr);
    output.stdout
}

#[test]
fn ordinary_forms_of_csv_give_the_clean_result() {
    let forms = [
        ("t.csv", format!("\u{feff}{CLEAN}")),
        ("t.csv", CLEAN.replace('\n', "\r\n")),
        ("t.csv", format!("\r\n{}", CLEAN.replace('\n', "\r\n\r\n"))),
        ("t.csv", CLEAN.trim_end().into()),
        ("t.tsv", CLEAN.replace(',', "\t")),
        ("T.CSV", CLEAN.replace("shop,amount", "SHOP,\"Amount \"")),
    ];
    for (name, text) in forms {
        assert_eq!(quiet_result(&folder(&[(name, &text)]), &[], ALL), CLEAN, "{text:?}");
    }
    for (delimiter, flag) in [(";", ";"), ("\t", r"\t")] {
        let tabs = CLEAN.replace(',', "\t");
        let dir = folder(&[("t.csv", CLEAN.replace(',', delimiter)), ("u.tsv", tabs)]);
        let both = "SELECT * FROM t NATURAL JOIN u ORDER BY shop";
        assert_eq!(quiet_result(&dir, &["--delimiter", flag], both), CLEAN);
    }
}

#[test]
fn a_column_answers_to_its_quoted_spelling_too() {
    let dir = folder(&[("t.csv", ",Shop,Amount,x,X\n0,a,1,2,3\n")]);
    let sql = r#"SELECT column_1, "Shop", Amount AS "Amount", x, "X" FROM t"#;
    assert_eq!(quiet_result(&dir, &[], sql), "column_1,Shop,Amount,x,X\n0,a,1,2,3\n");
}

#[test]
fn a_name_or_value_may_hold_any_delimiter() {
    for text in ["id,a;b;c\n1,x\n", "name\n\"Doe, Jo\"\n"] {
        assert_eq!(quiet_result(&folder(&[("t.csv", text)]), &[], "SELECT * FROM t"), text);
    }
}

#[test]
fn an_ambiguous_file_is_refused_with_the_cause() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let cases: [(&str, Vec<u8>, &str); 11] = [
        ("t.csv", CLEAN.replace(',', ";").into(), "--delimiter ';'"),
        ("t.csv", CLEAN.replace(',', "\t").into(), r"--delimiter '\t'"),
        ("t.csv", format!("Sales\n{CLEAN}").into(), "Remove any title"),
        ("t.csv", format!("Sales,\n,\n{CLEAN}").into(), "Remove any title"),
        ("t.csv", b"shop\nZ\xfcrich\n".into(), "save it as UTF-8"),
        ("t.csv", utf16(&format!("\u{feff}{CLEAN}")), "save it as UTF-8"),
        ("t.csv", utf16("shop\nOslo\n"), "save it as UTF-8"),
        ("t.csv", "a,shop\n1,\"Oslo\n2,Lima\n".into(), "row 2 opens a quote"),
        ("t.csv", "shop,shop\n1,2\n".into(), "two of its columns"),
        ("t.csv", "".into(), "it is empty"),
        ("t.json", "[{\"shop\": 1}]".into(), "one JSON object"),
    ];
    for (name, bytes, cause) in cases {
        let Output { succeeded, stdout, stderr } = run(&folder(&[(name, bytes)]), &[], ALL);
        assert!(!succeeded && stdout.is_empty(), "{cause}: {stdout}");
        assert!(stderr.contains(name) && stderr.contains(cause), "{cause}: {stderr}");
    }
}

#[test]
fn a_doubtful_file_is_read_with_a_warning() {
    let cases = [
        ("a,b\n1,x\n\"1,234\",y\n", "row 3 has \"1,234\""),
        ("a,b\n1,NA\n2,10\n3,NA\n4,9\n5,NA\n", "row 2 has \"NA\""),
        ("a,b\n1,9\n2,100000000000000000000\n", "row 3 has \"1000"),
        ("a,b\n1,31 Jan 2024\n2,5 February 2024\n", "row 2 has \"31 Jan 2024\""),
        ("a,b\nx,1\ny,2\nTotal,3\n", "sums will include it"),
        ("a,b\n2024-01-31,x\n2024-02-01,y\nTotal,z\n", "row 4 has \"Total\""),
        ("a,b\n1,x\n,\n", "row 3 has no values"),
        ("a, b\n1, x\n", "start with a space"),
        ("x,1\ny,2\n", "taken as the header"),
        ("shop;amount, EUR\nOslo;10,5\n", "--delimiter ';'"),
        ("Sales\na;b\nx;y\n", "--delimiter ';'"),
    ];
    for (text, doubt) in cases {
        let output = run(&folder(&[("t.csv", text)]), &[], "SELECT * FROM t");
        assert!(output.succeeded && output.stderr.contains(doubt), "{text}: {}", output.stderr);
    }
}

#[test]
fn a_stray_file_stops_only_the_statements_that_name_it() {
    let dir = folder(&[("t.csv", CLEAN), ("settings.json", "{\n}"), ("u.csv", "a\n1\nx\n")]);
    let Output { stdout, stderr, .. } = run(&dir, &[], ALL);
    assert_eq!(stdout, CLEAN);
    assert!(
        stderr.starts_with("warning: cannot read ./settings.json") && !stderr.contains("u.csv")
    );

    let twins = folder(&[("t.csv", CLEAN), ("u.csv", CLEAN), ("u.tsv", "a\n1\n")]);
    assert_eq!(run(&twins, &[], ALL).stdout, CLEAN);
    assert!(!run(&twins, &[], "SELECT * FROM u").succeeded);
}

#[test]
fn a_folder_is_one_table() {
    let parts = [
        ("t/1.csv", "shop,amount\nZürich,2\n"),
        ("t/2.CSV", "Shop,Amount\nOslo,10.5\n"),
        ("t/3.csv", ""),
        ("t/._1.csv", "\0\u{5}"),
    ];
    assert_eq!(quiet_result(&folder(&parts), &[], ALL), CLEAN);

    let partitions =
        [("t/shop=Oslo/1.csv", "amount\n10.5\n"), ("t/shop=Lima/1.csv", "amount\n2\n")];
    assert_eq!(quiet_result(&folder(&partitions), &[], ALL), "amount,shop\n2.0,Lima\n10.5,Oslo\n");

    let hidden = run(&folder(&[partitions[0], ("t/shop=Oslo/.1.csv", "x")]), &[], ALL);
    assert!(hidden.stderr.contains("give no columns"), "{}", hidden.stderr);

    let swapped = run(&folder(&[("t/1.csv", "a,b\n1,2\n"), ("t/2.csv", "b,a\n2,1\n")]), &[], ALL);
    assert!(!swapped.succeeded && swapped.stderr.contains("2.csv: its columns are"));

    let mixed = folder(&[("t/1.csv", CLEAN), ("t/2.jsonl", "{}"), ("t/old/1.csv", CLEAN)]);
    let Output { stdout, stderr, .. } = run(&mixed, &[], ALL);
    assert_eq!(stdout, CLEAN);
    assert!(stderr.contains("2.jsonl is left out") && stderr.contains("old is left out"));
}

#[test]
fn each_format_is_read_as_a_file_and_as_a_folder() {
    let dir = folder(&[("t.csv", CLEAN)]);
    let (mut copies, mut reads) = (String::new(), String::new());
    for format in ["parquet", "arrow", "json"] {
        copies += &format!("COPY t TO 'one_{format}.{format}';");
        copies += &format!("COPY t TO 'many_{format}/' STORED AS {format};");
        reads += &format!("SELECT shop, amount FROM one_{format} ORDER BY shop;");
        reads += &format!("SELECT shop, amount FROM many_{format} ORDER BY shop;");
    }
    quiet_result(&dir, &[], &copies);
    assert_eq!(quiet_result(&dir, &[], &reads), CLEAN.repeat(6));
}

#[test]
fn values_after_the_sample_are_not_lost() {
    let (header, blanks) = (Vec::from_iter((0..250).map(|at| format!("c{at}"))), ",".repeat(249));
    let rows = format!("1{blanks}\n").repeat(1000);
    let dir = folder(&[("t.csv", format!("{}\n{rows}1.5{blanks}late\n", header.join(",")))]);
    assert_eq!(quiet_result(&dir, &[], "SELECT max(c249) AS m FROM t"), "m\nlate\n");
    let output = run(&dir, &[], "SELECT max(c0) FROM t");
    assert!(output.stderr.contains("CREATE EXTERNAL TABLE"), "{}", output.stderr);
}

#[test]
fn a_file_with_line_breaks_in_values_is_not_split_among_threads() {
    let row = format!("1,\"{}\"\n", "1,x\n".repeat(100));
    let dir = folder(&[("t.csv", format!("a,b\n{}", row.repeat(3)))]);
    let sql = "SET datafusion.optimizer.repartition_file_min_size = 1;
        SET datafusion.execution.target_partitions = 7; SELECT sum(a) AS n FROM t";
    assert_eq!(quiet_result(&dir, &[], sql), "n\n3\n");
}
