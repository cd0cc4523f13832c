//! Regular expressions and `ILIKE`.

use super::new_strings::with_strings;
use super::{check_all, check_on_cpu, each, interpreted};
use crate::expressions::{check, select};
use crate::support::{Pair, Run};
use crate::tables::STRINGS;

fn pair() -> Pair {
    let more = ["AB", "É", "K", "ſ", "ß", "ẞ", "x@y.org", "2024-01-31", "a.*", "ab\n"];
    with_strings(Pair::new(), STRINGS.into_iter().chain(more))
}

#[tokio::test]
async fn they_match_as_on_the_cpu() {
    check(&pair(), &["s ~ '^a.+b$'", "s ILIKE 'A_%'"]).await;
    let regexes = [
        "a+b",
        "^.$",
        "(?m)^b.",
        "e.b",
        "(?s)e.b",
        "b+$",
        "x*",
        "^x*$",
        "[^a-z ]",
        r"^\d{4}-\d\d",
        "(th(is|at)) m",
        r"\p{Greek}|é+",
        "^[ks]$",
        "[a&&b]",
    ];
    let patterns = [
        "ab", "a%", "%B", "%É%", "_", "k", "S", "ß", r"a\%_", r"a\_b", r"%\\%", r"AB\", "a.*",
        "%E_B%", "%%",
    ];
    let groups = [
        each(&["s ~ '#'", "s !~* '#'", "regexp_like(s, '#', 'i')"], &regexes),
        each(&["s ILIKE '#'", "s NOT ILIKE '#'"], &patterns),
    ];
    check_all(&interpreted(pair()).await, &groups).await;
}

#[tokio::test]
async fn what_has_no_small_automaton_stays_on_the_cpu() {
    check_on_cpu(pair(), &[r"s ~ '\bwith\b'", "s ~ '[ab]*a[ab]{20}'", "s ILIKE s"]).await;
    assert!(Run::new(&pair().gpu, &select(&["s ~ 'a{2,1}'"])).await.is_err());
}
