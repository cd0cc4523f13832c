//! JSON files.

use super::*;

const OSLO: &str = r#"{"shop":"Oslo","amount":10.5}"#;
const ZURICH: &str = r#"{"amount":2,"shop":"Z\u00fcrich"}"#;

#[test]
fn ordinary_forms_give_the_clean_result() {
    let forms = [
        format!("{OSLO}\r\n  \r\n{ZURICH}"),
        format!("\u{feff}{OSLO}\r{ZURICH}\r"),
        format!("[{OSLO},{ZURICH}]"),
        format!("[\n{OSLO},\n{ZURICH},\n]\n").replace(':', ":\n  "),
        format!("```json\n// Sales\n{OSLO}\n{ZURICH}\n```"),
    ];
    let sql = "SELECT shop, amount FROM t ORDER BY shop";
    assert_each_gives("json", sql, &forms.map(|form| (form, CLEAN)));
}

#[test]
fn fields_and_types_come_from_every_row() {
    let rows = "{\"v\":1,\"k\":1,\"in\":{\"xs\":[1]}}\n".repeat(20_000);
    let last = r#"{"v":1.5,"k":18446744073709551617,"late":"x","in":{"xs":[0.5]}}"#;
    let sql = r#"SELECT sum(v) AS v, max(k) AS k, max(late) AS late, min("in"['xs'][1]) AS x,
        (SELECT count(*) FROM t) AS n FROM t"#;
    let expected = "v,k,late,x,n\n20001.5,18446744073709551617,x,0.5,20001\n";
    let array = format!("[{}{last}]", rows.replace('\n', ",").replace("\"k\"", "\n\"k\""));
    assert_each_gives("json", sql, &[(format!("{rows}{last}"), expected), (array, expected)]);
}

#[test]
fn figures_in_strings_are_never_ordered_as_text() {
    let text = "{\"v\":9,\"day\":\"31/01/2024\"}\n{\"v\":\"10\",\"day\":\"15/03/2024\"}";
    let dir = folder(&[("t.jsonl", text)]);
    assert_refused(&dir, "SELECT max(v) FROM t", &["t.jsonl: line 1", "CAST"]);
    assert_refused(&dir, "SELECT max(day) FROM t", &["t.jsonl: line 1", "to_date"]);
    assert_refused(&dir, "SELECT min(day) FROM t", &["error: Error during planning: cannot order"]);
    let sql = "SELECT max(CAST(v AS DOUBLE)) AS v, max(to_date(day, '%d/%m/%Y')) AS day FROM t";
    assert_eq!(result(&dir, &[], sql), "v,day\n10.0,2024-03-15\n");

    let dir = folder(&[("t.jsonl", "{\"v\":9}\n{\"v\":\"n/a\"}")]);
    assert_refused(&dir, "SELECT max(v) FROM t", &["line 2 has \"n/a\"", "TRY_CAST"]);
}

#[test]
fn a_fault_is_reported_at_its_line() {
    let rows = format!("{OSLO}\n").repeat(20_000);
    let cases = [
        ("{\"amount\":NaN}", "line 20001 is not JSON"),
        ("{\"shop\":\"Lima}\n{}", "line 20001 opens a quote"),
        ("{\"amount\":1", "line 20001 starts an object that never ends"),
        ("{\"amount\":[1]}", "line 20001 gives \"amount\" another kind"),
        ("7", "Each row must be one JSON object"),
    ];
    for (last, cause) in cases {
        assert_refused(&folder(&[("t.jsonl", format!("{rows}{last}"))]), ALL, &["t.jsonl", cause]);
    }
    assert_refused(&folder(&[("t.json", format!("[{OSLO},"))]), ALL, &["cut short"]);
    let parts = [("t/1.jsonl", OSLO), ("t/2.jsonl", "{}\n{\"shop\":{}}")];
    assert_refused(&folder(&parts), ALL, &["2.jsonl: line 2 gives \"shop\""]);
}
