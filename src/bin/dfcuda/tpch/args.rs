//! The flags of `dfcuda tpch`.

use std::num::NonZero;
use std::path::PathBuf;

use clap::ValueEnum;

use super::generate;
use crate::cluster;

#[derive(clap::Args)]
pub struct Args {
    /// The scale factor of the data to generate; 1 is about 1 GB
    #[arg(long, value_name = "N", default_value_t = 1.0, value_parser = parse_scale, conflicts_with = "dir")]
    pub scale: f64,
    /// Run only this query; may be repeated
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=22))]
    pub query: Vec<u8>,
    /// Where the queries find the tables [default: host, or parquet with --dir or --workers]
    #[arg(long, value_enum)]
    pub data: Option<Storage>,
    /// With resident data, what is cached from and what stock DataFusion reads: host or parquet
    /// [default: host up to scale 20, then parquet]
    #[arg(long, value_name = "DATA", value_parser = parse_stock_storage)]
    pub stock_data: Option<Storage>,
    /// Read the eight tables from DIR, each a NAME.parquet file or a NAME folder
    #[arg(long)]
    pub dir: Option<PathBuf>,
    /// Save the generated tables as Parquet, and the queries as SQL, in this folder
    #[arg(long, value_name = "DIR", conflicts_with = "dir")]
    pub write_dir: Option<PathBuf>,
    /// Timed runs of each query after its first; their median is reported
    #[arg(long, value_name = "N", default_value = "3")]
    pub runs: NonZero<usize>,
    /// Also time stock DataFusion, on all cores
    #[arg(long)]
    pub compare: bool,
    /// Append the times to FILE as JSON Lines
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    #[command(flatten)]
    pub cluster: cluster::Args,
}

fn parse_scale(text: &str) -> Result<f64, String> {
    let range = generate::SCALES;
    let scale = text.parse().ok().filter(|scale| range.contains(scale));
    scale.ok_or_else(|| format!("expected a number from {} to {}", range.start(), range.end()))
}

fn parse_stock_storage(text: &str) -> Result<Storage, &'static str> {
    let mut storages = [Storage::Host, Storage::Parquet].into_iter();
    storages.find(|storage| storage.to_string() == text).ok_or("expected host or parquet")
}

#[derive(Clone, Copy, PartialEq, ValueEnum, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub enum Storage {
    /// The columns that the queries read, cached on the GPU beforehand
    Resident,
    /// Arrow batches in ordinary memory, uploaded for each query
    Host,
    /// Parquet files, read for each query
    Parquet,
}
