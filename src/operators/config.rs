//! The `gpu.*` settings.

use std::any::Any;
use std::str::FromStr;
use std::sync::mpsc::Sender;

use datafusion::common::config::{
    ConfigEntry, ConfigExtension, ConfigField, ConfigOptions, ExtensionOptions,
};
use datafusion::common::{DataFusionError, Result, config_err};

use super::cpu_reason::CpuReason;
use crate::runtime::GpuKernels;

/// When to use the GPU: the `gpu.mode` setting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, derive_more::Display)]
#[non_exhaustive]
#[display(rename_all = "lowercase")]
pub enum GpuMode {
    /// Where it is supported and expected to be faster.
    #[default]
    Auto,
    /// Wherever it is supported.
    Always,
    /// As `Always`, and any join or aggregate left on the CPU is an error that says why.
    Require,
    /// Never: stock DataFusion.
    Off,
}

impl FromStr for GpuMode {
    type Err = DataFusionError;

    fn from_str(name: &str) -> Result<Self> {
        let modes = [Self::Auto, Self::Always, Self::Require, Self::Off];
        match modes.into_iter().find(|mode| name.eq_ignore_ascii_case(&mode.to_string())) {
            Some(mode) => Ok(mode),
            None => config_err!("gpu.mode is auto, always, require or off, not '{name}'"),
        }
    }
}

/// The `gpu.*` settings. Change them with `SET`, or give them to
/// `SessionConfig::with_option_extension`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GpuConfig {
    /// When to use the GPU.
    pub mode: GpuMode,
    /// What runs the pipelines.
    pub kernels: GpuKernels,
    /// Whether joins may run on the GPU.
    pub joins: bool,
    /// Whether hash aggregates may run on the GPU.
    pub aggregates: bool,
    /// Whether sorts may run on the GPU.
    pub sorts: bool,
    /// Whether window functions may run on the GPU.
    pub windows: bool,
    /// Whether the GPU may decode the Parquet files that its operators read.
    pub parquet: bool,
    /// It is here because a rule sees nothing of a session but its settings.
    pub(crate) reasons: Option<Sender<CpuReason>>,
}

impl GpuConfig {
    /// The defaults, if the settings are not registered.
    pub(crate) fn of(options: &ConfigOptions) -> Self {
        options.extensions.get::<Self>().cloned().unwrap_or_default()
    }
}

impl Default for GpuConfig {
    fn default() -> Self {
        Self {
            mode: GpuMode::Auto,
            kernels: GpuKernels::Tiered,
            joins: true,
            aggregates: true,
            sorts: true,
            windows: true,
            parquet: true,
            reasons: None,
        }
    }
}

impl ConfigExtension for GpuConfig {
    const PREFIX: &'static str = "gpu";
}

// By hand, because `extensions_options!` lists its keys without the prefix, and `SHOW` misses them.
impl ExtensionOptions for GpuConfig {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        match key {
            "mode" => value.parse().map(|mode| self.mode = mode),
            "kernels" => value.parse().map(|kernels| self.kernels = kernels),
            "joins" => self.joins.set("", value),
            "aggregates" => self.aggregates.set("", value),
            "sorts" => self.sorts.set("", value),
            "windows" => self.windows.set("", value),
            "parquet" => self.parquet.set("", value),
            _ => {
                let known = Vec::from_iter(self.entries().into_iter().map(|entry| entry.key));
                config_err!("there is no gpu.{key}, only {}", known.join(", "))
            }
        }
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        let entry = |key: &str, value: &dyn ToString, description| ConfigEntry {
            key: key.into(),
            value: Some(value.to_string()),
            description,
        };
        vec![
            entry("gpu.mode", &self.mode, "When to use the GPU: auto, always, require or off"),
            entry(
                "gpu.kernels",
                &self.kernels,
                "What runs a query: tiered, interpreted or compiled",
            ),
            entry("gpu.joins", &self.joins, "Whether joins may run on the GPU"),
            entry("gpu.aggregates", &self.aggregates, "Whether hash aggregates may run on the GPU"),
            entry("gpu.sorts", &self.sorts, "Whether sorts may run on the GPU"),
            entry("gpu.windows", &self.windows, "Whether window functions may run on the GPU"),
            entry("gpu.parquet", &self.parquet, "Whether the GPU may decode Parquet files"),
        ]
    }
}
