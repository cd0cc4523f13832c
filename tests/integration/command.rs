//! `dfcuda`, as a user runs it.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use datafusion_cuda::{GpuOptions, has_fixed_kernels};

use crate::support::{DEVICE, open};
use crate::tpch::TABLES;

pub struct Output {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

pub fn dfcuda(dir: &Path, env: &[(&str, &str)], args: &[&str]) -> Output {
    let mut command = crate::support::dfcuda_command();
    let output = command.current_dir(dir).envs(env.iter().copied()).args(args).output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    Output { succeeded: output.status.success(), stdout, stderr }
}

/// With every join and aggregate on the device in use.
fn on_device(dir: &Path, args: &[&str]) -> String {
    let output = dfcuda(dir, &[], &[args, &["--device", &DEVICE, "--mode", "require"]].concat());
    assert!(output.succeeded, "{}", output.stderr);
    output.stdout
}

#[test]
fn sql_reads_files_and_prints_each_format() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("sales.csv"), "shop,amount\n1,10\n2,\n1,5\n").unwrap();
    fs::write(dir.path().join("notes.txt"), "not a table").unwrap();
    fs::create_dir(dir.path().join("more")).unwrap();
    fs::write(
        dir.path().join("more/x.jsonl"),
        "{\"id\":1,\"name\":\"a, b\"}\n{\"id\":2,\"name\":\"c\"}\n",
    )
    .unwrap();
    let sql = "CREATE VIEW shops AS SELECT * FROM more;
        SELECT name, sum(amount) AS total FROM sales JOIN shops ON shop = id GROUP BY name ORDER BY name";
    fs::write(dir.path().join("query.sql"), sql).unwrap();

    let print = |format| {
        on_device(dir.path(), &["sql", "--dir", ".", "--format", format, "-f", "query.sql"])
    };
    assert_eq!(print("csv"), "name,total\n\"a, b\",15\nc,\n");
    assert_eq!(
        print("json"),
        "{\"name\":\"a, b\",\"total\":15}\n{\"name\":\"c\",\"total\":null}\n"
    );
    assert!(print("table").contains("| a, b | 15    |"));
    let none = [
        "sql",
        "--table",
        "t=sales.csv",
        "--format",
        "csv",
        "-c",
        "SELECT * FROM t WHERE shop = 9",
    ];
    assert_eq!(on_device(dir.path(), &none), "shop,amount\n");
}

#[test]
fn bad_input_gets_one_message_and_a_failure() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("broken.parquet"), "not Parquet at all").unwrap();
    let wrong_device = if *DEVICE == "cuda" {
        "there is no CUDA device 99"
    } else {
        "NVIDIA driver|no CUDA device 99"
    };
    let cases: [(&[&str], &str); 10] = [
        (&["sql", "-c", "SELEC 1"], "Expected: an SQL statement"),
        (&["sql", "-c", "SELECT * FROM nowhere"], "nowhere"),
        (&["sql", "--table", "t=missing.csv", "-c", "SELECT 1"], "cannot read missing.csv"),
        (&["sql", "--table", "t=broken.parquet", "-c", "SELECT 1"], "cannot read broken.parquet"),
        (&["sql", "-f", "missing.sql"], "cannot read missing.sql"),
        (&["sql", "--device", "cuda:99", "-c", "SELECT 1"], wrong_device),
        (&["tpch", "--dir", "."], "lacks region, nation"),
        (&["sql", "--cache", "nowhere", "-c", "SELECT 1"], "cannot cache nowhere"),
        (&["tpch", "--stock-data", "host"], "needs --data resident"),
        (&["tpch", "--scale", "0"], "expected a number from"),
    ];
    for (args, messages) in cases {
        let Output { succeeded, stdout, stderr } = dfcuda(dir.path(), &[], args);
        assert!(!succeeded && stdout.is_empty(), "{args:?}");
        assert!(messages.split('|').any(|message| stderr.contains(message)), "{args:?}: {stderr}");
        assert_eq!(stderr.lines().filter(|line| line.starts_with("error")).count(), 1, "{stderr}");
    }
}

#[test]
fn a_missing_compiler_is_named() {
    let env = [("DFCUDA_NVRTC", "/nowhere/libnvrtc.so"), ("CXX", "/nowhere/c++")];
    let output = dfcuda(Path::new("/"), &env, &["sql", "--device", &DEVICE, "-c", "SELECT 1"]);
    let expected =
        if *DEVICE == "cuda" { "pip install nvidia-cuda-nvrtc" } else { "needs a C++ compiler" };
    assert!(!output.succeeded && output.stderr.contains(expected), "{}", output.stderr);
}

