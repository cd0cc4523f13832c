//! Prints each case as a row of a Markdown table, and appends it as JSON Lines.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;

use anyhow::Result;

use crate::cuco::Best;
use crate::provenance::commit;
use crate::{Card, Flags};

pub struct Measured {
    pub rows: usize,
    pub seconds: f64,
    /// Of the table and its scratch memory, without the input.
    pub peak_bytes: Option<usize>,
    pub keys: usize,
}

pub struct Report {
    peer: HashMap<String, Best>,
    json: Option<File>,
    device: String,
    commit: Option<String>,
}

impl Report {
    pub fn start(card: &Card, flags: &Flags, peer: HashMap<String, Best>) -> Result<Self> {
        let append = |path| File::options().create(true).append(true).open(path);
        let (json, device) = (flags.json.as_ref().map(append).transpose()?, card.gpu.name().into());
        println!(
            "{device}, 2^{} slots. Rates are in billions of rows a second.\n",
            flags.log2_slots
        );
        println!(
            "| Case | ms | Rate | cuCollections | Its setting | Ratio | Peak MiB | Bytes a key |"
        );
        println!("|---|--:|--:|--:|---|--:|--:|--:|");
        Ok(Self { peer, json, device, commit: commit() })
    }

    pub fn add(&mut self, case: &str, measured: Measured) -> Result<()> {
        let Measured { rows, seconds, peak_bytes, keys } = measured;
        let rate = |seconds: f64| rows as f64 / seconds / 1e9;
        // cuCollections has one way to build, which keeps any of a key's values.
        let peer = self.peer.get(&case.replace("build-replace", "build"));
        let compared = peer.map_or("| |".into(), |peer| {
            format!("{:.1} | {} | {:.2}", rate(peer.seconds), peer.setting, peer.seconds / seconds)
        });
        let peak =
            peak_bytes.map_or("|".into(), |bytes| format!("{} | {}", bytes >> 20, bytes / keys));
        let milliseconds = seconds * 1e3;
        println!("| {case} | {milliseconds:.3} | {:.1} | {compared} | {peak} |", rate(seconds));

        let engines = [("gpu", Some(seconds)), ("cuco", peer.map(|peer| peer.seconds))];
        for (engine, seconds) in engines {
            if let (Some(file), Some(seconds)) = (&mut self.json, seconds) {
                let line = serde_json::json!({
                    "suite": "table", "case": case, "engine": engine, "seconds": seconds,
                    "device": self.device, "commit": self.commit,
                });
                writeln!(file, "{line}")?;
            }
        }
        Ok(())
    }
}
