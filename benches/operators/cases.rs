//! What is timed: the cases, their names and their SQL.

/// The remainder of each group's total goes into the answer, so totals cannot make up for each other.
pub const CHECKSUM_PRIME: i64 = 65_521;

const MAX_SWEPT_DOUBLINGS: u32 = 26;
const NAMED_GROUPS: [u32; 4] = [4, 1000, 1_000_000, 25_000_000];
const ROWS_PER_PARTITION: u32 = 100;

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
}

#[derive(Clone, Copy)]
pub struct Case {
    pub operator: Operator,
    pub rows: u32,
    /// The groups or partitions, or the rows of the build side.
    pub keys: u32,
    pub has_strings: bool,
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
        has_strings: false,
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
        [(false, true), (true, false), (true, true)].map(|(has_strings, is_zipf)| Case {
            has_strings,
            is_zipf,
            engines: &[Gpu, GpuHost],
            ..case
        })
    });
    let in_groups = [Operator::Rank, Operator::RunningSum, Operator::Lag, Operator::Median];
    let sorting = in_groups.map(|operator| (operator, rows.div_ceil(ROWS_PER_PARTITION)));
    let sorting = [(Operator::Sort, rows)].into_iter().chain(sorting);
    let sorting = sorting.map(|(operator, keys)| plain(operator, keys, &[Gpu, Datafusion]));
    named.chain(sorting).chain(sweep).chain(variants).filter(|case| case.keys <= rows).collect()
}

impl Case {
    pub fn name(&self) -> String {
        let count = |rows: u32| match rows % 1_000_000 {
            0 => format!("{}M", rows / 1_000_000),
            _ => rows.to_string(),
        };
        let size = match self.operator {
            Operator::GroupBy => format!("groupby/{}", self.keys),
            Operator::Join => format!("join/{}x{}", count(self.keys), count(self.rows)),
            Operator::Sort => format!("sort/{}", count(self.rows)),
            Operator::Rank => "window/rank".into(),
            Operator::RunningSum => "window/sum".into(),
            Operator::Lag => "window/lag".into(),
            Operator::Median => format!("median/{}", self.keys),
        };
        let suffix = |applies, suffix| if applies { suffix } else { "" };
        size + suffix(self.has_strings, "/string") + suffix(self.is_zipf, "/zipf")
    }

    /// Its one row depends on every group's key and total, on every pair that the join makes, or on
    /// every row's place in the order.
    pub fn sql(&self) -> String {
        let middle_key = if self.has_strings { "'8'" } else { "0" };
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
                     sum(CASE WHEN k < {middle_key} THEN total ELSE 0 END)
                 FROM (SELECT k, sum(v) AS total FROM facts GROUP BY k)"
            ),
            Operator::Join => {
                "SELECT count(*), sum(facts.v * weights.v) FROM weights JOIN facts USING (k)".into()
            }
        }
    }
}
