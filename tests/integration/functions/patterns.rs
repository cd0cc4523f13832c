//! Regular expressions and `ILIKE`.

use super::new_strings::with_strings;
use super::{check_all, check_on_cpu, each, interpreted};
use crate::expressions::{check, select};
use crate::random::Dice;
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
async fn replacements_are_as_on_the_cpu() {
    let urls = ["http://www.a.org/x/y", "https://www./", "http://b/\n", "ftp://c/"];
    let pair = with_strings(Pair::new(), STRINGS.into_iter().chain(urls).chain(["2024-01-31 ٣"]));
    check(&pair, &[r"regexp_replace(s, '^https?://(?:www\.)?([^/]+)/.*$', '\1')"]).await;
    let replacements = ["", r"\2\\1\0", r"\\\1", r"\9é", "$1a ${1}a $$ $", "$last", r"\"];
    let groups = [
        each(&["regexp_replace(s, '(.)(?<last>[a-z])', '#')"], &replacements),
        each(&[r"regexp_replace(s, '(A|É)+', '<\1>', '#')"], &["i", "g", "gi", "Ui"]),
        each(&["regexp_replace(s, '#', '-', 'g')"], &["", r"\s+", r"\d+", "^.|.$"]),
    ];
    check_all(&interpreted(pair).await, &groups).await;
}

fn random_regex(dice: &mut Dice, depth: usize) -> String {
    if depth == 0 {
        return dice.pick(&["a", "b", "é", ".", "[^a]", "ab", "", "^", "$"]).into();
    }
    let forms =
        ["<>", "<>", "(<|>)", "(?:<|>)", "(<)*>", "<(>)+", "(<)*?>", "(<)?>", "(?:<>){1,2}?"];
    let parts = [(); 2].map(|()| {
        let depth = dice.below(depth);
        random_regex(dice, depth)
    });
    let (before, after) = dice.pick(&forms).split_once('>').unwrap();
    format!("{}{}{after}", before.replace('<', &parts[0]), parts[1])
}

#[tokio::test]
async fn random_patterns_find_the_same_groups() {
    let dice = &mut Dice(19);
    let mut text =
        |len| String::from_iter((0..len).map(|_| dice.pick(&['a', 'a', 'b', 'é', '\n'])));
    let texts = Vec::from_iter((0..60).map(|at| text(at % 9)));
    let pair = interpreted(with_strings(Pair::new(), texts.iter().map(String::as_str))).await;
    let regexes = Vec::from_iter((0..300).map(|_| format!("(?:{})", random_regex(dice, 4))));
    let forms =
        [r"regexp_replace(s, '#', '[\0:\1:\2:\3]', 'g')", r"regexp_replace(s, '#', '[\1]')"];
    for some in regexes.chunks(50) {
        check_all(&pair, &[each(&forms, &Vec::from_iter(some.iter().map(String::as_str)))]).await;
    }
}

#[tokio::test]
async fn what_has_no_small_automaton_stays_on_the_cpu() {
    check_on_cpu(pair(), &[r"s ~ '\bwith\b'", "s ~ '[ab]*a[ab]{20}'", "s ILIKE s"]).await;
    let replacements = [
        r"regexp_replace(s, '\bwith', '')",
        "regexp_replace(s, '(?m)^b', '')",
        "regexp_replace(s, '[ab]{20}a', '')",
        "regexp_replace(s, '(?:a?){8000}b', '')",
        "regexp_replace(s, 'a', s)",
        r"regexp_replace(s, '^(?R)(a).*$', '\1')",
        r"regexp_replace(s, '^x|(b).*$', '\1')",
        r"regexp_replace(s, '()()()()()()()(a)', '\8')",
    ];
    check_on_cpu(pair(), &replacements).await;
    assert!(Run::new(&pair().gpu, &select(&["s ~ 'a{2,1}'"])).await.is_err());
}
