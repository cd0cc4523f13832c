//! Errors, worded for the person who wrote the SQL.

use datafusion::error::DataFusionError;

const USE_FILES: &str = "CREATE EXTERNAL TABLE reads a file strictly, and counts lines within a \
    part of it. --table and FROM 'PATH' read untidy files too, and give the true line of a fault.";

const WRITE_FAILED: &str = "a file could not be written, and others may have been. Check the \
    path, the room there, and the right to write there";

/// A hint for each error that has any of these words. Arrow gives its errors only as text.
const HINTS: [(&[&str], &str); 2] = [
    (&["Csv error", "Json error", "Error while parsing value"], USE_FILES),
    (&["uncache_from_gpu"], "In SQL, that is UNCACHE TABLE."),
];

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a statement failed, or a table could not be made.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What an [`Error`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The statement is not valid, names what does not exist, or is not supported.
    Sql,
    /// A file is missing, cannot be reached, or cannot be read as it was meant.
    File,
    /// The data made the statement fail, as in a division by zero.
    Execution,
    /// The host or the device has no room.
    OutOfMemory,
    /// The GPU, its driver or its compiler is missing or has failed.
    Device,
}

impl Error {
    pub(super) fn new(kind: ErrorKind, message: impl ToString) -> Self {
        Self { kind, message: without_response(message.to_string()) }
    }

    pub(super) fn file(error: anyhow::Error) -> Self {
        Self::new(ErrorKind::File, error)
    }

    /// What it is about.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// With the place in a script of the statement that failed.
    pub(super) fn at(self, place: Option<Place>) -> Self {
        let Some(Place { number, line }) = place else { return self };
        Self { message: format!("statement {number}, line {line}: {}", self.message), ..self }
    }
}

/// Where a statement starts among several. Both count from 1.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub number: usize,
    pub line: u64,
}

/// A server that refuses a signature sends back the request, with its key and its token. Only the
/// code of such a response is kept.
fn without_response(message: String) -> String {
    let Some(start) = message.find("<?xml").or_else(|| message.find("<Error>")) else {
        return message;
    };
    let code = message.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
    match code {
        Some((code, _)) => format!("{}{code}", &message[..start]),
        None => message,
    }
}

fn kind_of(error: &crate::Error) -> ErrorKind {
    match error {
        crate::Error::OutOfMemory { .. } | crate::Error::TableFull { .. } => ErrorKind::OutOfMemory,
        crate::Error::Data(_) | crate::Error::InvalidInput(_) => ErrorKind::Execution,
        _ => ErrorKind::Device,
    }
}

impl From<crate::Error> for Error {
    fn from(error: crate::Error) -> Self {
        Self::new(kind_of(&error), error)
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        use DataFusionError::*;
        let kind = match error.find_root() {
            SQL(..) | Plan(_) | SchemaError(..) | NotImplemented(_) | Configuration(_) => {
                ErrorKind::Sql
            }
            IoError(_) | ObjectStore(_) | ParquetError(_) => ErrorKind::File,
            ResourcesExhausted(_) => ErrorKind::OutOfMemory,
            External(cause) => cause.downcast_ref().map_or(ErrorKind::Execution, kind_of),
            _ => ErrorKind::Execution,
        };
        let whole = error.to_string();
        // DataFusion starts with the name of the analyzer rule that failed, which helps no user.
        let after_rule = whole.split_once("\ncaused by\n").filter(|(rule, _)| !rule.contains(' '));
        let message = after_rule.map_or(whole.as_str(), |(_, cause)| cause);
        // It starts by calling a wrong argument type an internal error, and asks for a report.
        if let Some(start) = message.find("No function matches")
            && message.contains("Internal error")
        {
            return Self::new(ErrorKind::Sql, &message[start..]);
        }
        // It drops the cause of this one, and asks for a report too.
        if message.contains("while finalizing writes") {
            return Self::new(ErrorKind::File, WRITE_FAILED);
        }
        match HINTS.iter().find(|(words, _)| words.iter().any(|word| message.contains(word))) {
            Some((_, hint)) => Self::new(kind, format!("{message}\n{hint}")),
            None => Self::new(kind, message),
        }
    }
}
