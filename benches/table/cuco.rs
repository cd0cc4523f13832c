//! Runs the program built from cuco.cu, and keeps its best setting for each case.

use std::collections::HashMap;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::Flags;

pub struct Best {
    pub setting: String,
    pub seconds: f64,
}

pub fn run(program: &Path, flags: &Flags) -> Result<HashMap<String, Best>> {
    let output = Command::new(program)
        .args([flags.log2_slots.to_string(), flags.runs.to_string()])
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("{} did not start", program.display()))?;
    ensure!(output.status.success(), "{} ended with {}", program.display(), output.status);

    let mut best: HashMap<String, Best> = HashMap::new();
    for line in String::from_utf8(output.stdout)?.lines() {
        let [case, setting, seconds] = line.split(' ').collect::<Vec<_>>()[..] else {
            bail!("{} printed `{line}`", program.display());
        };
        let seconds = seconds.parse()?;
        if best.get(case).is_none_or(|best| seconds < best.seconds) {
            best.insert(case.into(), Best { setting: setting.into(), seconds });
        }
    }
    Ok(best)
}
