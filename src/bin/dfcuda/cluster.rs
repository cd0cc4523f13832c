//! `--workers`, and what those say of themselves.

use anyhow::{Result, ensure};
use datafusion::prelude::SessionContext;
use datafusion_cuda::Gpu;
use datafusion_distributed::{GetWorkerInfoRequest, get_distributed_channel_resolver};
use futures::future::try_join_all;
use url::Url;

/// Comes before the device's name in a worker's version.
const ON: &str = " on ";

#[derive(clap::Args)]
#[group(id = "cluster")]
pub struct Args {
    /// Run on these processes of `dfcuda worker`, which must see the files under the same paths.
    /// `--mode` then applies to them, and this process uses no GPU
    #[arg(long, value_name = "URL,...", value_delimiter = ',', value_parser = parse_url)]
    pub workers: Vec<Url>,
}

fn parse_url(text: &str) -> Result<Url> {
    let scheme = if text.contains("://") { "" } else { "http://" };
    let url = Url::parse(&format!("{scheme}{}", text.trim()))?;
    ensure!(url.scheme() == "http", "expected http://HOST:PORT");
    Ok(url)
}

pub fn version_with(gpu: Option<&Gpu>) -> String {
    let device = gpu.map(|gpu| format!("{ON}{}", gpu.name())).unwrap_or_default();
    format!("dfcuda {}{device}", env!("CARGO_PKG_VERSION"))
}

/// The names of those that the workers use. It fails unless every worker answers.
pub async fn devices(coordinator: &SessionContext, workers: &[Url]) -> Result<Vec<String>> {
    let channels = get_distributed_channel_resolver(&coordinator.task_ctx());
    let ask = async |url| {
        let mut client = channels.get_worker_client_for_url(url).await?;
        client.get_worker_info(GetWorkerInfoRequest {}).await
    };
    let answers = try_join_all(workers.iter().map(ask)).await?;
    Ok(answers.iter().filter_map(|info| Some(info.version.split_once(ON)?.1.into())).collect())
}
