//! `dfcuda worker`, and the `--workers` that send queries to it.

use std::fs;
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_cuda::{Gpu, GpuWorker};
use datafusion_distributed::{GetWorkerInfoRequest, get_distributed_channel_resolver};
use futures::future::try_join_all;
use url::Url;

use crate::messages::{cannot_read, warn};

/// Comes before the device's name in a worker's version.
const ON: &str = " on ";
/// Of a build side that goes whole to every worker.
const BROADCAST_BYTES: usize = 64 << 20;
const BROADCAST_ROWS: usize = 2 << 20;

#[derive(clap::Args)]
#[group(id = "cluster")]
pub struct Args {
    /// Run on these processes of `dfcuda worker`, which must see the files under the same paths.
    /// `--mode` then applies to them, and this process uses no GPU. It takes their secret from
    /// DFCUDA_WORKER_SECRET, or from the file at DFCUDA_WORKER_SECRET_FILE
    #[arg(long, value_name = "URL,...", value_delimiter = ',', value_parser = parse_url)]
    pub workers: Vec<Url>,
}

fn parse_url(text: &str) -> Result<Url> {
    let scheme = if text.contains("://") { "" } else { "http://" };
    let url = Url::parse(&format!("{scheme}{}", text.trim()))?;
    ensure!(matches!(url.scheme(), "http" | "https"), "expected HOST:PORT or https://HOST:PORT");
    Ok(url)
}

/// That spares the probe side its shuffle. DataFusion's own limits suit one process, where a
/// shuffle costs little.
pub fn with_larger_broadcasts(mut config: SessionConfig) -> SessionConfig {
    let optimizer = &mut config.options_mut().optimizer;
    optimizer.hash_join_single_partition_threshold = BROADCAST_BYTES;
    optimizer.hash_join_single_partition_threshold_rows = BROADCAST_ROWS;
    config
}

/// The names of the devices that the workers use. It fails unless every worker answers.
pub async fn devices(coordinator: &SessionContext, workers: &[Url]) -> Result<Vec<String>> {
    let channels = get_distributed_channel_resolver(&coordinator.task_ctx());
    let ask = async |url| {
        let mut client = channels.get_worker_client_for_url(url).await?;
        client.get_worker_info(GetWorkerInfoRequest {}).await
    };
    let answers = try_join_all(workers.iter().map(ask)).await?;
    Ok(answers.iter().filter_map(|info| Some(info.version.split_once(ON)?.1.into())).collect())
}

#[derive(clap::Args)]
pub struct WorkerArgs {
    /// A port on loopback, or HOST:PORT. Port 0 takes any that is free
    #[arg(long, value_name = "ADDRESS", default_value = "7070", value_parser = parse_address)]
    listen: SocketAddr,
    /// Serve TLS with this PEM certificate chain. Coordinators and workers trust the authority in
    /// the file at DFCUDA_WORKER_CA_FILE, or else the system's
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

fn parse_address(text: &str) -> Result<SocketAddr> {
    if let Ok(port) = text.trim_start_matches(':').parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let mut found =
        text.to_socket_addrs().map_err(|e| anyhow!("expected PORT or HOST:PORT: {e}"))?;
    found.next().ok_or_else(|| anyhow!("that host has no address"))
}

pub async fn serve(
    gpu: Option<&Gpu>,
    WorkerArgs { listen, tls_cert, tls_key }: WorkerArgs,
) -> Result<()> {
    let device = gpu.map(|gpu| format!("{ON}{}", gpu.name())).unwrap_or_default();
    let version = format!("dfcuda {}{device}", env!("CARGO_PKG_VERSION"));
    let mut worker = GpuWorker::new(gpu.cloned()).with_version(&version);
    if let Some((certificate, key)) = tls_cert.zip(tls_key) {
        let read = |path: PathBuf| fs::read(&path).map_err(|error| cannot_read(&path, error));
        worker = worker.with_tls(read(certificate)?, read(key)?);
    }
    let (url, serving) = worker.listen(listen)?;
    if url.scheme() == "http" && !listen.ip().is_loopback() {
        warn("without --tls-cert, the secret and the rows cross the network in the clear");
    }
    writeln!(io::stdout(), "Listening on {} ({version})", url.origin().ascii_serialization())?;
    Ok(serving.await?)
}
