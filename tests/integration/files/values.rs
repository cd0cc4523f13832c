//! The types and values of CSV columns.

use super::*;

/// Each case is a column's values, between `|`, and its type and values in order.
#[track_caller]
fn assert_columns(cases: &[(&str, &str, &str)]) {
    let case = |&(values, data_type, sorted): &(&str, &str, &str)| {
        let rows = values.split('|').map(|value| format!("x;{value}\n"));
        let expected = sorted.split('|').map(|value| format!("{data_type},{value}\n"));
        (
            format!("k;v\n{}", String::from_iter(rows)),
            format!("y,v\n{}", String::from_iter(expected)),
        )
    };
    let sql = "SELECT replace(arrow_typeof(v), ',', '') AS y, v FROM t ORDER BY v";
    assert_each_gives("csv", sql, &Vec::from_iter(cases.iter().map(case)));
}

#[test]
fn keys_stay_as_typed() {
    let (big, next) = ("89470000000000000001", "89470000000000000002");
    assert_columns(&[
        ("100|007", "Utf8", "007|100"),
        ("North|NORTH|NA", "Utf8", "NA|NORTH|North"),
        ("+4712345678|+4612345678", "Utf8", "+4612345678|+4712345678"),
        ("1.2.10|1.2.3", "Utf8", "1.2.10|1.2.3"),
        ("12 Main St|3 Elm Rd", "Utf8", "12 Main St|3 Elm Rd"),
        (&format!("{next}|9|{big}"), "Decimal128(38 0)", &format!("9|{big}|{next}")),
        ("9007199254740993|0.5", "Decimal128(38 1)", "0.5|9007199254740993.0"),
    ]);
    assert_eq!(
        quiet_result(&csv("v\n1.10\n1.1\n"), &["--text", "v"], "SELECT v FROM t"),
        "v\n1.10\n1.1\n"
    );
}

#[test]
fn numbers_are_read_as_people_write_them() {
    assert_columns(&[
        ("10|NA|9|#N/A", "Int64", "9|10||"),
        ("10 |+9|−1|(2)|3-", "Int64", "-3|-2|-1|9|10"),
        ("1,234.5|9", "Float64", "9.0|1234.5"),
        ("1.234,5|9", "Float64", "9.0|1234.5"),
        ("1\u{a0}234,5|9", "Float64", "9.0|1234.5"),
        ("$1,000.50|-$2|$-3", "Float64", "-3.0|-2.0|1000.5"),
        ("1.5E+03|inf|.5", "Float64", "0.5|1500.0|inf"),
        ("TRUE|false|NULL", "Boolean", "false|true|"),
    ]);
    // One column's decimal mark is the others' too.
    let cases =
        [("a;b\n1,200;0,5\n", "a,b\n1.2,0.5\n"), ("a,b\n\"1,200\",0.5\n", "a,b\n1200,0.5\n")];
    assert_each_gives("csv", "SELECT * FROM t", &cases);
}

#[test]
fn dates_are_read_as_people_write_them() {
    let days = [
        "15/03/2024|31/01/2024",
        "3/15/2024|1/31/2024",
        "3/15/24|1/31/24",
        "15/03/24|31/01/24",
        "15.03.2024|31.01.2024",
        "2024/03/15|2024/01/31",
        "15 Mar 2024|31-JAN-24",
        "March 15, 2024|2024-01-31",
    ];
    let mut cases = Vec::from_iter(days.map(|days| (days, "Date32", "2024-01-31|2024-03-15")));
    cases.push(("01.02.2024", "Date32", "2024-02-01"));
    let times = "2024-01-31T09:05:00|2024-01-31T13:00:00";
    cases.push(("1/31/2024 1:00 PM|1/31/2024 9:05 AM", "Timestamp(s)", times));
    cases.push(("2024-01-31 13:00|2024-01-31T10:05:00+01:00", "Timestamp(s)", times));
    cases.push(("31/01/2024 09:05:00.750", "Timestamp(ms)", "2024-01-31T09:05:00.750"));
    assert_columns(&cases);
}

