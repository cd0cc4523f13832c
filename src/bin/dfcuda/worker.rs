//! `dfcuda worker`.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Result, anyhow};
use datafusion_cuda::GpuWorkerSession;
use datafusion_distributed::Worker;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use crate::engine::Engine;
use crate::{cluster, note};

/// So that the queries of a coordinator that has gone silent end too.
const PING_INTERVAL: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    /// A port on loopback, or HOST:PORT. Port 0 takes any that is free
    #[arg(long, value_name = "ADDRESS", default_value = "7070", value_parser = parse_address)]
    listen: SocketAddr,
}

fn parse_address(text: &str) -> Result<SocketAddr> {
    if let Ok(port) = text.trim_start_matches(':').parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let mut found =
        text.to_socket_addrs().map_err(|e| anyhow!("expected PORT or HOST:PORT: {e}"))?;
    found.next().ok_or_else(|| anyhow!("that host has no address"))
}

pub async fn run(engine: &Engine, Args { listen }: Args) -> Result<()> {
    let incoming = TcpIncoming::bind(listen);
    let incoming = incoming.map_err(|error| anyhow!("cannot listen on {listen}: {error}"))?;
    if !listen.ip().is_loopback() {
        note("warning: whoever can reach this address can read and write this user's files");
    }
    let gpu = engine.active_gpu();
    let worker = Worker::from_session_builder(GpuWorkerSession::new(gpu.cloned()));
    let worker = worker.with_version(cluster::version_with(gpu));
    writeln!(
        io::stdout(),
        "Listening on http://{} ({})",
        incoming.local_addr()?,
        worker.version()
    )?;
    let server = Server::builder().http2_keepalive_interval(Some(PING_INTERVAL));
    let incoming = incoming.with_nodelay(Some(true));
    Ok(server.serve_with_incoming(worker.into_worker_server(), incoming).await?)
}
