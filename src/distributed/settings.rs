//! Carries the coordinator's settings to a worker, which would otherwise use the defaults.

use datafusion::common::config::{ConfigEntry, ConfigOptions};
use datafusion::common::config_datafusion_err;
use datafusion::error::Result;
use tonic::codegen::http::{HeaderMap, HeaderValue};

use crate::GpuConfig;

/// One for each setting, as `key=value`.
const HEADER: &str = "x-datafusion-cuda-setting";
/// The others matter only to planning.
const PREFIXES: [&str; 2] = ["gpu.", "datafusion.execution."];

pub fn write(options: &ConfigOptions, headers: &mut HeaderMap) -> Result<()> {
    let mut defaults = ConfigOptions::new();
    defaults.extensions.insert(GpuConfig::default());
    let defaults = defaults.entries();
    let is_wanted = |entry: &ConfigEntry| {
        PREFIXES.iter().any(|prefix| entry.key.starts_with(prefix)) && !defaults.contains(entry)
    };
    for ConfigEntry { key, value, .. } in options.entries().into_iter().filter(is_wanted) {
        let Some(value) = value else { continue };
        let line = HeaderValue::try_from(format!("{key}={value}"));
        headers.append(HEADER, line.map_err(|_| config_datafusion_err!("{key} cannot be sent"))?);
    }
    Ok(())
}

pub fn read(headers: &HeaderMap, options: &mut ConfigOptions) -> Result<()> {
    options.extensions.insert(GpuConfig::default());
    for line in headers.get_all(HEADER) {
        let line = String::from_utf8_lossy(line.as_bytes());
        let (key, value) = line.split_once('=').unwrap_or((&line, ""));
        options.set(key, value)?;
    }
    Ok(())
}
