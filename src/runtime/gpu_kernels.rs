//! The `gpu.kernels` setting.

use std::str::FromStr;

use datafusion::common::{DataFusionError, Result, config_err};

/// What runs a query's pipelines: the `gpu.kernels` setting. The answer is the same with each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, derive_more::Display)]
#[non_exhaustive]
#[display(rename_all = "lowercase")]
pub enum GpuKernels {
    /// The interpreter at first. Kernels that would pay compile in the background, and take over.
    #[default]
    Tiered,
    /// Only the interpreter, whose kernels are the same for all queries.
    Interpreted,
    /// The query's own kernels, which it waits for, unless they are too large to compile.
    Compiled,
}

impl FromStr for GpuKernels {
    type Err = DataFusionError;

    fn from_str(name: &str) -> Result<Self> {
        let all = [Self::Tiered, Self::Interpreted, Self::Compiled];
        match all.into_iter().find(|tier| name.eq_ignore_ascii_case(&tier.to_string())) {
            Some(tier) => Ok(tier),
            None => config_err!("gpu.kernels is tiered, interpreted or compiled, not '{name}'"),
        }
    }
}
