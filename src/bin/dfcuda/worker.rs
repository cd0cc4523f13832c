//! `dfcuda worker`.

use std::fs;
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use datafusion_cuda::GpuWorker;

use crate::cluster;
use crate::engine::Engine;
use crate::messages::{cannot_read, warn};

#[derive(clap::Args)]
pub struct Args {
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

pub async fn run(engine: &Engine, Args { listen, tls_cert, tls_key }: Args) -> Result<()> {
    let gpu = engine.active_gpu();
    let version = cluster::version_with(gpu);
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
