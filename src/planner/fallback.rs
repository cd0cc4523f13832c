//! The operators that stay on the CPU, and how the user hears of them.

use std::fmt::Display;
use std::sync::Arc;

use datafusion::common::{Result, plan_err};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::displayable;

use super::physical::is_join;
use crate::functions::Refusal;
use crate::operators::{CpuReason, GpuConfig, GpuMode, PlanRef};

#[derive(Default)]
pub struct Fallbacks(Vec<(PlanRef, String)>);

impl Fallbacks {
    pub fn add(&mut self, operator: &PlanRef, reason: &Refusal) {
        if !self.0.iter().any(|(known, _)| Arc::ptr_eq(known, operator)) {
            self.0.push((Arc::clone(operator), reason.0.clone()));
        }
    }

    pub fn add_all(&mut self, plan: &PlanRef, applies: fn(&PlanRef) -> bool, reason: &Refusal) {
        if applies(plan) {
            self.add(plan, reason);
        }
        plan.children().into_iter().for_each(|child| self.add_all(child, applies, reason));
    }

    pub fn report(self, config: &GpuConfig) -> Result<()> {
        self.0.iter().try_for_each(|(operator, reason)| report_fallback(operator, config, reason))
    }
}

pub fn report_fallback(plan: &PlanRef, config: &GpuConfig, reason: impl Display) -> Result<()> {
    // Before the error, which an EXPLAIN swallows.
    if let Some(reasons) = &config.reasons {
        let operator = displayable(plan.as_ref()).one_line().to_string().trim_end().to_owned();
        reasons.send(CpuReason { operator, reason: reason.to_string() }).ok();
    }
    let message = format!("{} stays on the CPU: {reason}", plan.name());
    match config.mode {
        GpuMode::Require if is_join(plan) || plan.is::<AggregateExec>() => {
            return plan_err!("{message}");
        }
        GpuMode::Off => {}
        GpuMode::Auto | GpuMode::Always | GpuMode::Require => log::info!("{message}"),
    }
    Ok(())
}
