//! Random queries over the tables `a` and `b`, each with just one right answer.

use datafusion::arrow::datatypes::DataType::{self, *};

use super::Dice;
use crate::sorts::direction;

struct Writer<'a> {
    dice: &'a mut Dice,
    columns: &'a [DataType],
}

/// `is_serial` says that rows come in a known order.
pub fn query(dice: &mut Dice, columns: &[DataType], is_serial: bool) -> String {
    let mut writer = Writer { dice, columns };
    match writer.dice.below(5) {
        0 | 1 => writer.aggregate("a", is_serial),
        2 | 3 => writer.join(),
        _ => {
            let join = writer.join();
            writer.aggregate(&format!("({join}) a"), false)
        }
    }
}

/// A window, a sort with a limit, an aggregate that needs an order, or a join with no equality.
pub fn sorting_query(dice: &mut Dice, columns: &[DataType], _: bool) -> String {
    let mut writer = Writer { dice, columns };
    let (group, (name, data_type)) = (writer.value("a"), writer.column());
    let key = format!("a.{name} {}", direction(writer.dice));
    let is_flat = |data_type: &DataType| match data_type {
        Dictionary(_, values) => !values.is_nested(),
        other => !other.is_nested() && !matches!(other, RunEndEncoded(..)),
    };
    let from = writer.dice.pick(&["a", "(SELECT a.* FROM a JOIN b ON a.n = b.n + 1) a"]);
    match writer.dice.below(5) {
        0 => format!("SELECT a.{name} FROM {from} ORDER BY {key} LIMIT {}", writer.dice.pick(&[3, 3000])),
        1 if is_flat(&data_type) => format!(
            "SELECT first_value({name} ORDER BY {key}) AS f, last_value({name} ORDER BY n, {key}) AS l,
             median(n), percentile_cont(n, 0.25), regr_sxx(1, n) FROM {from} GROUP BY n % 3"
        ),
        2 => {
            let kind = writer.dice.pick(&["INNER", "LEFT", "RIGHT", "FULL"]);
            format!("SELECT a.c0, b.c1 FROM a {kind} JOIN b ON {}", writer.condition("a", "b"))
        }
        _ => {
            let frame = writer.dice.pick(&["", "GROUPS 1 PRECEDING", "RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING"]);
            let calls = ["rank()", "cume_dist()", "sum(n)", "count(#)", "min(#)", "max(#)", "first_value(#)", "last_value(#)"];
            let call = writer.dice.pick(&calls).replace('#', &name);
            format!("SELECT c0, {call} OVER (PARTITION BY {group} ORDER BY {key} {frame}) AS w FROM {from}")
        }
    }
}

fn is_text(data_type: &DataType) -> bool {
    data_type.is_string() || matches!(data_type, Dictionary(_, values) if values.is_string())
}

