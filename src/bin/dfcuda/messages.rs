//! What the command writes for people to read.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

/// Unlike `eprintln!`, this does not panic on a closed pipe.
pub fn note(line: impl Display) {
    write_inert(io::stderr(), &format!("{line}\n")).ok();
}

/// A terminal would obey the control codes in a file's values, so it gets their pictures, which
/// take the same room in a table. A file or a pipe gets the text unchanged.
pub fn write_inert(mut output: impl Write + IsTerminal, text: &str) -> io::Result<()> {
    if !output.is_terminal() {
        return output.write_all(text.as_bytes());
    }
    let picture = |code: char| match code {
        '\n' | '\t' => code,
        '\0'..' ' => char::from_u32(u32::from('␀') + u32::from(code)).expect("each has a picture"),
        _ if code.is_control() => char::REPLACEMENT_CHARACTER,
        _ => code,
    };
    output.write_all(String::from_iter(text.chars().map(picture)).as_bytes())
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
