//! Where a command's queries run: on this process's device, or on workers.

use anyhow::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_cuda::connection::{Connection, DeviceOptions};
use datafusion_cuda::{Gpu, GpuExt, GpuKernels, GpuMode, GpuSessionStateBuilder, strict};
use url::Url;

use crate::cluster;
use crate::messages::note;

pub struct Engine {
    gpu: Option<Gpu>,
    options: DeviceOptions,
    pub workers: Vec<Url>,
    /// The names of its own, or of its workers'.
    devices: Vec<String>,
}

impl Engine {
    pub fn new(gpu: Option<Gpu>, options: DeviceOptions) -> Self {
        let devices = gpu.iter().map(|gpu| gpu.name().into()).collect();
        Self { gpu, options, workers: Vec::new(), devices }
    }

    /// With workers, it opens no device.
    pub async fn open(options: &DeviceOptions, workers: Vec<Url>) -> Result<Self> {
        if !workers.is_empty() {
            let engine = Self { workers, ..Self::new(None, options.clone()) };
            let coordinator = engine.session(SessionConfig::new());
            let devices = cluster::devices(&coordinator, &engine.workers).await?;
            return Ok(Self { devices, ..engine });
        }
        Ok(Self::new(options.open_if_any(note)?, options.clone()))
    }

    /// The names of the devices that queries will run on, here or on workers.
    pub fn active_devices(&self) -> &[String] {
        if self.options.mode == GpuMode::Off { &[] } else { &self.devices }
    }

    /// This process's device, if queries will use the kernels that all of them share.
    pub fn interpreting_gpu(&self) -> Option<&Gpu> {
        self.active_gpu().filter(|_| self.options.kernels != GpuKernels::Compiled)
    }

    /// Whether it is more than one process of stock DataFusion.
    pub fn differs_from_stock(&self) -> bool {
        self.active_gpu().is_some() || !self.workers.is_empty()
    }

    /// This process's device, if queries will run on it.
    pub fn active_gpu(&self) -> Option<&Gpu> {
        self.gpu.as_ref().filter(|_| self.options.mode != GpuMode::Off)
    }

    pub fn session(&self, config: SessionConfig) -> SessionContext {
        let builder = strict::configure(without_remembered_listings());
        SessionContext::new_with_state(self.add_to(builder, config).build())
    }

    pub fn connect(&self) -> Connection {
        let builder = SessionStateBuilder::new().with_default_features();
        Connection::from_builder(self.add_to(builder, SessionConfig::new()))
    }

    fn add_to(
        &self,
        builder: SessionStateBuilder,
        config: SessionConfig,
    ) -> GpuSessionStateBuilder {
        let config = config.with_option_extension(self.options.settings());
        if self.workers.is_empty() {
            builder.with_config(config).with_gpu(self.gpu.clone())
        } else {
            let config = cluster::with_larger_broadcasts(config);
            builder.with_config(config).with_gpu_workers(self.workers.clone())
        }
    }
}

/// Each query lists its tables' files, as a connection's does.
pub fn without_remembered_listings() -> SessionStateBuilder {
    let runtime = RuntimeEnvBuilder::new().with_object_list_cache_limit(0).build_arc();
    let runtime = runtime.expect("the default runtime touches no file");
    SessionStateBuilder::new().with_default_features().with_runtime_env(runtime)
}
