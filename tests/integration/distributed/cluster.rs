//! Workers on loopback, and the files that they read.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{ParquetReadOptions, SessionConfig, SessionContext};
use datafusion_cuda::{GpuExt, GpuWorker};
use tempfile::TempDir;
use url::Url;

use crate::support::{DEVICE, Pair};
use crate::tpch::{self, TABLES};

/// A `dfcuda worker`, which is killed when this is dropped.
pub struct Process {
    child: Child,
    pub url: Url,
}

impl Process {
    pub fn with_gpu() -> Self {
        Self::start(|command| command.args(["--device", &DEVICE]))
    }

    pub fn without_gpu() -> Self {
        Self::start(|command| command.args(["--mode", "off"]))
    }

    pub fn start(set_up: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let mut command = crate::support::dfcuda_command();
        set_up(command.args(["worker", "--listen", "0"])).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let url: Url = line.split(' ').nth(2).unwrap().parse().unwrap();
        assert_eq!(url.host_str(), Some("127.0.0.1"));
        Self { child, url }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

/// A worker in this process, whose memory a test can see.
pub fn serve(worker: GpuWorker) -> Url {
    let (url, serving) = worker.listen("127.0.0.1:0".parse().unwrap()).unwrap();
    tokio::spawn(serving);
    url
}

/// Each table has several row groups, so that every task has rows.
pub async fn tpch_files() -> TempDir {
    let (whole, dir) = (tpch::write(tpch::SCALE), TempDir::new().unwrap());
    let ctx = with_tables(SessionContext::new(), whole.path()).await;
    for name in TABLES {
        let rows = ctx.table(name).await.unwrap().count().await.unwrap().div_ceil(12);
        let path = dir.path().join(format!("{name}.parquet"));
        let sql =
            format!("COPY {name} TO '{}' OPTIONS (max_row_group_size {rows})", path.display());
        ctx.sql(&sql).await.unwrap().collect().await.unwrap();
    }
    dir
}

async fn with_tables(ctx: SessionContext, dir: &Path) -> SessionContext {
    for name in TABLES {
        let path = dir.join(format!("{name}.parquet")).display().to_string();
        ctx.register_parquet(name, path, ParquetReadOptions::new()).await.unwrap();
    }
    ctx
}

/// One stock process, and a coordinator in `always` mode that shuffles all but the smallest joins.
pub async fn pair(workers: impl IntoIterator<Item = Url>, dir: &Path) -> Pair {
    let config = tpch::with_decimal_literals(SessionConfig::new())
        .with_target_partitions(2)
        .set_usize("datafusion.optimizer.hash_join_single_partition_threshold", 16 << 10)
        .set_usize("datafusion.optimizer.hash_join_single_partition_threshold_rows", 500);
    let builder = SessionStateBuilder::new().with_default_features().with_config(config.clone());
    let coordinator = SessionContext::new_with_state(builder.with_gpu_workers(workers).build());
    coordinator.sql("SET gpu.mode = 'always'").await.unwrap();
    coordinator.sql(&format!("SET gpu.kernels = '{}'", crate::support::kernels())).await.unwrap();
    let stock = with_tables(SessionContext::new_with_config(config), dir).await;
    Pair { stock, gpu: with_tables(coordinator, dir).await }
}
