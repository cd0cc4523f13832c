//! Which lines and fields of a CSV file are its table.

use super::*;

#[test]
fn ordinary_forms_give_the_clean_result() {
    let forms = [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        format!("\r\n{}", CLEAN.replace('\n', "\r\n\r\n")),
        CLEAN.trim_end().into(),
        CLEAN.replace("shop,amount", "SHOP,\"Amount \""),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace(',', ", "),
        "shop  , amount\n\"Oslo\"  , \"10.5\"\nZürich,    2.0\n".into(),
        CLEAN.replace("5\n", "5\n   \n"),
        CLEAN.replace("5\n", "5\n,\n") + ",\n\"\",\"\"\n",
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace("amount\n", "amount\n----,------\n,-\n"),
        CLEAN.replace("5\n", "5,\n").replace("0\n", "0,\n"),
        CLEAN.replace("5\n", "5\nshop,amount\n"),
        format!("Sales\n{CLEAN}"),
        format!("Sales,\n,\n{CLEAN}"),
        format!("Sales, 2024\n{}", CLEAN.replace(',', ";")),
        format!("# Exported: today, at noon\n# Source: till\n{CLEAN}"),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        format!("```csv\n{CLEAN}```\n"),
    ];
    let mut cases = Vec::from_iter(forms.map(|form| (form.into_bytes(), CLEAN)));
    cases.push((utf16(&format!("\u{feff}{}", CLEAN.replace(',', "\t"))), CLEAN));
    assert_each_gives("csv", ALL, &cases);
    assert_each_gives("TSV", ALL, &[(CLEAN.replace(',', "\t"), CLEAN), (CLEAN.into(), CLEAN)]);
    let one_column = [("shop\nA, B\nC, D\n", "shop\n\"A, B\"\n\"C, D\"\n")];
    assert_each_gives("tsv", ALL, &one_column);
}

#[test]
fn what_only_looks_like_layout_is_kept() {
    let texts = [
        "id,a;b;c\n1,x\n",
        "name\n\"Doe, Jo\"\n",
        "name\nAl\n\"\"\nBo\n",
        "#,name\n1,x\n2,y\n",
        "#,name\nA,x\nB,y\n",
        "#id,name\n1,x\n2,y\n",
        "shop,brand,n\nA,Shell,5\nA,Total,3\nB,BP,4\n",
        "color,n\n#fff,1\n#000,2\n",
        "country,2023,2024\nPeru,1,2\n",
        "shop,note\nNorth, a\nNORTH,b \n North ,\"say \"\"c\"\"\"\n",
        "brand,n\nShell,5\nTotal,3\nBP,4\n",
        "film,n\nUp,5\nHer,1\nTotal Recall,3\n",
    ];
    assert_each_gives("csv", "SELECT * FROM t", &texts.map(|text| (text, text)));
    let loose = [("a,b\n\"Big\" Joe,5\" nail\n", "a,b\n\"\"\"Big\"\" Joe\",\"5\"\" nail\"\n")];
    assert_each_gives("csv", "SELECT * FROM t", &loose);
}

#[test]
fn a_column_answers_to_its_quoted_spelling_too() {
    let dir = csv(",Shop,Amount,x,X\n0,a,1,2,3\n");
    let sql = r#"SELECT column_1, "Shop", Amount AS "Amount", x, "X" FROM t"#;
    assert_eq!(quiet_result(&dir, &[], sql), "column_1,Shop,Amount,x,X\n0,a,1,2,3\n");
}

#[test]
fn a_total_is_not_counted_twice() {
    let files = [
        ("a.csv", "id,v\n1,1.25\n2,2.25\nTotal,3.5\n"),
        ("b.csv", "id;v\nTOTAL:;3,5\n1;1,25\n2;2,25\n"),
        ("c.csv", "id,v\n1,1.25\nA Total,1.25\n2,2.25\nB Total,2.25\nGrand Total,3.50\n"),
    ];
    let sql =
        ["a", "b", "c"].map(|t| format!("SELECT sum(id) AS i, sum(v) AS v FROM {t};")).concat();
    assert_eq!(result(&folder(&files), &[], &sql), "i,v\n3,3.5\n".repeat(3));

    let subtotals = "area,shop,v\nN,a,1\nN,b,2\nN,Total,3\nS,c,4\nS,d,5\nS,Total,9\n";
    let above = "shop,v\nSubtotal,3\na,1\nb,2\nSubtotal,9\nc,4\nd,5\n";
    for text in [subtotals.into(), format!("{subtotals}Total,,12\n"), above.into()] {
        assert_eq!(result(&csv(text), &[], "SELECT sum(v) AS v FROM t"), "v\n12\n");
    }
}

