//! Runs one file in two sessions, record by record.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use datafusion::common::TableReference;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::TableType;
use datafusion::prelude::SessionContext;
use datafusion_cuda::{GpuCacheExt, GpuExt, GpuRule};
use datafusion_sqllogictest::{
    DFColumnType, DataFusion, TestContext, df_value_validator, value_normalizer,
};
use indicatif::ProgressBar;
use sqllogictest::{RecordOutput, Runner, strict_column_validator, update_record_with_output};

use super::coverage::{Coverage, WatchedRule};
use super::open_answers::{Leeway, Rows, leeway};
use crate::support::gpu;

type Record = sqllogictest::Record<DFColumnType>;
type Output = RecordOutput<DFColumnType>;

#[derive(Default)]
pub struct Tally {
    pub passed: usize,
    pub failures: Vec<String>,
    pub coverage: Coverage,
    /// The other records, by what became of them.
    others: BTreeMap<String, usize>,
}

impl Tally {
    pub fn and(mut self, other: Self) -> Self {
        self.passed += other.passed;
        self.failures.extend(other.failures);
        self.coverage.add(other.coverage);
        other.others.into_iter().for_each(|(kind, n)| *self.others.entry(kind).or_default() += n);
        self
    }

    fn note(&mut self, kind: impl Into<String>) {
        *self.others.entry(kind.into()).or_default() += 1;
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.failures.iter().try_for_each(|failure| writeln!(f, "FAILED {failure}\n"))?;
        writeln!(f, "Records:\n{:5}  passed\n{:5}  failed", self.passed, self.failures.len())?;
        self.others.iter().try_for_each(|(kind, count)| writeln!(f, "{count:5}  {kind}"))?;
        write!(f, "{}", self.coverage)
    }
}

/// One of the runs that share a long file. Each checks every `count`th record, and of the others
/// runs only those that may change something.
#[derive(Clone, Copy)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

/// With `caches`, a query's tables are on the GPU while it runs.
pub fn run(path: &Path, shard: Shard, caches: bool) -> Tally {
    tokio::runtime::Handle::current().block_on(run_records(path, shard, caches))
}

fn only_reads(record: &Record) -> bool {
    let Record::Query { sql, .. } = record else { return false };
    let sql = sql.trim_start().to_lowercase();
    ["select", "with", "explain"].iter().any(|start| sql.starts_with(start))
}

/// Those that a query reads, and that can be cached. Not views: DataFusion optimizes one wrongly,
/// and the file has that answer.
async fn cache_tables(ctx: &SessionContext, record: &Record) -> Vec<TableReference> {
    let (Record::Query { sql, .. }, state) = (record, ctx.state()) else { return Vec::new() };
    let statement = state.sql_to_statement(sql, &state.config_options().sql_parser.dialect);
    let tables = statement.and_then(|statement| state.resolve_table_references(&statement));
    let mut cached = Vec::new();
    for table in tables.into_iter().flatten().filter(|_| only_reads(record)) {
        let provider = ctx.table_provider(table.clone()).await;
        if provider.is_ok_and(|provider| provider.table_type() == TableType::Base) {
            cached.extend(ctx.cache_on_gpu(table.clone()).await.ok().map(|_| table));
        }
    }
    cached
}

