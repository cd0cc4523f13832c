//! The way out of the errors that Arrow's readers give.

use std::fmt::Display;

/// Words of an error, which Arrow gives only as text, and what to do about it.
const ADVICE: [(&[&str], &str); 6] = [
    (&["UTF-8"], "The file has another encoding: save it as UTF-8."),
    (
        &["unequal lengths", "incorrect number of fields"],
        "Each line needs as many fields as the first, the header. Remove any title, note or line \
         of spaces, quote values that hold the delimiter, or name another with --delimiter.",
    ),
    (
        &["Error while parsing value"],
        "Search for that row: its line is counted within a part of the file. Column types come \
         from the first rows. To choose them, use CREATE EXTERNAL TABLE.",
    ),
    (
        &["Not valid JSON", "Expected JSON record to be an object"],
        "Each line must be one JSON object, in UTF-8 with no byte-order mark.",
    ),
    (&["whilst decoding field"], "A field's values must all have one type."),
    (&["uncache_from_gpu"], "With this command, leave out --cache."),
];

pub fn with_advice(error: impl Display) -> String {
    let message = error.to_string();
    match ADVICE.iter().find(|(signs, _)| signs.iter().any(|sign| message.contains(sign))) {
        Some((_, advice)) => format!("{message}\n{advice}"),
        None => message,
    }
}
