//! Random trees of joins and aggregates. Every node has the tables' columns.

use datafusion::prelude::SessionConfig;
use datafusion_cuda::GpuCacheExt;

use super::{Dice, Memory, Outcome, agrees, check_cases, tree_data};
use crate::support::{Pair, gpu};

const KEYS: [&str; 2] = ["a", "b"];
const COLUMNS: [&str; 7] = ["a", "b", "n", "tag", "note", "price", "day"];

struct Writer<'a> {
    dice: &'a mut Dice,
    tables: usize,
    aliases: usize,
    /// If relations may occur again: those so far, each with its number of scans.
    written: Option<Vec<(usize, String)>>,
}

impl Writer<'_> {
    /// A relation over this many scans, and its alias.
    fn input(&mut self, scans: usize) -> (String, String) {
        let earlier = self.written.iter().flatten().rfind(|it| it.0 <= scans).cloned();
        let relation = match earlier {
            Some((_, earlier)) if !self.dice.one_in(3) => earlier,
            _ => self.relation(scans),
        };
        self.written.iter_mut().for_each(|written| written.push((scans, relation.clone())));
        self.aliases += 1;
        (format!("({relation}) r{}", self.aliases), format!("r{}", self.aliases))
    }

    fn relation(&mut self, scans: usize) -> String {
        if self.written.is_some() && self.dice.one_in(3) {
            return self.stored(scans);
        }
        // Stored relations take the place of these first few, or queries would nest too deeply.
        let first = if self.written.is_some() { 5 } else { 0 };
        match first + self.dice.below(13 - first) {
            0 | 1 => self.aggregate(scans),
            2 => self.projection(scans),
            3..6 => {
                let (input, _) = self.input(scans);
                format!("SELECT * FROM {input} WHERE {}", self.filter())
            }
            _ if scans > 1 => self.join(scans),
            _ => format!("SELECT * FROM t{}", self.dice.below(self.tables)),
        }
    }

    /// A relation whose last operator stores its rows.
    fn stored(&mut self, scans: usize) -> String {
        if self.dice.one_in(2) {
            return self.aggregate(scans);
        }
        let ((input, _), key) = (self.input(scans), self.dice.pick(&COLUMNS));
        if self.dice.one_in(2) {
            let (order, skip) = (COLUMNS.join(", "), self.dice.pick(&[0, 3, 40]));
            let limit = self.dice.pick(&["ORDER BY # LIMIT 25 OFFSET @", "LIMIT 9999999"]);
            let limit = limit.replace('#', &order).replace('@', &skip.to_string());
            return format!("SELECT * FROM {input} {limit}");
        }
        let rank = format!("CAST(rank() OVER (PARTITION BY a ORDER BY {key}) AS BIGINT) AS n");
        format!("SELECT a, b, {rank}, tag, note, price, day FROM {input}")
    }

    fn filter(&mut self) -> &'static str {
        self.dice.pick(&[
            "n = 1",
            "n < 4",
            "a < 30 AND b > 2",
            "b IS NOT NULL",
            "a % 3 = 0",
            "tag = 'red'",
            "(tag IN ('green', 'é') OR n IS NULL)",
            "tag NOT LIKE '%red%'",
            "note LIKE '%note%'",
            "note LIKE '%red%e 1%'",
            "substr(note, 1, 3) <> 'red'",
            "price * 2 > 3.5",
            "day BETWEEN DATE '1970-02-01' AND DATE '1972-01-01'",
            "date_part('year', day) = 1970",
            "CASE WHEN n <> 0 THEN 12 / n END > 2",
        ])
    }

    fn projection(&mut self, scans: usize) -> String {
        let (input, _) = self.input(scans);
        let outputs = COLUMNS.map(|name| {
            let forms: &[&str] = match name {
                _ if self.dice.one_in(2) => &["#"],
                "a" | "b" => &["# + 3", "# * 2", "5 - #", "coalesce(#, n)", "nullif(#, 4)"],
                "n" => &["CAST(2 AS BIGINT)", "coalesce(#, -9)", "# * #"],
                "tag" | "note" => &["coalesce(#, 'red')", "substr(#, 2, 4)"],
                "price" => &["# * 3", "-#"],
                _ => &["#"],
            };
            format!("{} AS {name}", self.dice.pick(forms).replace('#', name))
        });
        format!("SELECT {} FROM {input}", outputs.join(", "))
    }

    fn aggregate(&mut self, scans: usize) -> String {
        let (input, _) = self.input(scans);
        let keys: &[&str] =
            self.dice.pick(&[&["a"][..], &["a"], &["b"], &["a", "b"], &["b", "tag", "day"], &[]]);
        let of_text = self.dice.pick(&["max(#)", "CAST(NULL AS TEXT)", "'red note 1'"]);
        let outputs = COLUMNS.map(|name| {
            let form = match name {
                _ if keys.contains(&name) => "#",
                "n" => self.dice.pick(&["count(*)", "count(#)", "sum(#)"]),
                "tag" | "note" => of_text,
                _ => self.dice.pick(&["min(#)", "max(#)"]),
            };
            format!("{} AS {name}", form.replace('#', name))
        });
        let group_by = if keys.is_empty() { "" } else { "GROUP BY" };
        format!("SELECT {} FROM {input} {group_by} {}", outputs.join(", "), keys.join(", "))
    }

    fn join(&mut self, scans: usize) -> String {
        let on_left = 1 + self.dice.below(scans - 1);
        let ((left, l), (right, r)) = (self.input(on_left), self.input(scans - on_left));
        let (own, other) = (self.dice.pick(&KEYS), self.dice.pick(&KEYS));
        let also = match self.dice.below(12) {
            0 => format!("AND {l}.b = {r}.a"),
            1 => format!("AND {l}.tag = {r}.tag"),
            2 => format!("AND {l}.n <> {r}.n"),
            3 => format!("AND ({l}.price < {r}.price OR {r}.tag LIKE 'r%')"),
            _ => String::new(),
        };
        let equals = if self.dice.one_in(12) { "IS NOT DISTINCT FROM" } else { "=" };
        let on = format!("({l}.{own} {equals} {r}.{other}) {also}");
        let exists = format!("EXISTS (SELECT 1 FROM {right} WHERE {on})");
        let test = match self.dice.below(14) {
            0 => exists,
            1 => format!("NOT {exists}"),
            2 => format!("{l}.n = 2 OR {exists}"),
            3 => format!("{l}.{own} IN (SELECT {other} FROM {right})"),
            4 => format!("{l}.{own} NOT IN (SELECT {other} FROM {right})"),
            _ => {
                let kind = self.dice.pick(&["", "", "", "", "LEFT", "RIGHT", "FULL"]);
                let outputs = COLUMNS.map(|name| format!("{}.{name}", self.dice.pick(&[&l, &r])));
                return format!(
                    "SELECT {} FROM {left} {kind} JOIN {right} ON {on}",
                    outputs.join(", ")
                );
            }
        };
        format!("SELECT * FROM {left} WHERE {test}")
    }

    fn some_of(&mut self, choices: &[&'static str], most: usize) -> Vec<&'static str> {
        let mut left = choices.to_vec();
        let count = 1 + self.dice.below(most);
        (0..count).map(|_| left.swap_remove(self.dice.below(left.len()))).collect()
    }

    /// Also returns whether its rows are in order.
    fn query(&mut self) -> (String, bool) {
        let scans = 1 + self.dice.below(self.tables);
        let (input, _) = self.input(scans);
        let mut outputs = self.some_of(&COLUMNS, 4);
        let mut grouping = String::new();
        if scans == 1 || self.dice.one_in(2) {
            outputs.truncate(3);
            let keys = outputs.join(", ");
            grouping = match self.dice.below(8) {
                0 => format!("GROUP BY ROLLUP ({keys})"),
                1 | 2 => format!("GROUP BY {keys} HAVING sum(n) > 1"),
                _ => format!("GROUP BY {keys}"),
            };
            let calls = [
                "count(*)",
                "count(tag)",
                "count(DISTINCT b)",
                "sum(a)",
                "sum(n)",
                "sum(price)",
                "avg(price)",
                "min(day)",
                "max(b)",
                "min(note)",
            ];
            outputs.extend(self.some_of(&calls, 3));
        }
        let sql = format!("SELECT {} FROM {input} {grouping}", outputs.join(", "));
        // DataFusion leaves a constant key out of a sort, though a rollup makes it NULL at times.
        if !self.dice.one_in(3) || grouping.contains("ROLLUP") {
            return (sql, false);
        }
        // With every column in the order, ties are rows that look the same.
        let first = self.dice.below(outputs.len());
        let order = (0..outputs.len()).map(|at| {
            let way = self.dice.pick(&["", "DESC", "NULLS FIRST", "DESC NULLS LAST"]);
            format!("{} {way}", (first + at) % outputs.len() + 1)
        });
        let order = Vec::from_iter(order).join(", ");
        (format!("{sql} ORDER BY {order} LIMIT {}", self.dice.pick(&[1, 5, 30])), true)
    }
}

async fn check_case<const CACHES: bool, const REPEATS: bool>(
    memory: Memory,
    number: u64,
) -> Outcome {
    let dice = &mut Dice(number << 32);
    // A join of one partition may have to keep its order, and one batch makes one partition.
    let config =
        SessionConfig::new().with_target_partitions(dice.pick(&[1, 2, 16])).with_batch_size(32);
    let gpu = memory.gpu();
    let pair = Pair::on(gpu.clone(), config);
    if REPEATS && !number.is_multiple_of(16) {
        pair.use_kernels("interpreted").await;
    }
    let tables = 2 + dice.below(4);
    for table in 0..tables {
        let name = format!("t{table}");
        pair.register(&name, vec![vec![tree_data::table(dice, table == 0)]]);
        if CACHES && (table < 2 || !dice.one_in(6)) {
            let cached = pair.gpu.cache_on_gpu(&name).await;
            assert!(cached.is_ok() || matches!(memory, Memory::Short), "{cached:?}");
        }
    }
    let _crowd = memory.crowd(&gpu);
    let (sql, is_ordered) =
        Writer { dice, tables, aliases: 0, written: REPEATS.then(Vec::new) }.query();
    let sorted_by = (!is_ordered).then_some(&[][..]);
    agrees(&pair, &sql, sorted_by, &format!("case {number}: {sql}")).await
}

#[tokio::test(flavor = "multi_thread")]
async fn queries_over_cached_tables_agree_with_stock() {
    check_cases(Memory::Ample(gpu()), 0..40, check_case::<true, false>).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn short_memory_changes_no_answer_over_cached_tables() {
    check_cases(Memory::Short, 0..20, check_case::<true, false>).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn queries_over_host_tables_agree_with_stock() {
    check_cases(Memory::Ample(gpu()), 0..20, check_case::<false, false>).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn queries_that_repeat_subqueries_agree_with_stock() {
    check_cases(Memory::Ample(gpu()), 0..60, check_case::<true, true>).await;
}
