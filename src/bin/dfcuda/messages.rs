//! What the command writes to standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

/// Unlike `eprintln!`, this does not panic on a closed pipe.
pub fn note(line: impl Display) {
    writeln!(io::stderr(), "{line}").ok();
}

pub fn warn(line: impl Display) {
    note(format!("warning: {line}"));
}

pub fn report(error: impl Display) {
    note(format!("error: {error}"));
}

pub fn cannot_read(path: &Path, error: impl Display) -> anyhow::Error {
    anyhow::anyhow!("cannot read {}: {error}", path.display())
}
