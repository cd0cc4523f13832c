//! DataFusion's own sqllogictest files, read from its crate, on stock DataFusion and on the GPU.
//!
//! `DFCUDA_SLT_DIR` names another folder, all of whose files are then run. `DFCUDA_SLT_FILES` picks
//! the files whose names contain it. With `--nocapture` the counts are printed on success too.
//! `scripts/run_tests.py` sets `DFCUDA_SLT_CRATE` to a copy of the crate's files, and `DFCUDA_PART`.

mod coverage;
mod file;
mod open_answers;

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use futures::StreamExt;

use file::{Shard, Tally};

const TOPICS: &str = "join agg group distinct subquer cte decimal negative_zero \
                      window lead_lag qualify order sort topk limit union";
const SHARD_BYTES: u64 = 20_000;
const MIN_SHARE: f64 = 0.98;

fn crate_folder() -> PathBuf {
    if let Some(copy) = env::var_os("DFCUDA_SLT_CRATE") {
        return PathBuf::from(copy).join("test_files");
    }
    let metadata =
        ["metadata", "--format-version=1", "--all-features", "--filter-platform=host-tuple"];
    let output = Command::new(env!("CARGO")).args(metadata).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let mut packages = metadata["packages"].as_array().unwrap().iter();
    let package = packages.find(|package| package["name"] == "datafusion-sqllogictest").unwrap();
    PathBuf::from(package["manifest_path"].as_str().unwrap()).with_file_name("test_files")
}

fn files() -> Vec<PathBuf> {
    let own_folder = env::var_os("DFCUDA_SLT_DIR").map(PathBuf::from);
    let picked = env::var("DFCUDA_SLT_FILES").unwrap_or_default();
    let is_wanted = |name: &str| {
        let has_topic = own_folder.is_some() || TOPICS.split(' ').any(|topic| name.contains(topic));
        name.ends_with(".slt") && name.contains(&picked) && has_topic
    };
    let entries =
        fs::read_dir(own_folder.clone().unwrap_or_else(crate_folder)).unwrap().map(Result::unwrap);
    let mut entries: Vec<_> =
        entries.filter(|entry| is_wanted(&entry.file_name().to_string_lossy())).collect();
    // The longest first, so that none runs alone at the end.
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.metadata().unwrap().len()));
    entries.iter().map(fs::DirEntry::path).collect()
}

/// This process's part of the work, when several share it: `2/3` is the second of three.
fn own_part() -> Shard {
    let part = env::var("DFCUDA_PART").unwrap_or("1/1".into());
    let (number, count) = part.split_once('/').unwrap();
    Shard { index: number.parse::<usize>().unwrap() - 1, count: count.parse().unwrap() }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_passes_on_stock_passes_on_the_gpu() {
    let cores = std::thread::available_parallelism().unwrap().get();
    let part = own_part();
    let most_shards = if part.count > 1 { part.count } else { cores };
    let shards = files().into_iter().flat_map(|path| {
        let count = most_shards.min((path.metadata().unwrap().len() / SHARD_BYTES + 1) as usize);
        (0..count).map(move |index| (path.clone(), Shard { index, count }))
    });
    let shards = shards.skip(part.index).step_by(part.count);
    let run = |(path, shard)| tokio::task::spawn_blocking(move || file::run(path, shard));
    let tallies = futures::stream::iter(shards).map(run).buffer_unordered(cores);
    let total =
        tallies.fold(Tally::default(), async |total, tally| total.and(tally.unwrap())).await;

    println!("{total}");
    assert!(
        total.passed > 0 && total.failures.is_empty(),
        "{} records failed",
        total.failures.len()
    );
    assert!(total.coverage.kernel_launches > 0);
    // The bound is for the files as a whole.
    assert!(part.count > 1 || total.coverage.in_scope.share() >= MIN_SHARE);
}
