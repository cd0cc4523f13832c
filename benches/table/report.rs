//! Prints each case as a row of a Markdown table, and appends it as JSON Lines.

use std::collections::HashMap;

use anyhow::Result;
use datafusion_cuda::harness::ResultsFile;

use crate::cuco::Best;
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
    json: ResultsFile,
    device: String,
}

impl Report {
    pub fn start(card: &Card, flags: &Flags, peer: HashMap<String, Best>) -> Result<Self> {
        let json = ResultsFile::open(flags.json.as_deref(), "table")?;
        let device = card.gpu.name().into();
        println!(
            "{device}, 2^{} slots. Rates are in billions of rows a second.\n",
            flags.log2_slots
        );
        println!(
            "| Case | ms | Rate | cuCollections | Its setting | Ratio | Peak MiB | Bytes a key |"
        );
        println!("|---|--:|--:|--:|---|--:|--:|--:|");
        Ok(Self { peer, json, device })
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

        self.json.add(case, "gpu", &self.device, seconds)?;
        if let Some(peer) = peer {
            self.json.add(case, "cuco", &self.device, peer.seconds)?;
        }
        Ok(())
    }
}
