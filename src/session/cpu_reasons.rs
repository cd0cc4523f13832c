//! Plans a query, and says why its operators on the CPU stay there.

use std::sync::{Arc, mpsc};

use datafusion::common::{Result, plan_err};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::DataFrame;

use super::builder::is_coordinator;
use crate::operators::{CpuReason, GpuConfig};
use crate::planner::GpuRule;

/// As [`DataFrame::create_physical_plan`], with a reason for each join or aggregate that the plan
/// leaves on the CPU. For an `EXPLAIN`, they are those of the plan that it shows.
///
/// The reasons belong to this plan: in `auto` mode, the next may differ. It is an error if the
/// session has no [`GpuRule`] and no workers. A coordinator gives the reasons for the operators that
/// it runs itself; workers log theirs.
///
/// ```
/// # use datafusion::{execution::SessionStateBuilder, prelude::SessionContext};
/// # use datafusion_cuda::GpuExt;
/// use datafusion::physical_plan::collect;
/// use datafusion_cuda::plan_with_cpu_reasons;
///
/// # #[tokio::main]
/// # async fn main() -> datafusion::error::Result<()> {
/// # let state = SessionStateBuilder::new().with_default_features().with_gpu(None).build();
/// # let ctx = SessionContext::new_with_state(state);
/// let frame = ctx.sql("SELECT approx_median(v) FROM (VALUES (1), (2)) t(v)").await?;
/// let (plan, reasons) = plan_with_cpu_reasons(frame).await?;
/// reasons.iter().for_each(|reason| println!("{reason}"));
/// let batches = collect(plan, ctx.task_ctx()).await?;
/// # Ok(())
/// # }
/// ```
pub async fn plan_with_cpu_reasons(
    frame: DataFrame,
) -> Result<(Arc<dyn ExecutionPlan>, Vec<CpuReason>)> {
    let (mut state, logical) = frame.into_parts();
    let has_rule = state.physical_optimizers().iter().any(|rule| rule.name() == GpuRule::NAME);
    if !has_rule && !is_coordinator(state.config()) {
        return plan_err!("everything stays on the CPU: build the session with with_gpu");
    }
    let ((sender, reasons), options) = (mpsc::channel(), state.config_mut().options_mut());
    let config = GpuConfig { reasons: Some(sender), ..GpuConfig::of(options) };
    options.extensions.insert(config);
    Ok((state.create_physical_plan(&logical).await?, reasons.try_iter().collect()))
}
