//! DataFusion's own sqllogictest files, read from its crate, on stock DataFusion and on the GPU.
//!
//! `DFCUDA_SLT_DIR` names another folder, all of whose files are then run. `DFCUDA_SLT_FILES` picks
//! the files whose names contain it. With `--nocapture` the counts are printed on success too.
//! `scripts/run_tests.py` sets `DFCUDA_SLT_CRATE` to a copy of the crate's files, and `DFCUDA_PART`.

mod coverage;
mod file;
mod open_answers;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use futures::StreamExt;

use file::{Shard, Tally};

const TOPICS: &str = "join agg group distinct subquer cte decimal negative_zero \
                      window lead_lag qualify order sort topk limit union";
/// These mostly select from one small table, which is cached so that the GPU computes the functions.
const FUNCTION_TOPICS: &str = "datetime/ date_bin string regexp_like regexp_replace math scalar /functions \
                               /expr /cast /operator nullif";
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

fn has_topic(path: &Path, topics: &str) -> bool {
    let name = path.to_string_lossy();
    let name = name.rsplit("test_files").next().unwrap();
    topics.split(' ').any(|topic| name.contains(topic))
}

fn files() -> Vec<PathBuf> {
    let own_folder = env::var_os("DFCUDA_SLT_DIR").map(PathBuf::from);
    let picked = env::var("DFCUDA_SLT_FILES").unwrap_or_default();
    let folders = match &own_folder {
        Some(folder) => vec![folder.clone()],
        None => Vec::from(["", "datetime", "regexp", "string"].map(|it| crate_folder().join(it))),
    };
    let entries = folders.iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    let mut paths = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    paths.retain(|path| {
        let name = path.file_name().unwrap().to_string_lossy();
        let is_wanted =
            own_folder.is_some() || has_topic(path, TOPICS) || has_topic(path, FUNCTION_TOPICS);
        name.ends_with(".slt") && name.contains(&picked) && is_wanted
    });
    // The longest first, so that none runs alone at the end.
    paths.sort_by_key(|path| std::cmp::Reverse(path.metadata().unwrap().len()));
    paths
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
    let run = |(path, shard): (PathBuf, _)| {
        let caches = has_topic(&path, FUNCTION_TOPICS);
        tokio::task::spawn_blocking(move || file::run(&path, shard, caches))
    };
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
