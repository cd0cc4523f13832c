//! The wording that all errors about files share.

use std::fmt::Display;
use std::path::Path;

pub fn cannot_read(path: &Path, error: impl Display) -> anyhow::Error {
    anyhow::anyhow!("cannot read {}: {error}", path.display())
}
