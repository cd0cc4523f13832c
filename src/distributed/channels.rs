//! Connections to workers that notice a silent one, and name it in their errors.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::common::{DataFusionError, Result, config_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{
    ChannelResolver, CoordinatorToWorkerMsg, ExecuteTaskRequest, GetWorkerInfoRequest,
    GetWorkerInfoResponse, MaybeEncoded, SetPlanRequest, TaskMetrics, WorkerChannel,
    WorkerToCoordinatorMsg,
};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tonic::body::Body;
use tonic::codegen::Service;
use tonic::codegen::http::{HeaderMap, Request, Response};
use tonic::transport::{self, Channel, Endpoint};
use url::{Host, Url};

use super::send_errors::SendErrors;
use super::{WorkerCredentials, settings};

const PING_INTERVAL: Duration = Duration::from_secs(1);
/// The longest wait for a connection, or for the answer to a ping.
pub const TIMEOUT: Duration = Duration::from_secs(7);
/// The most that HTTP/2 allows, so that streams which no one reads yet cannot stall the others.
const CONNECTION_WINDOW: u32 = i32::MAX as u32;

/// A channel to each worker, which connects when it is first used, and again after a failure.
#[derive(Clone, Debug)]
pub struct Channels {
    /// With `None`, they come from the environment.
    credentials: Option<WorkerCredentials>,
    open: Arc<Mutex<HashMap<Url, Connection>>>,
    send_errors: SendErrors,
}

impl Channels {
    pub fn new(credentials: Option<WorkerCredentials>) -> Self {
        Self { credentials, open: Arc::default(), send_errors: SendErrors::default() }
    }

    fn connect(&self, url: &Url) -> Result<Connection> {
        let credentials = self.credentials.clone().map_or_else(WorkerCredentials::from_env, Ok)?;
        let endpoint = Endpoint::from_shared(url.to_string()).and_then(|plain| match url.host() {
            _ if url.scheme() != "https" => Ok(plain),
            // A certificate names it without the brackets.
            Some(Host::Ipv6(ip)) => {
                plain.tls_config(credentials.client_tls().domain_name(ip.to_string()))
            }
            _ => plain.tls_config(credentials.client_tls()),
        });
        let channel = endpoint
            .map_err(|error| config_datafusion_err!("worker {url}: {error:?}"))?
            .connect_timeout(TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(TIMEOUT)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .connect_lazy();
        Ok(Connection { channel, credentials })
    }
}

#[async_trait]
impl ChannelResolver for Channels {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        let connection = match self.open.lock().entry(url.clone()) {
            Entry::Occupied(open) => open.get().clone(),
            Entry::Vacant(place) => place.insert(self.connect(url)?).clone(),
        };
        let inner = create_worker_client(BoxCloneSyncChannel::new(connection));
        Ok(Box::new(Client { url: url.clone(), inner, send_errors: self.send_errors.clone() }))
    }
}

#[derive(Clone, Debug)]
struct Connection {
    channel: Channel,
    credentials: WorkerCredentials,
}

impl Service<Request<Body>> for Connection {
    type Response = Response<Body>;
    type Error = transport::Error;
    type Future = transport::channel::ResponseFuture;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.channel.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        self.credentials.present(request.headers_mut());
        self.channel.call(request)
    }
}

type Replies = BoxStream<'static, Result<WorkerToCoordinatorMsg>>;

struct Client {
    url: Url,
    inner: Box<dyn WorkerChannel>,
    send_errors: SendErrors,
}

impl Client {
    fn name_worker(&self) -> impl Fn(DataFusionError) -> DataFusionError + use<> {
        let context = format!("worker {} failed", self.url);
        move |error| error.context(&context)
    }
}

#[async_trait]
impl WorkerChannel for Client {
    async fn coordinator_channel(
        &mut self,
        mut headers: HeaderMap,
        request: SetPlanRequest,
        messages: BoxStream<'static, CoordinatorToWorkerMsg>,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<Replies> {
        settings::write(context.session_config().options(), &mut headers);
        let task = request.task_key;
        let operators = match &request.plan {
            MaybeEncoded::Decoded(plan) => count_operators(plan.as_ref()),
            MaybeEncoded::Encoded(_) => 0,
        };
        let replies = self.inner.coordinator_channel(headers, request, messages, metrics, context);
        let replies = replies.await.map_err(self.name_worker());
        let replies = replies.map_err(|error| self.send_errors.add(task, error))?;
        Ok(ending_with_metrics(replies.map_err(self.name_worker()).boxed(), operators))
    }

    async fn execute_task(
        &mut self,
        headers: HeaderMap,
        request: ExecuteTaskRequest,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<Vec<BoxStream<'static, Result<RecordBatch>>>> {
        let task = request.task_key;
        let streams = self.inner.execute_task(headers, request, metrics, context).await;
        let streams = streams.map_err(self.name_worker())?.into_iter();
        Ok(streams
            .map(|stream| self.send_errors.guard(task, stream.map_err(self.name_worker()).boxed()))
            .collect())
    }

    async fn get_worker_info(
        &mut self,
        request: GetWorkerInfoRequest,
    ) -> Result<GetWorkerInfoResponse> {
        self.inner.get_worker_info(request).await.map_err(self.name_worker())
    }
}

fn count_operators(plan: &dyn ExecutionPlan) -> usize {
    1 + plan.children().iter().map(|child| count_operators(child.as_ref())).sum::<usize>()
}

/// A task whose rows no one asked for, such as the probe side of an empty join, sends no metrics.
/// `EXPLAIN ANALYZE` would wait for them for ever.
fn ending_with_metrics(replies: Replies, operators: usize) -> Replies {
    let mut blank = Some(WorkerToCoordinatorMsg::TaskMetrics(TaskMetrics {
        pre_order_plan_metrics: vec![MetricsSet::new(); operators],
        task_metrics: MetricsSet::new(),
    }));
    let mut replies = replies.fuse();
    let next = stream::poll_fn(move |context| {
        replies.poll_next_unpin(context).map(|reply| {
            blank.take_if(|_| matches!(reply, Some(Ok(WorkerToCoordinatorMsg::TaskMetrics(_)))));
            reply.or_else(|| blank.take().map(Ok))
        })
    });
    next.boxed()
}