async fn run_records(path: &Path, shard: Shard, caches: bool) -> Tally {
    let name = Path::new(path.file_name().unwrap());
    let context = async || TestContext::try_new_for_test_file(name).await.unwrap();
    let contexts = [context().await, context().await];
    let rule = Arc::new(WatchedRule { rule: GpuRule::new(gpu()), plans: Default::default() });
    let state = || SessionStateBuilder::from(contexts[1].session_ctx().state());
    let usual = state().with_gpu(Some(gpu())).build();
    let mut config = usual.config().clone();
    let options = config.options_mut();
    options.set("gpu.mode", "always").unwrap();
    if let Ok(kernels) = std::env::var("DFCUDA_KERNELS") {
        options.set("gpu.kernels", &kernels).unwrap();
    }
    let builder = state().with_config(config).with_optimizer_rules(usual.optimizers().to_vec());
    let with_gpu = SessionContext::from(builder.with_physical_optimizer_rule(rule.clone()).build());

    let mut engines = [contexts[0].session_ctx().clone(), with_gpu.clone()].map(|ctx| {
        let connect = move || {
            let engine = DataFusion::new(ctx.clone(), name.into(), ProgressBar::hidden());
            async { Ok(engine) }
        };
        (Runner::new(connect), tempfile::tempdir().unwrap())
    });

    let (mut tally, mut missing_tables) = (Tally::default(), Vec::new());
    let records = sqllogictest::parse_file(path).unwrap().into_iter();
    let records = records.filter(|record| !matches!(record, Record::Comment(_) | Record::Newline));
    for (number, record) in records.enumerate() {
        let is_own = number % shard.count == shard.index;
        if !is_own && only_reads(&record) {
            continue;
        }
        let cached = if caches { cache_tables(&with_gpu, &record).await } else { Vec::new() };
        rule.take_coverage();
        let mut outputs = Vec::new();
        for (runner, scratch) in &mut engines {
            outputs.push(runner.apply_record(located(record.clone(), path, scratch.path())).await);
        }
        let coverage = rule.take_coverage();
        for table in cached {
            with_gpu.uncache_from_gpu(table).await.unwrap();
        }
        let (Record::Query { loc, sql, .. } | Record::Statement { loc, sql, .. }) = &record else {
            continue;
        };
        let words: Vec<_> =
            sql.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_lowercase).collect();
        if sql.contains("'../") {
            missing_tables.extend(
                words
                    .iter()
                    .skip_while(|word| *word != "table")
                    .skip(1)
                    .find(|word| !word.is_empty())
                    .cloned(),
            );
        }
        let location =
            format!("{}:{}", Path::new(loc.file()).file_name().unwrap().display(), loc.line());

        if !is_own {
            continue;
        } else if words.iter().any(|word| word == "explain") {
            tally.note("not compared: EXPLAIN");
        } else if !is_as_recorded(&record, &outputs[0]) {
            let lacks_data = words.iter().any(|word| missing_tables.contains(word));
            tally.note(match (lacks_data, is_as_recorded(&record, &outputs[1])) {
                (true, _) => "fail on stock: they lack their data files",
                (false, true) => "fail on stock, but pass on the GPU",
                (false, false) => "fail on stock otherwise",
            });
        } else {
            tally.coverage.add(coverage);
            if is_as_recorded(&record, &outputs[1]) {
                tally.passed += 1;
                continue;
            }
            let ask_stock = async |other: String| {
                let mut variant = record.clone();
                if let Record::Query { sql, .. } = &mut variant {
                    *sql = other;
                }
                rows(&engines[0].0.apply_record(variant).await)
            };
            let [stock_text, gpu_text] =
                [0, 1].map(|at| format!("{:.600}", format!("{:?}", outputs[at])));
            let leeway = match (rows(&outputs[0]), rows(&outputs[1])) {
                (Some(stock), Some(gpu)) => leeway(sql, stock, gpu, ask_stock).await,
                (None, Some(_)) if stock_text.contains("ResourcesExhausted") => {
                    Some(Leeway::Open("it expects the CPU's operator to run out of memory"))
                }
                _ => None,
            };
            match leeway {
                Some(Leeway::Passed(how)) => tally.note(format!("passed {how}")),
                Some(Leeway::Open(reason)) => tally.note(format!("open: {location}, {reason}")),
                None => tally
                    .failures
                    .push(format!("{location}\n{sql}\nstock: {stock_text}\nGPU:   {gpu_text}")),
            }
        }
    }
    tally
}

/// The files name paths as if they ran in the crate's folder, and wrote there.
fn located(mut record: Record, path: &Path, scratch: &Path) -> Record {
    if let Record::Query { sql, .. } | Record::Statement { sql, .. } = &mut record {
        let data = path.parent().unwrap().with_file_name("data");
        *sql = sql.replace("test_files/scratch", &scratch.to_string_lossy());
        *sql = sql.replace("'data/", &format!("'{}/", data.display()));
    }
    record
}

fn is_as_recorded(record: &Record, output: &Output) -> bool {
    let updated = update_record_with_output(
        record,
        output,
        " ",
        df_value_validator,
        value_normalizer,
        strict_column_validator,
    );
    updated.is_none_or(|updated| updated == *record)
}

fn rows(output: &Output) -> Option<Rows> {
    match output {
        RecordOutput::Query { rows, error: None, .. } => Some(rows.clone()),
        _ => None,
    }
}
