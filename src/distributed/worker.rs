//! Serves a GPU to coordinators.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::{DataFusionError, Result, config_datafusion_err, config_err};
use datafusion::execution::SessionStateBuilder;
use datafusion_distributed::{DistributedExt, Worker, WorkerQueryContext};
use futures::{TryFutureExt, future};
use tonic::service::interceptor::InterceptedService;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};
use url::Url;

use super::channels::{Channels, TIMEOUT};
use super::credentials::{SECRET, SECRET_FILE};
use super::{WorkerCredentials, settings, stage};
use crate::{Gpu, GpuRule, strict};

/// Pings end the queries of a coordinator that has gone silent.
const PING_INTERVAL: Duration = Duration::from_secs(5);

type Extend = Box<dyn Fn(SessionStateBuilder) -> SessionStateBuilder + Send + Sync>;

/// A `datafusion-distributed` worker whose joins and aggregates run on a GPU. Its coordinator is
/// set up with [`with_gpu_workers`](crate::GpuExt::with_gpu_workers).
///
/// A client can run any plan with this process's access to files. So beyond loopback a worker needs
/// a [secret](WorkerCredentials), and one that has a secret checks it on every call.
///
/// ```no_run
/// use datafusion_cuda::{Gpu, GpuWorker};
///
/// # async fn serve() -> Result<(), Box<dyn std::error::Error>> {
/// let (url, serving) = GpuWorker::new(Gpu::open(0)?).listen("127.0.0.1:7070".parse()?)?;
/// println!("Listening on {url}");
/// serving.await?;
/// # Ok(())
/// # }
/// ```
#[derive(derive_more::Debug)]
#[must_use]
#[debug("GpuWorker {{ rule: {rule:?}, .. }}")] // An `Identity` would show its key.
pub struct GpuWorker {
    rule: Arc<GpuRule>,
    credentials: Option<WorkerCredentials>,
    identity: Option<Identity>,
    extend: Extend,
    version: String,
}

impl GpuWorker {
    /// With `None`, the worker does its part of each query on the CPU.
    pub fn new(gpu: impl Into<Option<Gpu>>) -> Self {
        let (rule, extend) = (Arc::new(GpuRule::new(gpu)), Box::new(|builder| builder));
        Self { rule, credentials: None, identity: None, extend, version: String::new() }
    }

    /// Uses these instead of the environment's, for its clients and to reach other workers.
    pub fn with_credentials(self, credentials: WorkerCredentials) -> Self {
        Self { credentials: Some(credentials), ..self }
    }

    /// Serves only TLS, with this certificate chain and private key in PEM.
    pub fn with_tls(self, certificate: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Self {
        Self { identity: Some(Identity::from_pem(certificate, key)), ..self }
    }

    /// Lets `extend` add functions, codecs or a runtime to the session of each task.
    pub fn with_session(
        self,
        extend: impl Fn(SessionStateBuilder) -> SessionStateBuilder + Send + Sync + 'static,
    ) -> Self {
        Self { extend: Box::new(extend), ..self }
    }

    /// Sets its answer to `GetWorkerInfo`.
    pub fn with_version(self, version: impl Into<String>) -> Self {
        Self { version: version.into(), ..self }
    }

    /// Binds `address`, inside a Tokio runtime. Returns the worker's URL, and the future that
    /// accepts its clients. Without a secret, an address beyond loopback is an error.
    pub fn listen(
        self,
        address: SocketAddr,
    ) -> Result<(Url, impl Future<Output = Result<()>> + Send + use<>)> {
        let credentials = self.credentials.map_or_else(WorkerCredentials::from_env, Ok)?;
        if !credentials.has_secret() && !address.ip().to_canonical().is_loopback() {
            return config_err!(
                "whoever can reach {address} could read and write this user's files: give the \
                 coordinator and every worker a shared secret in {SECRET} or {SECRET_FILE}, or \
                 listen on loopback"
            );
        }
        let scheme = if self.identity.is_some() { "https" } else { "http" };
        let mut server = Server::builder().http2_keepalive_interval(Some(PING_INTERVAL));
        if let Some(identity) = self.identity {
            let tls = ServerTlsConfig::new().identity(identity).timeout(TIMEOUT);
            server = server.tls_config(tls).map_err(|error| {
                config_datafusion_err!("TLS needs a certificate and its key in PEM: {error:?}")
            })?;
        }
        let incoming = TcpIncoming::bind(address)
            .map_err(|error| config_datafusion_err!("cannot listen on {address}: {error}"))?;
        let url = Url::parse(&format!("{scheme}://{}", incoming.local_addr()?))
            .map_err(|error| config_datafusion_err!("no URL can name {address}: {error}"))?;

        let channels = Channels::new(Some(credentials.clone()));
        let session = move |query: WorkerQueryContext| {
            let mut builder = (self.extend)(strict::with_functions(query.builder));
            settings::read(&query.headers, builder.config().get_or_insert_default().options_mut())?;
            let builder = builder.with_distributed_channel_resolver(channels.clone());
            let rewriter = stage::rewriter(Arc::clone(&self.rule));
            Ok(builder.with_distributed_worker_plan_rewrite_handler(rewriter).build())
        };
        let worker = Worker::from_session_builder(move |query| future::ready(session(query)));
        let service = worker.with_version(self.version).into_worker_server();
        let guarded = InterceptedService::new(service, move |call| credentials.admit(call));
        let serving = server.serve_with_incoming(guarded, incoming.with_nodelay(Some(true)));
        Ok((url, serving.map_err(|error| DataFusionError::External(error.into()))))
    }
}