#[test]
fn with_no_gpu_auto_says_so_and_runs_on_the_cpu() {
    let output =
        dfcuda(Path::new("/"), &[("CUDA_VISIBLE_DEVICES", "")], &["sql", "-c", "SELECT 6 * 7"]);
    assert!(output.succeeded && output.stdout.contains("| 42 "));
    assert!(
        output.stderr.starts_with("No GPU") && output.stderr.lines().count() == 1,
        "{}",
        output.stderr
    );
}

#[test]
fn tpch_writes_tables_and_reads_them_back_with_decimal_or_double_columns() {
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path();
    let table = on_device(
        dir,
        &[
            "tpch",
            "--scale",
            "0.005",
            "--query",
            "6",
            "--write-dir",
            "decimal",
            "--compare",
            "--json",
            "times",
        ],
    );
    assert!(
        table.lines().any(|line| line.starts_with("Q6") && line.ends_with("x  stock")),
        "{table}"
    );
    for start in ["GPU: ", "CPU: ", "total ", "The geometric mean"] {
        assert!(table.lines().any(|line| line.starts_with(start)), "{table}");
    }
    let times = fs::read_to_string(dir.join("times")).unwrap();
    let records: Vec<serde_json::Value> = times.lines().map(|line| line.parse().unwrap()).collect();
    assert!(records.len() == 2 && records[1]["engine"] == "datafusion", "{times}");
    assert!(records[0]["case"] == "sf0.005/host/q6" && records[0]["seconds"].as_f64() > Some(0.0));

    let copy = |name: &str| {
        let decimals: &[&str] = match name {
            "lineitem" => &["l_quantity", "l_extendedprice", "l_discount", "l_tax"],
            "orders" => &["o_totalprice"],
            "partsupp" => &["ps_supplycost"],
            "customer" => &["c_acctbal"],
            "supplier" => &["s_acctbal"],
            _ => &[],
        };
        let casts: Vec<_> =
            decimals.iter().map(|c| format!("CAST({c} AS DOUBLE) AS {c}")).collect();
        let replace = if casts.is_empty() {
            String::new()
        } else {
            format!("REPLACE ({})", casts.join(", "))
        };
        format!("COPY (SELECT * {replace} FROM {name}) TO 'double/{name}/' STORED AS PARQUET;")
    };
    on_device(dir, &["sql", "--dir", "decimal", "-c", &TABLES.map(copy).concat()]);
    for (tables, place) in [("decimal", "parquet"), ("double", "host")] {
        let queries = ["1", "6", "15", "16", "17", "22"].map(|number| ["--query", number]).concat();
        let table = on_device(
            dir,
            &[&["tpch", "--dir", tables, "--data", place, "--runs", "1"], &queries[..]].concat(),
        );
        assert_eq!(
            table.lines().filter(|line| line.starts_with('Q') && line.ends_with("stock")).count(),
            6,
            "{table}"
        );
    }

    fs::remove_file(dir.join("decimal/orders.parquet")).unwrap();
    assert!(dfcuda(dir, &[], &["tpch", "--dir", "decimal"]).stderr.contains("lacks orders:"));
}

#[test]
fn sql_caches_the_tables_that_it_is_told_to() {
    let dir = tempfile::tempdir().unwrap();
    for name in ["a", "B", "c"] {
        fs::write(dir.path().join(format!("{name}.csv")), "v\n1\n5\n").unwrap();
    }
    let query = "SELECT sum(a.v) AS total FROM a JOIN b ON a.v = b.v JOIN c ON b.v = c.v";
    let sql = format!("{query}; EXPLAIN {query}");
    let args = ["sql", "--dir", ".", "--cache", "a", "--cache", "B", "--format", "csv", "-c", &sql];
    let output = on_device(dir.path(), &args);
    assert!(output.starts_with("total\n6\n"), "{output}");
    assert_eq!(output.matches("GpuScanExec").count(), 2, "{output}");
}

#[test]
fn tpch_caches_only_the_columns_that_its_queries_read() {
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path();
    let cached = |args: &[&str]| {
        let common = ["tpch", "--data", "resident", "--runs", "1", "--compare", "--json", "times"];
        let table = on_device(dir, &[&common, args].concat());
        assert!(table.contains("Peak device memory: "), "{table}");
        let line = table.lines().find_map(|line| line.strip_prefix("Cached ")).unwrap();
        line.split(" from ").next().unwrap().parse::<bytesize::ByteSize>().unwrap().as_u64()
    };
    let q6 = ["--scale", "0.001", "--query", "6"];
    let sizes = [
        cached(&q6),
        cached(&[&q6[..], &["--stock-data", "parquet"]].concat()),
        cached(&[&q6[..], &["--stock-data", "parquet", "--write-dir", "parts"]].concat()),
        cached(&["--dir", "parts", "--query", "6"]),
    ];
    // 6,005 rows of a quantity, a price, a discount and a date, to a tenth of a KiB.
    assert!(sizes.iter().all(|size| size.abs_diff(6005 * (2 + 4 + 1 + 2)) < 103), "{sizes:?}");

    let times = fs::read_to_string(dir.join("times")).unwrap();
    let case = |line: &str| line.parse::<serde_json::Value>().unwrap()["case"].clone();
    let cases: Vec<_> = times.lines().take(4).map(case).collect();
    let places = ["resident", "host", "resident", "parquet"];
    assert_eq!(cases, places.map(|place| format!("sf0.001/{place}/q6")));
}

