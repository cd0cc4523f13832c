//! What is timed: the cases, their names and their SQL.

/// The remainder of each group's total goes into the answer, so totals cannot make up for each other.
pub const CHECKSUM_PRIME: i64 = 65_521;

const MAX_SWEPT_DOUBLINGS: u32 = 26;
const NAMED_GROUPS: [u32; 4] = [4, 1000, 1_000_000, 25_000_000];
const ROWS_PER_PARTITION: u32 = 100;
/// The columns that wide facts have after `k` and `v`: the most values of each, and their kind.
const WIDE_COLUMNS: [(u32, Key); 8] = [
    (1000, Key::Integer),
    (1_000_000, Key::Integer),
    (u32::MAX, Key::Integer),
    (4, Key::String),
    (1000, Key::String),
    (1_000_000, Key::String),
    (u32::MAX, Key::String),
    (4, Key::Integer),
];

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Engine {
    /// The GPU, over cached tables
    Gpu,
    /// The GPU, uploading Arrow batches for each query
    GpuHost,
    /// Stock DataFusion over the same batches, on all cores
    Datafusion,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    GroupBy,
    Join,
    /// Of distinct keys.
    Sort,
    Rank,
    RunningSum,
    Lag,
    Median,
    /// Wide facts and a small table, with all the rows as the result.
    JoinRows,
    /// On six keys, with a group for each row, and all of them as the result.
    GroupByRows,
    /// Under an aggregate that only the CPU has.
    Scan,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Key {
    Integer,
    String,
    /// A timestamp that is grouped by `date_trunc`.
    Hour,
    /// A string that is grouped by `lower`.
    UpperCase,
}

#[derive(Clone, Copy)]
pub struct Case {
    pub operator: Operator,
    pub rows: u32,
    /// The groups or partitions, or the rows of the build side.
    pub keys: u32,
    pub key: Key,
    pub is_zipf: bool,
    /// Those that run it unless others are asked for.
    pub engines: &'static [Engine],
}

/// A case with more groups than rows is left out.
pub fn all(rows: u32) -> Vec<Case> {
    use Engine::*;
    let plain = |operator, keys, engines| Case {
        operator,
        rows,
        keys,
        key: Key::Integer,
        is_zipf: false,
        engines,
    };
    let named = NAMED_GROUPS.map(|keys| (Operator::GroupBy, keys)).into_iter();
    let named = named.chain([(Operator::Join, rows / 4)]);
    let named = named.map(|(operator, keys)| plain(operator, keys, &[Gpu, GpuHost, Datafusion]));
    let sweep = (0..=MAX_SWEPT_DOUBLINGS).map(|doublings| 1 << doublings);
    let sweep = sweep.filter(|keys| !NAMED_GROUPS.contains(keys));
    let sweep = sweep.map(|keys| plain(Operator::GroupBy, keys, &[Gpu]));
    // Four groups behave as a thousand do.
    let variants = named.clone().skip(1).flat_map(|case| {
        [(Key::Integer, true), (Key::String, false), (Key::String, true)]
            .map(|(key, is_zipf)| Case { key, is_zipf, engines: &[Gpu, GpuHost], ..case })
    });
    let in_groups = [Operator::Rank, Operator::RunningSum, Operator::Lag, Operator::Median];
    let sorting = in_groups.map(|operator| (operator, rows.div_ceil(ROWS_PER_PARTITION)));
    let cached = |(operator, keys)| plain(operator, keys, &[Gpu, Datafusion]);
    let sorting = [(Operator::Sort, rows)].into_iter().chain(sorting).map(cached);
    let others = [
        Case { key: Key::Hour, ..cached((Operator::GroupBy, rows.div_ceil(1000))) },
        Case { key: Key::UpperCase, ..cached((Operator::GroupBy, rows.div_ceil(10))) },
        Case { rows: rows / 5, ..cached((Operator::JoinRows, rows.div_ceil(100_000))) },
        cached((Operator::GroupByRows, rows)),
        cached((Operator::Scan, rows)),
    ];
    let all = named.chain(sorting).chain(others).chain(sweep).chain(variants);
    all.filter(|case| case.keys <= case.rows).collect()
}

impl Case {
    pub fn name(&self) -> String {
        let count = |rows: u32| match rows % 1_000_000 {
            0 => format!("{}M", rows / 1_000_000),
            _ => rows.to_string(),
        };
        let size = match self.operator {
            Operator::GroupBy if self.key == Key::Hour => "groupby/date_trunc".into(),
            Operator::GroupBy if self.key == Key::UpperCase => "groupby/lower".into(),
            Operator::GroupBy => format!("groupby/{}", self.keys),
            Operator::Join => format!("join/{}x{}", count(self.keys), count(self.rows)),
            Operator::Sort => format!("sort/{}", count(self.rows)),
            Operator::Rank => "window/rank".into(),
            Operator::RunningSum => "window/sum".into(),
            Operator::Lag => "window/lag".into(),
            Operator::Median => format!("median/{}", self.keys),
            Operator::JoinRows => "join/rows".into(),
            Operator::GroupByRows => "groupby/rows".into(),
            Operator::Scan => "scan/cpu_aggregate".into(),
        };
        let suffix = |applies, suffix| if applies { suffix } else { "" };
        size + suffix(self.key == Key::String, "/string") + suffix(self.is_zipf, "/zipf")
    }

    /// Those of the facts after `k` and `v`, which are named `c0`, `c1` and so on.
    pub fn wide_columns(&self) -> &'static [(u32, Key)] {
        match self.operator {
            Operator::JoinRows => &WIDE_COLUMNS,
            Operator::GroupByRows => &WIDE_COLUMNS[..5],
            _ => &[],
        }
    }

    /// A result of one row depends on every group's key and total, on every pair that the join makes,
    /// or on every row's place in the order.
    pub fn sql(&self) -> String {
        let (key, middle_key) = match self.key {
            Key::Integer => ("k", "0"),
            Key::String => ("k", "'8'"),
            Key::Hour => ("date_trunc('hour', k)", "TIMESTAMP '1970-01-01 00:00:00'"),
            Key::UpperCase => ("lower(k)", "'8'"),
        };
        let window = |call: &str| {
            format!(
                "SELECT count(*), sum(w * v % {CHECKSUM_PRIME}) FROM (SELECT v, CAST({call} AS BIGINT) AS w FROM facts)"
            )
        };
        match self.operator {
            Operator::Sort => window("row_number() OVER (ORDER BY k)"),
            Operator::Rank => window("rank() OVER (PARTITION BY k ORDER BY v)"),
            Operator::RunningSum => {
                window("sum(v) OVER (PARTITION BY k ORDER BY v ROWS UNBOUNDED PRECEDING)")
            }
            Operator::Lag => window("lag(v, 1, 0) OVER (PARTITION BY k ORDER BY v)"),
            Operator::Median => format!(
                "SELECT count(*), sum(CAST(2 * m AS BIGINT) % {CHECKSUM_PRIME})
                 FROM (SELECT median(v) AS m FROM facts GROUP BY k)"
            ),
            Operator::GroupBy => format!(
                "SELECT count(*), sum(total % {CHECKSUM_PRIME}),
                     sum(CASE WHEN g < {middle_key} THEN total ELSE 0 END)
                 FROM (SELECT {key} AS g, sum(v) AS total FROM facts GROUP BY 1)"
            ),
            Operator::Join => {
                "SELECT count(*), sum(facts.v * weights.v) FROM weights JOIN facts USING (k)".into()
            }
            Operator::JoinRows => {
                "SELECT facts.*, weights.v AS weight FROM weights JOIN facts USING (k)".into()
            }
            Operator::GroupByRows => {
                "SELECT k, sum(v), c0, c1, c2, c3, c4 FROM facts GROUP BY ALL".into()
            }
            Operator::Scan => "SELECT own_max(k), own_max(v) FROM facts".into(),
        }
    }
}
