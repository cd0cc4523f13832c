//! A worker that is absent, silent or killed is named, and the others carry on.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use datafusion_cuda::{FaultyGpu, GpuOptions, GpuWorker};
use tokio::time::sleep;

use super::check_query;
use super::cluster::{Process, pair, serve, tpch_files};
use crate::command::dfcuda;
use crate::promises::run_all;
use crate::support::Run;

const SOON: Duration = Duration::from_secs(30);

async fn wait_until(what: &str, patience: Duration, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < patience, "waited in vain until {what}");
        sleep(Duration::from_millis(10)).await;
    }
}

#[test]
fn an_absent_or_silent_worker_is_named() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (alive, absent) = (Process::without_gpu(), Process::without_gpu().url.clone());
    for lost in [absent.to_string(), format!("http://{}/", silent.local_addr().unwrap())] {
        let (urls, start) = (format!("{},{lost}", alive.url), Instant::now());
        let output = dfcuda(".".as_ref(), &[], &["sql", "--workers", &urls, "-c", "SELECT 1"]);
        assert!(!output.succeeded && output.stderr.contains(&lost), "{}", output.stderr);
        assert!(output.stdout.is_empty() && start.elapsed() < SOON);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_that_is_killed_during_a_query() {
    let survivors = [(); 2].map(|()| FaultyGpu::new(GpuOptions::default()).unwrap());
    let urls = survivors.each_ref().map(|survivor| serve(GpuWorker::new(survivor.gpu.clone())));
    let (doomed, dir) = (Process::with_gpu(), tpch_files().await);
    let lost = doomed.url.clone();
    let all = pair([&urls[..], std::slice::from_ref(&lost)].concat(), dir.path()).await;

    // The first join floods a shuffle with billions of rows.
    let endless = "SELECT count(*) FROM orders JOIN (SELECT a.l_orderkey + b.l_suppkey AS k
        FROM lineitem a JOIN lineitem b ON a.l_linenumber = b.l_linenumber) pairs ON o_orderkey = k";
    // Without the shuffle, a worker with a card would have done its part before it is killed.
    let settings = "SET datafusion.optimizer.join_reordering = false;
        SET datafusion.optimizer.hash_join_single_partition_threshold = 0";
    run_all(&all.gpu, settings).await;
    let query = tokio::spawn(async move { Run::new(&all.gpu, endless).await.err() });
    let device_bytes = |survivor: &FaultyGpu| survivor.bytes_held()[1];
    let are_busy = || survivors.iter().any(|survivor| device_bytes(survivor) > 500_000);
    wait_until("the join runs", 20 * SOON, are_busy).await;
    sleep(Duration::from_secs(2)).await;

    assert!(!query.is_finished());
    drop(doomed);
    let error = tokio::time::timeout(SOON, query).await.unwrap().unwrap().unwrap().to_string();
    assert!(error.contains(lost.as_str()), "{error}");
    let are_idle = || survivors.iter().all(|survivor| device_bytes(survivor) == 0);
    wait_until("the others free their memory", 2 * SOON, are_idle).await;
    assert_eq!(check_query(&pair(urls, dir.path()).await, 3).await, [2, 2]);
}
