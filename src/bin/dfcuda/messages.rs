//! What the command writes to standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

const USE_TABLE: &str = "CREATE EXTERNAL TABLE reads a file strictly, and counts lines within a \
    part of it. --table reads untidy files too, and gives the true line of a fault.";

/// A hint for each library error that has any of these words. Arrow gives its errors only as text.
const HINTS: [(&[&str], &str); 2] = [
    (&["Csv error", "Json error", "Error while parsing value"], USE_TABLE),
    (&["uncache_from_gpu"], "With this command, leave out --cache."),
];

/// Unlike `eprintln!`, this does not panic on a closed pipe.
pub fn note(line: impl Display) {
    writeln!(io::stderr(), "{line}").ok();
}

pub fn warn(line: impl Display) {
    note(format!("warning: {line}"));
}

pub fn report(error: impl Display) {
    let whole = error.to_string();
    // DataFusion starts with the name of the analyzer rule that failed, which helps no user.
    let after_rule = whole.split_once("\ncaused by\n").filter(|(rule, _)| !rule.contains(' '));
    let message = after_rule.map_or(whole.as_str(), |(_, cause)| cause);
    let hint = HINTS.iter().find(|(words, _)| words.iter().any(|word| message.contains(word)));
    // DataFusion starts by calling a wrong argument type an internal error, and asks for a report.
    let start = message.find("No function matches").filter(|_| message.contains("Internal error"));
    note(format!("error: {}", &message[start.unwrap_or(0)..]));
    hint.into_iter().for_each(|(_, hint)| note(hint));
}

pub fn cannot_read(path: &Path, error: impl Display) -> anyhow::Error {
    anyhow::anyhow!("cannot read {}: {error}", path.display())
}
