//! Prints the table of times, and appends them as JSON Lines.

use std::fs;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;
use datafusion_cuda::Gpu;
use datafusion_cuda::harness::{ResultsFile, cpu_cores};
use indicatif::ProgressBar;

use super::args::{Args, Storage};
use super::bar::{AXIS, bar};
use super::data::{Cached, Data};
use super::measure::Timing;
use crate::engine::Engine;

pub struct Row {
    pub number: u8,
    pub rows: usize,
    pub tested: Timing,
    pub stock: Option<Duration>,
    pub checks: Vec<&'static str>,
}

pub struct Report {
    progress: ProgressBar,
    engine: &'static str,
    device: String,
    gpu: Option<Gpu>,
    compares: bool,
    json: ResultsFile,
    /// What the JSON's cases start with, for the tested engine and for stock DataFusion.
    case_prefixes: [String; 2],
    rows: Vec<Row>,
}

impl Report {
    pub fn new(engine: &Engine, args: &Args, progress: ProgressBar) -> Result<Self> {
        let (name, mut device) = match engine.active_devices() {
            [] => ("datafusion", cpu_cores()),
            all if all.iter().any(|name| name == "emulator") => ("emulator", all.join(", ")),
            cards => ("gpu", cards.join(", ")),
        };
        if let workers @ 1.. = engine.workers.len() {
            device += &format!(" ({workers} worker{})", if workers == 1 { "" } else { "s" });
        }
        Ok(Self {
            progress,
            engine: name,
            device,
            gpu: engine.active_gpu().cloned(),
            compares: args.compare && engine.differs_from_stock(),
            json: ResultsFile::open(args.json.as_deref(), "tpch")?,
            case_prefixes: Default::default(),
            rows: Vec::new(),
        })
    }

    pub fn begin(&mut self, data: &Data, cached: Option<Cached>) -> Result<()> {
        let storage = if cached.is_some() { Storage::Resident } else { data.storage };
        self.case_prefixes =
            [storage, data.storage].map(|storage| format!("sf{}/{storage}", data.scale));
        let peer = match (self.compares, &cached) {
            (false, _) => String::new(),
            (true, None) => ", against stock DataFusion".into(),
            (true, Some(_)) => format!(", against stock DataFusion with {} data", data.storage),
        };
        self.print(format!("TPC-H scale {}, {storage} data{peer}", data.scale))?;
        let uses_gpu = self.engine != "datafusion";
        self.print(format!("GPU: {}", if uses_gpu { &self.device } else { "none in use" }))?;
        let model = cpu_model().map(|model| format!("{model}, ")).unwrap_or_default();
        self.print(format!("CPU: {model}{}", cpu_cores()))?;
        if let Some(Cached { time, device_bytes }) = cached {
            let (size, seconds) = (ByteSize(device_bytes as u64), time.as_secs_f64());
            self.print(format!("Cached {size} from {} data in {seconds:.2} s.", data.storage))?;
        }
        let stock = self.compares.then(|| ["stock ms", AXIS, "speed-up"].map(String::from));
        self.print(String::new())?;
        let median = format!("{} ms", self.engine);
        self.print(line("query", "rows", ["first ms".into(), median], stock, "answer equals"))
    }

    pub fn add(&mut self, row: Row) -> Result<()> {
        let (name, rows) = (format!("Q{}", row.number), row.rows.to_string());
        let Timing { first, median, repeated, .. } = row.tested;
        self.print(timed_line(&name, &rows, first, median, row.stock, &row.checks.join(", ")))?;
        let cases = self.case_prefixes.each_ref().map(|start| format!("{start}/q{}", row.number));
        self.json.add_with(
            &cases[0],
            self.engine,
            &self.device,
            median.as_secs_f64(),
            &[("first", Some(first)), ("repeated", repeated)],
        )?;
        if let Some(stock) = row.stock {
            self.json.add(&cases[1], "datafusion", &cpu_cores(), stock.as_secs_f64())?;
        }
        self.rows.push(row);
        Ok(())
    }

    pub fn end(self) -> Result<()> {
        let sum =
            |time: fn(&Timing) -> Duration| self.rows.iter().map(|row| time(&row.tested)).sum();
        let stock = self.rows.iter().map(|row| row.stock).sum();
        self.print(timed_line("total", "", sum(|t| t.first), sum(|t| t.median), stock, ""))?;
        self.print(String::new())?;
        if self.compares {
            let speed_up = |row: &Row| Some(row.stock?.div_duration_f64(row.tested.median));
            let logarithms: f64 = self.rows.iter().filter_map(speed_up).map(f64::ln).sum();
            let mean = (logarithms / self.rows.len() as f64).exp();
            self.print(format!("The geometric mean of the speed-ups is {}.", times(mean)))?;
        } else if self.engine != "datafusion" {
            self.print("Add --compare to time stock DataFusion too.".into())?;
        }
        if let Some(repeated) =
            self.rows.iter().map(|row| row.tested.repeated).sum::<Option<Duration>>()
        {
            let millis = repeated.as_secs_f64() * 1e3;
            self.print(format!("Repeated through remembered plans, they take {millis:.1} ms."))?;
        }
        let bytes: usize = self.rows.iter().map(|row| row.tested.upload_bytes).sum();
        if self.engine == "gpu" && self.gpu.is_some() && bytes > 0 {
            let rate = bytes as f64 / sum(|t| t.upload_time).as_secs_f64() / 1e9;
            self.print(format!("Uploads read Arrow data at {rate:.1} GB/s."))?;
        }
        if let bytes @ 1.. = self.rows.iter().map(|row| row.tested.shuffled_bytes as u64).sum() {
            self.print(format!("Sent between processes: {}.", ByteSize(bytes)))?;
        }
        if let Some(gpu) = &self.gpu {
            self.print(format!("Peak device memory: {}.", ByteSize(gpu.peak_memory() as u64)))?;
        }
        Ok(())
    }

    fn print(&self, line: String) -> Result<()> {
        Ok(self.progress.suspend(|| writeln!(io::stdout(), "{}", line.trim_end()))?)
    }
}

fn cpu_model() -> Option<String> {
    let info = fs::read_to_string("/proc/cpuinfo").ok()?;
    let (_, model) = info.lines().find(|line| line.starts_with("model name"))?.split_once(':')?;
    Some(model.trim().to_owned())
}

fn times(speed_up: f64) -> String {
    format!("{speed_up:.*}x", if speed_up < 0.1 { 3 } else { 1 })
}

fn timed_line(
    name: &str,
    rows: &str,
    first: Duration,
    median: Duration,
    stock: Option<Duration>,
    note: &str,
) -> String {
    let millis = |time: Duration| format!("{:.1}", time.as_secs_f64() * 1e3);
    let stock = stock.map(|stock| {
        let speed_up = stock.div_duration_f64(median);
        [millis(stock), bar(speed_up), times(speed_up)]
    });
    line(name, rows, [first, median].map(millis), stock, note)
}

fn line(
    name: &str,
    rows: &str,
    [first, median]: [String; 2],
    stock: Option<[String; 3]>,
    note: &str,
) -> String {
    let stock =
        stock.map(|[time, bar, ratio]| format!("{time:>10} {bar}{ratio:>8}")).unwrap_or_default();
    format!("{name:<5}{rows:>7}{first:>10}{median:>14}{stock}  {note}")
}