#[test]
fn an_ambiguous_file_is_refused_with_a_way_out_that_works() {
    let unproven = "a,b\nx,1\ny,2\nTotal,4\n";
    let cases = [
        (unproven, "line 4", ["--total-rows", "skip"], "a,b\nx,1\ny,2\n"),
        (unproven, "line 4", ["--total-rows", "keep"], unproven),
        (
            "a,b\nTotal,100.0\nx,33.3\ny,33.3\nz,33.3\n",
            "line 2",
            ["--total-rows", "skip"],
            "a,b\nx,33.3\ny,33.3\nz,33.3\n",
        ),
        (
            "# today, by me\nname,town\nAl,Oslo\n",
            "line 1",
            ["--header-line", "2"],
            "name,town\nAl,Oslo\n",
        ),
        ("Sales report, Q1\na,b\nN,1\nS,2\n", "line 1", ["--header-line", "2"], "a,b\nN,1\nS,2\n"),
        ("a,b\nx,some\ny,2\n", "line 1", ["--header-line", "1"], "a,b\nx,some\ny,2\n"),
        ("a;b,c\nx;1,y\n", "',' or ';'", ["--delimiter", ";"], "a,\"b,c\"\nx,\"1,y\"\n"),
        ("tags\na;b\nc;d\n", "line 1", ["--delimiter", ","], "tags\na;b\nc;d\n"),
        ("Staff,\nname,town\nAl,Oslo\n", "line 1", ["--header-line", "2"], "name,town\nAl,Oslo\n"),
        ("Who,,What\na,b,c\nx,y,1\n", "line 1", ["--header-line", "2"], "a,b,c\nx,y,1\n"),
        ("Bank,Oslo\n\na,b\nx,1\n", "line 3", ["--header-line", "3"], "a,b\nx,1\n"),
        ("x,1\ny,2\n", "line 1", ["--header-line", "0"], "column_1,column_2\nx,1\ny,2\n"),
        ("x,1\ny,2\n", "line 1", ["--header-line", "1"], "x,1\ny,2\n"),
        ("a,b\n,kg\nx,1\ny,2\n", "line 2", ["--text", "b"], "a,b\n,kg\nx,1\ny,2\n"),
    ];
    for (text, cause, flags, expected) in cases {
        let dir = csv(text);
        assert_refused(&dir, "SELECT * FROM t", &["t.csv", cause, flags[0]]);
        assert_eq!(result(&dir, &flags, "SELECT * FROM t"), expected);
    }
}

#[test]
fn a_broken_file_is_refused_with_the_cause() {
    let cases: [(Vec<u8>, &str); 8] = [
        (b"shop\nOslo\nZ\xfcrich\n".into(), "line 3 is in another encoding: save it as UTF-8"),
        (utf16("shop\nOslo\n"), "save it as UTF-8"),
        ("a,shop\n1,\"Oslo\n2,Lima\n".into(), "line 2 opens a quote"),
        ("a,shop\n1,\"Oslo\n2,\"Lima\"\n".into(), "line 2 opens a quote"),
        ("a,shop\r\n\r\n1,\"x\r\ny\"\r\n2\r\n".into(), "line 5 should have 2 fields"),
        ("a,shop\n1,x\n2,y\n3,Doe, Jo\n".into(), "line 4 should have 2 fields"),
        ("shop,shop\n1,2\n".into(), "two of its columns"),
        ("".into(), "it is empty"),
    ];
    for (bytes, cause) in cases {
        assert_refused(&csv(bytes), ALL, &["t.csv", cause]);
    }
}