#[test]
fn an_ambiguous_value_is_refused_with_a_way_out_that_works() {
    let cases = [
        ("k,v\nx,01/02/2024\n", ["--date-order", "dmy"], "2024-02-01"),
        ("k,v\nx,01/02/2024\n", ["--date-order", "mdy"], "2024-01-02"),
        ("k,v\nx,01/02/2024\n", ["--text", "v"], "01/02/2024"),
        ("k,v\nx,01.31.2024\n", ["--date-order", "mdy"], "2024-01-31"),
        ("k,v\nx,99/01/31\n", ["--date-order", "ymd"], "1999-01-31"),
        ("v\trefs\n1.250\t1,2\n", ["--decimal-mark", "point"], "1.25"),
        ("v;k\n48.137;0,5\n", ["--decimal-mark", "point"], "48.137"),
        ("v;k\n1.200;0,5\n", ["--decimal-mark", "comma"], "1200"),
        ("k,v\nx,\"1,234\"\n", ["--decimal-mark", "point"], "1234"),
        ("k;v\nx;1.234\n", ["--decimal-mark", "comma"], "1234"),
        ("k,v\nx,\"1,5\"\n", ["--decimal-mark", "comma"], "1.5"),
    ];
    for (text, flags, value) in cases {
        let dir = csv(text);
        assert_refused(&dir, "SELECT v FROM t", &["t.csv: line 2 has", flags[0]]);
        assert_eq!(quiet_result(&dir, &flags, "SELECT v FROM t"), format!("v\n{value}\n"));
    }
    assert_eq!(result(&csv(cases[0].0), &[], "SELECT k FROM t"), "k\nx\n");
}

#[test]
fn a_given_date_order_wins_over_the_usual_one() {
    for (date, order, day) in
        [("01.02.2024", "mdy", "2024-01-02"), ("31/01/24", "ymd", "2031-01-24")]
    {
        let dir = csv(format!("v\n{date}\n"));
        let output = quiet_result(&dir, &["--date-order", order], "SELECT v FROM t");
        assert_eq!(output, format!("v\n{day}\n"));
    }
}

#[test]
fn a_leading_zero_does_not_order_numbers_as_text() {
    for values in ["-05|03|-12", "0.5|00.7|10.5|9.5", "00,7|10,5|9,5", "03|100|25"] {
        let dir = csv(format!("k;v\nx;{}\n", values.replace('|', "\nx;")));
        assert_refused(&dir, "SELECT max(v) FROM t", &["t.csv: line 2 has", "leading zero"]);
    }
    assert_eq!(result(&csv("v\n007\n7\n"), &[], "SELECT count(DISTINCT v) AS n FROM t"), "n\n2\n");
}

#[test]
fn figures_that_are_text_are_never_ordered_as_text() {
    let dir = csv("k,v\na,9\nb,10\nc,#DIV/0!\n");
    let orderings = [
        "SELECT max(v) FROM t",
        "SELECT * FROM t ORDER BY 2",
        "SELECT k FROM t WHERE v > '9'",
        "SELECT rank() OVER (ORDER BY w) FROM (SELECT v AS w FROM t GROUP BY v) u",
        "SELECT (SELECT min(v) FROM (SELECT k AS v FROM t UNION ALL SELECT v FROM t))",
    ];
    for sql in orderings {
        assert_refused(&dir, sql, &["t.csv: line 4 has \"#DIV/0!\"", "TRY_CAST", "--text"]);
    }
    let sql = "SELECT max(TRY_CAST(v AS DOUBLE)) AS m, count(DISTINCT v) AS n, max(k) AS k FROM t";
    assert_eq!(result(&dir, &[], sql), "m,n,k\n10.0,3,c\n");
    assert_eq!(quiet_result(&dir, &["--text", "v"], "SELECT max(v) AS m FROM t"), "m\n9\n");

    for values in ["9%\n10%", "9 kg\n10 kg", "$9\n€10", "31/01/2024\n01/31/2024"] {
        assert_refused(&csv(format!("v\n{values}\n")), orderings[0], &["t.csv: line 2 has"]);
    }
}

#[test]
fn a_column_with_no_values_adds_up_to_null() {
    let sql = "SELECT sum(v), avg(v) AS a, sum(k) AS k FROM t; SELECT sum(v) OVER () AS w FROM t";
    let cases =
        [("k,v\n", "sum(t.v),a,k\n,,\nw\n"), ("k,v\n1.5,\n", "sum(t.v),a,k\n,,1.5\nw\n\"\"\n")];
    for (text, expected) in cases {
        assert_eq!(quiet_result(&csv(text), &[], sql), expected);
    }
}

#[test]
fn a_sum_of_text_is_no_internal_error() {
    let stderr = run(&csv("k,v\na,9\nb,10\nc,#DIV/0!\n"), &[], "SELECT sum(v) FROM t").stderr;
    assert!(
        stderr.contains("line 4 has") && stderr.contains("error: No function matches"),
        "{stderr}"
    );
}