#[test]
fn a_first_use_leaves_the_fixed_kernels_to_another_process() {
    let dir = tempfile::tempdir().unwrap();
    let env = [("DFCUDA_KERNELS", "tiered"), ("DFCUDA_CACHE_DIR", dir.path().to_str().unwrap())];
    let output = dfcuda(dir.path(), &env, &["sql", "--device", &DEVICE, "-c", "SELECT 6 * 7"]);
    assert!(output.stdout.contains("42"), "{}", output.stderr);

    let gpu = open(GpuOptions::default().with_cache_dir(dir.path()));
    let deadline = Instant::now() + Duration::from_secs(600);
    while !has_fixed_kernels(&gpu) {
        assert!(Instant::now() < deadline);
        thread::sleep(Duration::from_millis(100));
    }
}

#[test]
fn a_path_is_never_a_pattern() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("x[1] #%41.csv"), "v\n42\n").unwrap();
    fs::write(dir.path().join("x1 #%41.csv"), "v\n7\n").unwrap();
    let args = ["sql", "--table", "x=x[1] #%41.csv", "--format", "csv", "-c", "SELECT v FROM x"];
    assert_eq!(on_device(dir.path(), &args), "v\n42\n");
}

fn sql_command() -> Command {
    let mut command = crate::support::dfcuda_command();
    command.args(["sql", "--device", &DEVICE, "--format", "csv"]);
    command
}

#[test]
fn statements_come_from_standard_input_and_stop_at_the_first_failure() {
    let mut command = sql_command();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    let sql = "\u{feff}-- a; note\r\nSELECT ';' AS a;;\r\nSELECT 2 AS b; SELECT nothing; SELECT 3 AS c;\r\n";
    child.stdin.take().unwrap().write_all(sql.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(!output.status.success());
    assert_eq!(output.stdout, b"a\n;\nb\n2\n");
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let closed = || io::pipe().unwrap().1;
    let endless = "SELECT * FROM generate_series(1, 1000000000000)";
    let output = sql_command().args(["-c", endless]).stdout(closed()).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    let output = sql_command().args(["-c", "SELEC"]).stderr(closed()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
}

/// What the statements write to standard error, when that is a terminal.
fn said_on_a_terminal(sql: &str) -> Vec<String> {
    // A new pseudo-terminal echoes what it is sent.
    let mut terminal = File::options().read(true).write(true).open("/dev/ptmx").unwrap();
    let output = sql_command().args(["-c", sql]).stderr(terminal.try_clone().unwrap()).output();
    assert!(output.unwrap().status.success());
    writeln!(terminal, "end").unwrap();
    BufReader::new(terminal).lines().map(Result::unwrap).take_while(|line| line != "end").collect()
}

#[test]
fn statements_are_timed_only_on_a_terminal() {
    let sql = "SELECT 1; VALUES (1), (2)";
    let said = said_on_a_terminal(sql);
    assert!(said[0].starts_with("1 row in ") && said[1].starts_with("2 rows in "), "{said:?}");
    assert_eq!(sql_command().args(["-c", sql]).output().unwrap().stderr, b"");
}

#[test]
fn explain_and_a_terminal_get_the_reasons_for_the_cpu() {
    let sql = "SELECT approx_median(v) FROM (VALUES (1), (2)) t(v)";
    let reason = "approx_median(t.v) has no GPU implementation";
    let always = "SET gpu.mode = 'always'";
    let shown = said_on_a_terminal(&format!("{always}; {sql}"));
    assert!(shown.contains(&format!("On the CPU: {reason}")), "{shown:?}");
    assert!(said_on_a_terminal(sql)[0].contains("too little work"));
    let said = |sql: &str| {
        sql_command().args(["-c", &format!("{always}; {sql}")]).output().unwrap().stderr
    };
    assert_eq!(said(sql), b"");
    let explained = String::from_utf8(said(&format!("EXPLAIN {sql}"))).unwrap();
    assert!(explained.starts_with("AggregateExec: ") && explained.contains(reason), "{explained}");
}
