//! Shows that a long wait goes on, to someone at Python's prompt.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use pyo3::prelude::*;

/// A shorter wait shows nothing.
const PATIENCE: Duration = Duration::from_secs(1);

/// It draws only if standard error is a terminal, and is cleared when it is dropped.
pub struct Progress {
    start: Instant,
    spinner: Option<ProgressBar>,
}

impl Progress {
    pub fn start() -> Self {
        Self { start: Instant::now(), spinner: None }
    }

    pub fn tick(&mut self, py: Python) {
        let elapsed = self.start.elapsed();
        let has_prompt = || py.import("sys").and_then(|sys| sys.hasattr("ps1")).unwrap_or(false);
        if elapsed > PATIENCE && has_prompt() {
            self.spinner.get_or_insert_with(|| spinner(elapsed)).tick();
        }
    }
}

fn spinner(elapsed: Duration) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} Working: {elapsed}").expect("it is valid");
    let spinner = ProgressBar::new_spinner().with_style(style).with_elapsed(elapsed);
    spinner.with_finish(ProgressFinish::AndClear)
}
