//! `dfcuda tpch`: runs, checks and times the TPC-H queries.

mod args;
mod bar;
mod data;
mod generate;
mod measure;
mod official;
mod queries;
mod report;
mod write;

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use datafusion::prelude::SessionContext;
use datafusion_cuda::harness::Answer;
use datafusion_cuda::{Gpu, compile_fixed_kernels};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::engine::{Engine, without_remembered_listings};
pub use args::Args;
use args::Storage;
use data::Data;
use measure::Timing;
use queries::Query;
use report::{Report, Row};

pub async fn run(engine: &Engine, mut args: Args) -> Result<()> {
    if !engine.workers.is_empty() && *args.data.get_or_insert(Storage::Parquet) != Storage::Parquet
    {
        bail!("--workers needs --data parquet: workers read files");
    }
    let is_resident = args.data == Some(Storage::Resident);
    if args.stock_data.is_some() && !is_resident {
        bail!("--stock-data needs --data resident");
    }
    let numbers = if args.query.is_empty() { (1..=22).collect() } else { args.query.clone() };
    let style = ProgressStyle::with_template("{spinner} {msg} [{bar:22}] {elapsed}")?;
    let progress = ProgressBar::new(numbers.len() as u64).with_style(style.progress_chars("=> "));
    let progress = progress.with_finish(ProgressFinish::AndClear);
    progress.enable_steady_tick(Duration::from_millis(200));
    let mut report = Report::new(engine, &args, progress.clone())?;

    engine.interpreting_gpu().map(compile_fixed_kernels).transpose()?;
    let stock = without_remembered_listings().with_config(queries::session_config());
    let stock = SessionContext::new_with_state(stock.build());
    let columns = if is_resident { Some(queries::columns_read_by(&numbers).await?) } else { None };
    let data = Data::load(&stock, &args, columns.as_ref(), &progress).await?;
    let tested = data.share_with(engine.session(queries::session_config()))?;
    let cached = match columns.filter(|_| engine.active_gpu().is_some()) {
        Some(columns) => Some(data::cache(&tested, &columns, &progress).await?),
        None => None,
    };
    report.begin(&data, cached)?;
    let stock = engine.differs_from_stock().then_some(stock);
    let runner = Runner { gpu: engine.active_gpu(), tested, stock, data, args: &args };
    for number in numbers {
        progress.set_message(format!("Q{number}"));
        let row = runner.run(Query::new(number, runner.data.scale)).await;
        report.add(row.map_err(|error| anyhow!("Q{number}: {error}"))?)?;
        progress.inc(1);
    }
    report.end()
}

struct Runner<'a> {
    args: &'a Args,
    data: Data,
    gpu: Option<&'a Gpu>,
    tested: SessionContext,
    /// `None` if the tested session is itself stock DataFusion.
    stock: Option<SessionContext>,
}

impl Runner<'_> {
    async fn run(&self, query: Query) -> Result<Row> {
        let runs = self.args.runs.get();
        let (mut tested, mut answers) =
            Timing::measure(&self.tested, self.gpu, &query, runs).await?;
        if self.gpu.is_some() && self.args.data == Some(Storage::Resident) {
            answers.extend(tested.repeat(&self.tested, &query, runs).await?);
        }
        let (mut checks, mut stock) = (Vec::new(), None);
        if let Some(ctx) = &self.stock {
            let runs = if self.args.compare { runs } else { 0 };
            let (timing, expected) = Timing::measure(ctx, None, &query, runs).await?;
            if let Err(difference) = answers.iter().try_for_each(|own| own.check(&expected[0])) {
                // Stock float sums vary from run to run, which can even empty a result that compares
                // two of them. On one thread they do not, so that run has the last word.
                if !answers[0].has_floats() {
                    bail!("the answer is not stock DataFusion's: {difference}");
                }
                self.check_against_serial(&query, &answers).await?;
            }
            stock = self.args.compare.then_some(timing.median);
            checks.push("stock");
        }
        if self.data.has_official_answers {
            let rows = official::rows(query.number);
            answers.iter().try_for_each(|answer| official::check(answer, &rows))?;
            checks.push("official");
        }
        if checks.is_empty() {
            self.check_against_serial(&query, &answers).await?;
            checks.push("one thread");
        }
        Ok(Row { number: query.number, rows: answers[0].num_rows(), tested, stock, checks })
    }

    async fn check_against_serial(&self, query: &Query, answers: &[Answer]) -> Result<()> {
        let config = queries::session_config().with_target_partitions(1);
        let serial = self.data.share_with(SessionContext::new_with_config(config))?;
        let (_, expected) = Timing::measure(&serial, None, query, 0).await?;
        let checked = answers.iter().try_for_each(|answer| answer.check(&expected[0]));
        checked.map_err(|difference| anyhow!("the answer is not serial DataFusion's: {difference}"))
    }
}
