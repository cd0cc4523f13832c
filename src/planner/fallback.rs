//! The joins and aggregates that stay on the CPU, and how the user hears of them.

use std::fmt::Display;
use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion::error::Result;

use super::config::{GpuConfig, GpuMode};
use super::physical::PlanRef;

/// Operators, each with the first reason that a pass found for it.
#[derive(Default)]
pub struct Fallbacks(Vec<(PlanRef, String)>);

impl Fallbacks {
    pub fn add(&mut self, operator: &PlanRef, reason: &impl Display) {
        if !self.0.iter().any(|(known, _)| Arc::ptr_eq(known, operator)) {
            self.0.push((Arc::clone(operator), reason.to_string()));
        }
    }

    /// Adds each operator in `plan` that `applies` to.
    pub fn add_all(
        &mut self,
        plan: &PlanRef,
        applies: fn(&PlanRef) -> bool,
        reason: &impl Display,
    ) {
        if applies(plan) {
            self.add(plan, reason);
        }
        plan.children().into_iter().for_each(|child| self.add_all(child, applies, reason));
    }

    pub fn report(self, config: &GpuConfig) -> Result<()> {
        self.0.iter().try_for_each(|(operator, reason)| decline(operator, config, reason))
    }
}

/// Reports that `plan` stays on the CPU, which `require` mode makes an error.
pub fn decline(plan: &PlanRef, config: &GpuConfig, reason: impl Display) -> Result<()> {
    // Before the error, which an EXPLAIN swallows.
    if let Some(reasons) = &config.reasons {
        reasons.add(plan.as_ref(), reason.to_string());
    }
    let message = format!("{} stays on the CPU: {reason}", plan.name());
    match config.mode {
        GpuMode::Require => return plan_err!("{message}"),
        GpuMode::Off => {}
        GpuMode::Auto | GpuMode::Always => log::info!("{message}"),
    }
    Ok(())
}
