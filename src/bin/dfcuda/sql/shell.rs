//! The interactive shell.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use bytesize::ByteSize;
use clap::ValueEnum;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use datafusion_cuda::GpuCacheExt;
use datafusion_cuda::connection::{Connection, Statement};
use futures::FutureExt;
use regex::Regex;
use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};

use super::output::Format;
use super::runner::Runner;
use crate::messages::{note, report, warn, write_inert};

const PROMPT: &str = "dfcuda> ";
const CONTINUATION: &str = "   ...> ";
const SHOWN_ROWS: usize = 100;
const HISTORY_ENTRIES: usize = 1000;
/// Credentials are refused in SQL, but people try them: as options, and in a URL's user or query.
const CREDENTIAL: &str =
    r"(?i)secret|password|(access|account)_key|(session|bearer)_token|://[^\s']*[@?]";

const HELP: &str = "\
A statement ends with a semicolon. Ctrl-C cancels it, and Ctrl-D leaves.
.tables           List the tables, with the size of those on the GPU
.describe TABLE   List its columns
.cache TABLE      Keep it on the GPU
.uncache TABLE    Read its source again
.format FORMAT    Print results as table, csv or json
.quit             Leave";

pub async fn run(runner: &mut Runner) -> Result<()> {
    runner.shown_rows = SHOWN_ROWS;
    // On the terminal itself, so that results can be sent to a file.
    let config = Config::builder().behavior(Behavior::PreferTerm).history_ignore_space(true);
    let mut editor = DefaultEditor::with_config(config.max_history_size(HISTORY_ENTRIES)?.build())?;
    let (mut history, credential) = (history_file(), Regex::new(CREDENTIAL)?);
    // There is none the first time.
    history.iter().for_each(|file| drop(editor.load_history(file)));
    note(format!("dfcuda {}. Type .help for help.", env!("CARGO_PKG_VERSION")));

    while let Some(entry) = read_entry(&mut editor)? {
        if !credential.is_match(&entry) {
            editor.add_history_entry(&entry)?;
        }
        if let Some(Err(error)) = history.as_ref().map(|file| save_history(&mut editor, file)) {
            warn(format!("the history is not being saved: {error}"));
            history = None;
        }
        if matches!(entry.trim(), ".quit" | ".exit") {
            break;
        }
        tokio::select! {
            // So that the handler is in place before the work starts.
            biased;
            _ = tokio::signal::ctrl_c() => note("\nCancelled"),
            outcome = AssertUnwindSafe(obey(runner, &entry)).catch_unwind() => {
                let outcome = outcome.unwrap_or_else(|_| Err(anyhow!("that is a bug in dfcuda")));
                outcome.unwrap_or_else(report);
            }
        }
    }
    Ok(())
}

fn history_file() -> Option<PathBuf> {
    Some(dirs::state_dir()?.join("datafusion-cuda/history"))
}

fn save_history(editor: &mut DefaultEditor, file: &Path) -> Result<()> {
    file.parent()
        .map(|dir| DirBuilder::new().recursive(true).mode(0o700).create(dir))
        .transpose()?;
    Ok(editor.append_history(file)?)
}

/// A command, or lines of SQL up to a semicolon. `None` is the end of the input.
fn read_entry(editor: &mut DefaultEditor) -> Result<Option<String>> {
    let mut entry = String::new();
    loop {
        match editor.readline(if entry.is_empty() { PROMPT } else { CONTINUATION }) {
            Ok(line) => entry += &line,
            Err(ReadlineError::Interrupted) => entry.clear(),
            Err(ReadlineError::Eof) => return Ok(None),
            Err(error) => bail!(error),
        }
        if entry.trim().is_empty() {
            entry.clear();
        } else if entry.trim_start().starts_with('.') || is_complete(&entry) {
            return Ok(Some(entry));
        } else {
            entry.push('\n');
        }
    }
}

/// Whether more lines would not help: it ends in a semicolon, is only comments, or has a fault.
fn is_complete(sql: &str) -> bool {
    match Tokenizer::new(&GenericDialect, sql).tokenize() {
        Ok(tokens) => {
            let last = tokens.iter().rfind(|token| !matches!(token, Token::Whitespace(_)));
            last.is_none_or(|token| *token == Token::SemiColon)
        }
        Err(error) => !["Unterminated", "EOF"].iter().any(|sign| error.message.contains(sign)),
    }
}

async fn obey(runner: &mut Runner, entry: &str) -> Result<()> {
    let Some(command) = entry.trim().strip_prefix('.') else {
        return runner.run_all(Statement::parse_all(entry)?).await;
    };
    let command = command.trim_end_matches(';');
    let (name, argument) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
    // The argument of these three is SQL, like any other that is typed here.
    let keywords = match (name, argument.trim()) {
        ("describe" | "cache" | "uncache", "") => bail!(".{name} needs a table"),
        ("describe", _) => "DESCRIBE",
        ("cache", _) => "CACHE TABLE",
        ("uncache", _) => "UNCACHE TABLE",
        ("tables", "") => return list_tables(&runner.db).await,
        ("help", _) => return Ok(writeln!(io::stdout(), "{HELP}")?),
        ("format", format) => {
            let format = Format::from_str(format, true);
            runner.format = format.map_err(|_| anyhow!(".format takes table, csv or json"))?;
            return Ok(());
        }
        _ => bail!("there is no command .{command}. Type .help for those that there are"),
    };
    runner.run_all(vec![Statement::parse(&format!("{keywords} {argument}"))?]).await
}

async fn list_tables(db: &Connection) -> Result<()> {
    let cached = db.context().cached_on_gpu().await?;
    for name in db.table_names()? {
        let size = cached.iter().find(|(other, _)| other.table() == name).map(|(_, table)| {
            format!(
                " ({} rows in {} on the GPU)",
                table.rows(),
                ByteSize(table.device_bytes() as u64)
            )
        });
        write_inert(io::stdout(), &format!("{name}{}\n", size.unwrap_or_default()))?;
    }
    Ok(())
}
