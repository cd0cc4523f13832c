//! Runs statements, and tells whoever is watching how they go.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::Result;
use datafusion_cuda::connection::{Connection, Statement};
use futures::TryStreamExt;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::output::{Format, Printer};
use crate::messages::{note, warn};

/// A shorter wait shows no progress.
const PATIENCE: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);

pub struct Runner {
    pub db: Connection,
    pub format: Format,
    /// The most rows of a result that are printed as a table.
    pub shown_rows: usize,
    pub has_gpu: bool,
}

impl Runner {
    /// Stops at the first that fails.
    pub async fn run_all(&self, statements: Vec<Statement>) -> Result<()> {
        for statement in statements {
            self.run(statement).await?;
        }
        Ok(())
    }

    async fn run(&self, statement: Statement) -> Result<()> {
        let (start, explains) = (Instant::now(), statement.is_explain());
        let query = self.wait("Working", self.db.run(statement)).await?;
        let mut rows = self.wait("Planning", query.execute()).await?;
        let mut printer = Printer::new(self.format, rows.schema(), self.shown_rows);
        if printer.streams() {
            while let Some(batch) = self.wait("Running", rows.try_next()).await? {
                printer.push(batch)?;
            }
        } else {
            let gather = async {
                while let Some(batch) = rows.try_next().await? {
                    printer.push(batch)?;
                }
                anyhow::Ok(())
            };
            self.wait("Running", gather).await?;
        }
        let count = printer.finish()?;

        let is_watched = io::stderr().is_terminal();
        if explains {
            rows.cpu_reasons().iter().for_each(note);
        } else if is_watched && self.has_gpu {
            let distinct = BTreeSet::from_iter(rows.cpu_reasons().iter().map(|it| &it.reason));
            distinct.iter().for_each(|reason| note(format!("On the CPU: {reason}")));
        }
        if is_watched {
            let plural = if count == 1 { "" } else { "s" };
            note(format!("{count} row{plural} in {:.3} s", start.elapsed().as_secs_f64()));
        }
        Ok(())
    }

    /// Shows a spinner on a terminal if the work takes long, and then any warnings about files.
    pub async fn wait<T>(&self, activity: &str, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        let outcome = match tokio::time::timeout(PATIENCE, &mut work).await {
            Ok(outcome) => outcome,
            Err(_) => {
                let _spinner = spinner(activity);
                work.await
            }
        };
        self.db.take_warnings().iter().for_each(warn);
        outcome
    }
}

/// It is cleared when it is dropped.
fn spinner(activity: &str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {msg}: {elapsed}").expect("it is valid");
    let spinner = ProgressBar::new_spinner().with_style(style).with_elapsed(PATIENCE);
    let spinner = spinner.with_message(activity.to_owned()).with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(TICK);
    spinner
}
