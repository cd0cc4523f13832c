//! Appends a benchmark's times to a file, as JSON Lines.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{env, thread};

pub struct ResultsFile {
    file: Option<File>,
    suite: &'static str,
    /// A JSON value.
    commit: String,
}

impl ResultsFile {
    /// With no `path`, the times are dropped.
    pub fn open(path: Option<&Path>, suite: &'static str) -> io::Result<Self> {
        let open = |path: &Path| {
            let file = File::options().create(true).append(true).open(path);
            file.map_err(|e| io::Error::other(format!("cannot write {}: {e}", path.display())))
        };
        let commit = path.and_then(|_| commit()).map_or("null".into(), |name| format!("{name:?}"));
        Ok(Self { file: path.map(open).transpose()?, suite, commit })
    }

    /// The names must be printable, so that Rust quotes them as JSON does.
    pub fn add(&mut self, case: &str, engine: &str, device: &str, seconds: f64) -> io::Result<()> {
        self.add_with(case, engine, device, seconds, &[])
    }

    /// With other times beside the usual one, each under its name.
    pub fn add_with(
        &mut self,
        case: &str,
        engine: &str,
        device: &str,
        seconds: f64,
        others: &[(&str, Option<Duration>)],
    ) -> io::Result<()> {
        let Self { file: Some(file), suite, commit } = self else { return Ok(()) };
        let what = format!(r#""suite":{suite:?},"case":{case:?},"engine":{engine:?}"#);
        let others = others
            .iter()
            .filter_map(|(name, time)| Some(format!(",{name:?}:{}", time.as_ref()?.as_secs_f64())));
        let times = format!(r#""seconds":{seconds}{}"#, others.collect::<String>());
        writeln!(file, r#"{{{what},{times},"device":{device:?},"commit":{commit}}}"#)
    }
}

pub fn median(times: &mut [Duration]) -> Duration {
    times.sort();
    (times[times.len() / 2] + times[(times.len() - 1) / 2]) / 2
}

pub fn cpu_cores() -> String {
    format!("{} CPU cores", thread::available_parallelism().map_or(1, usize::from))
}

/// `DFCUDA_COMMIT`, or else the commit of the checkout that this was built from.
fn commit() -> Option<String> {
    env::var("DFCUDA_COMMIT").ok().or_else(|| {
        let args = ["-C", env!("CARGO_MANIFEST_DIR"), "rev-parse", "--short", "HEAD"];
        let git =
            Command::new("git").args(args).output().ok().filter(|git| git.status.success())?;
        Some(String::from_utf8_lossy(&git.stdout).trim().to_owned())
    })
}
