//! `dfcuda tpch`: runs, checks and times the TPC-H queries.

mod answers;
mod bar;
mod columns;
mod data;
mod generate;
mod measure;
mod provenance;
mod queries;
mod report;
mod write;

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_cuda::Gpu;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::cluster;
use crate::engine::Engine;
use answers::Answer;
use columns::ReadColumns;
use data::{Data, Place};
use measure::Timing;
use queries::Query;
use report::{Report, Row};

#[derive(clap::Args)]
pub struct Args {
    /// The scale factor of the data to generate; 1 is about 1 GB
    #[arg(long, value_name = "N", default_value_t = 1.0, value_parser = parse_scale, conflicts_with = "dir")]
    scale: f64,
    /// Run only this query; may be repeated
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=22))]
    query: Vec<u8>,
    /// Where the queries find the tables [default: host, or parquet with --dir or --workers]
    #[arg(long, value_enum)]
    data: Option<Place>,
    /// With resident data, what is cached from and what stock DataFusion reads: host or parquet
    /// [default: host up to scale 20, then parquet]
    #[arg(long, value_name = "DATA", value_parser = parse_stock_place)]
    stock_data: Option<Place>,
    /// Read the eight tables from DIR, each a NAME.parquet file or a NAME folder
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Save the generated tables as Parquet, and the queries as SQL, in this folder
    #[arg(long, value_name = "DIR", conflicts_with = "dir")]
    write_dir: Option<PathBuf>,
    /// Timed runs of each query after its first; their median is reported
    #[arg(long, value_name = "N", default_value = "3")]
    runs: NonZero<usize>,
    /// Also time stock DataFusion, on all cores
    #[arg(long)]
    compare: bool,
    /// Append the times to FILE as JSON Lines
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    pub cluster: cluster::Args,
}

fn parse_scale(text: &str) -> Result<f64, String> {
    let range = generate::SCALES;
    let scale = text.parse().ok().filter(|scale| range.contains(scale));
    scale.ok_or_else(|| format!("expected a number from {} to {}", range.start(), range.end()))
}

fn parse_stock_place(text: &str) -> Result<Place, &'static str> {
    let mut places = [Place::Host, Place::Parquet].into_iter();
    places.find(|place| place.to_string() == text).ok_or("expected host or parquet")
}

pub async fn run(engine: &Engine, mut args: Args) -> Result<()> {
    if engine.workers() > 0 && *args.data.get_or_insert(Place::Parquet) != Place::Parquet {
        bail!("--workers needs --data parquet: workers read files");
    }
    let is_resident = args.data == Some(Place::Resident);
    if args.stock_data.is_some() && !is_resident {
        bail!("--stock-data needs --data resident");
    }
    let numbers = if args.query.is_empty() { (1..=22).collect() } else { args.query.clone() };
    let style = ProgressStyle::with_template("{spinner} {msg} [{bar:22}] {elapsed}")?;
    let progress = ProgressBar::new(numbers.len() as u64).with_style(style.progress_chars("=> "));
    let progress = progress.with_finish(ProgressFinish::AndClear);
    progress.enable_steady_tick(Duration::from_millis(200));
    let mut report = Report::new(engine, &args, progress.clone())?;

    let stock = SessionContext::new_with_config(queries::session_config());
    let columns = if is_resident { Some(ReadColumns::by_queries(&numbers).await?) } else { None };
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
        let (tested, answers) = Timing::measure(&self.tested, self.gpu, &query, runs).await?;
        let (mut checks, mut stock) = (Vec::new(), None);
        if let Some(ctx) = &self.stock {
            let runs = if self.args.compare { runs } else { 0 };
            let (timing, expected) = Timing::measure(ctx, None, &query, runs).await?;
            self.check_against_stock(&query, &answers, &expected[0]).await?;
            stock = self.args.compare.then_some(timing);
            checks.push("stock");
        }
        if self.data.has_official_answers {
            let official = query.official_answer();
            answers.iter().try_for_each(|answer| answer.check_official(&official))?;
            checks.push("official");
        }
        if checks.is_empty() {
            self.check_against_serial(&query, &answers).await?;
            checks.push("one thread");
        }
        Ok(Row { number: query.number, rows: answers[0].len(), tested, stock, checks })
    }

    /// Stock float sums vary from run to run, which can even empty a result that compares two of
    /// them. On one thread they do not, so that run has the last word.
    async fn check_against_stock(
        &self,
        query: &Query,
        answers: &[Answer],
        expected: &Answer,
    ) -> Result<()> {
        match answers.iter().try_for_each(|answer| answer.check(expected)) {
            Err(_) if answers[0].has_floats() => self.check_against_serial(query, answers).await,
            Err(difference) => bail!("the answer is not stock DataFusion's: {difference}"),
            Ok(()) => Ok(()),
        }
    }

    async fn check_against_serial(&self, query: &Query, answers: &[Answer]) -> Result<()> {
        let config: SessionConfig = queries::session_config().with_target_partitions(1);
        let serial = self.data.share_with(SessionContext::new_with_config(config))?;
        let (_, expected) = Timing::measure(&serial, None, query, 0).await?;
        let checked = answers.iter().try_for_each(|answer| answer.check(&expected[0]));
        checked.map_err(|difference| anyhow!("the answer is not serial DataFusion's: {difference}"))
    }
}