impl Writer<'_> {
    fn column(&mut self) -> (String, DataType) {
        let at = self.dice.below(self.columns.len());
        (format!("c{at}"), self.columns[at].clone())
    }

    /// A value of any type. Some of these only the CPU can compute.
    fn value(&mut self, table: &str) -> String {
        let (name, data_type) = self.column();
        let forms: &[&str] = match data_type {
            _ if !self.dice.one_in(3) => &["#", "#", "#", "@.n"],
            _ if is_text(&data_type) => &[
                "substr(#, 1, 2)",
                "upper(#)",
                "reverse(#)",
                "# || 'é' || @.n",
                "concat(lower(#), #)",
                "replace(#, 'a', 'bb')",
                "regexp_replace(#, '(a)(.)', '$2$1')",
                "TRY_CAST(# AS INT)",
                "CAST(length(#) || '.1e' || @.n AS DOUBLE)",
                "CAST(length(#) || '.125' AS DECIMAL(20, 2))",
                "# ILIKE 'A_%'",
                "# ~ '^a|b+$'",
                "# LIKE 'a%'",
                "coalesce(#, 'b')",
                "length(#)",
                "btrim(#, 'a')",
                "right(#, @.n - 2)",
                "strpos(#, 'b')",
                "split_part(#, 'a', -1)",
                "greatest(#, 'b')",
            ],
            _ if data_type.is_integer() => &[
                "# % 3",
                "# + #",
                "# / nullif(@.n, 0)",
                "CAST(# AS DOUBLE)",
                "# & 5",
                "CAST(# AS VARCHAR)",
                "# >> #",
                "least(#, @.n)",
                "gcd(@.n, 6)",
            ],
            Decimal32(..) | Decimal64(..) | Decimal128(..) => &[
                "# + #",
                "# / nullif(#, 0)",
                "CAST(# AS DOUBLE)",
                "# * @.n",
                "- #",
                "abs(#)",
                "CAST(# AS DECIMAL(38, 1))",
                "CAST(# AS VARCHAR)",
                "round(#, 1)",
                "trunc(#)",
            ],
            Float32 | Float64 => &[
                "# * 2",
                "- #",
                "abs(#)",
                "cbrt(#)",
                "# BETWEEN 0 AND 1",
                "round(#, 1)",
                "floor(#)",
                "sqrt(abs(#))",
                "nullif(#, - #)",
            ],
            Date32 | Date64 | Timestamp(..) => &[
                "date_part('year', #)",
                "date_part('dow', #)",
                "date_part('day', #)",
                "date_part('minute', #)",
                "date_part('week', #)",
                "date_part('epoch', #)",
                "date_trunc('hour', #)",
                "date_bin(INTERVAL '5 hours', #)",
                "# - INTERVAL '1 month 1 day'",
                "CAST(# AS DATE)",
            ],
            _ => &["# IS NULL", "CASE WHEN @.n > 2 THEN # END", "@.n IN (1, 2, 3, 5)"],
        };
        self.dice.pick(forms).replace('#', &format!("@.{name}")).replace('@', table)
    }

    fn condition(&mut self, left: &str, right: &str) -> String {
        let (name, _) = self.column();
        let forms = [
            "<.n < >.n + 2",
            "12 / nullif(<.n, 0) > >.n",
            "<.# IS DISTINCT FROM >.#",
            "(<.# <= >.# OR <.n = 1)",
            "lcm(<.n, 1) >= >.n",
            "gcd(<.n, >.n + 1) = 1",
        ];
        let form = self.dice.pick(&forms);
        form.replace("<.", &format!("{left}."))
            .replace(">.", &format!("{right}."))
            .replace('#', &name)
    }

    fn join(&mut self) -> String {
        let mut terms = Vec::new();
        let equals = self.dice.pick(&["=", "=", "IS NOT DISTINCT FROM"]);
        for _ in 0..=self.dice.below(2) {
            let key = self.value("@");
            terms.push(format!(
                "(({}) {equals} ({}))",
                key.replace('@', "a"),
                key.replace('@', "b")
            ));
        }
        terms.extend(self.dice.one_in(2).then(|| self.condition("a", "b")));
        let on = terms.join(" AND ");
        match self.dice.below(12) {
            0 => format!("SELECT * FROM a WHERE n = 2 OR EXISTS (SELECT 1 FROM b WHERE {on})"),
            1 => {
                let (name, _) = self.column();
                format!("SELECT * FROM a WHERE {name} NOT IN (SELECT {name} FROM b WHERE n > 3)")
            }
            2..=5 => {
                let (side, table) = self.dice.pick(&[("LEFT", "a"), ("RIGHT", "b")]);
                format!(
                    "SELECT {table}.* FROM a {side} {} JOIN b ON {on}",
                    self.dice.pick(&["SEMI", "ANTI"])
                )
            }
            _ => {
                let kind = self.dice.pick(&["INNER", "LEFT", "RIGHT", "FULL"]);
                format!("SELECT b.n, a.c0, b.c1, a.c2 FROM a {kind} JOIN b ON {on}")
            }
        }
    }

    fn call(&mut self, has_keys: bool, is_serial: bool) -> String {
        let (name, data_type) = self.column();
        let mut forms = vec![
            "count(*)",
            "count(#)",
            "count(DISTINCT #)",
            "sum(DISTINCT n)",
            "avg(n)",
            "bool_and(n > 0)",
            "bool_or(n > 6)",
            "var(n)",
            "regr_count(n, nullif(n, 3))",
            "stddev_pop(n + 1e4)",
            "max(n / 4.0)",
            "sum(lcm(n, 1))",
            "sum(abs(n - 3))",
        ];
        // Stock DataFusion's grouped min and max depend on the order of NaNs, and clip infinities.
        if !(data_type.is_nested() || has_keys && data_type.is_floating()) {
            forms.extend(["min(#)", "max(#)"].repeat(2));
        }
        if data_type.is_integer() {
            forms.extend(
                ["sum(#)", "sum(DISTINCT #)", "bit_and(#)", "bit_or(#)", "bit_xor(#)"].repeat(2),
            );
        }
        if matches!(data_type, Decimal32(..) | Decimal64(..) | Decimal128(..) | Duration(_)) {
            forms.extend(["sum(#)", "avg(#)"].repeat(4));
        }
        if data_type.is_integer() || is_text(&data_type) && !matches!(data_type, Dictionary(..)) {
            forms.extend(["approx_distinct(#)"].repeat(2));
        }
        if is_serial {
            forms.extend(["first_value(#)", "last_value(#)", "any_value(#)"]);
        }
        let call = self.dice.pick(&forms).replace('#', &name);
        if self.dice.one_in(4) {
            format!("{call} FILTER (WHERE {})", self.condition("a", "a"))
        } else {
            call
        }
    }

    fn aggregate(&mut self, from: &str, is_serial: bool) -> String {
        let mut keys: Vec<_> = (0..self.dice.below(4)).map(|_| self.value("a")).collect();
        keys.sort();
        keys.dedup();
        let least_calls = usize::from(keys.is_empty());
        let calls =
            (0..least_calls + self.dice.below(4)).map(|_| self.call(!keys.is_empty(), is_serial));
        let outputs: Vec<_> = keys
            .iter()
            .cloned()
            .chain(calls)
            .zip(0..)
            .map(|(item, at)| format!("{item} AS o{at}"))
            .collect();
        let list = keys.join(", ");
        let group_by = match self.dice.below(8) {
            _ if keys.is_empty() => String::new(),
            0 => format!("GROUP BY ROLLUP ({list})"),
            1 => format!("GROUP BY CUBE ({list})"),
            2 => format!("GROUP BY GROUPING SETS (({list}), (), ({}), ())", keys[0]),
            _ => format!("GROUP BY {list}"),
        };
        let filter = self.dice.pick(&["", "", "WHERE n < 5", "WHERE n > 99"]);
        format!("SELECT {} FROM {from} {filter} {group_by}", outputs.join(", "))
    }
}
