//! Verifies that a plan's stages will mean on a worker what they mean here.
//!
//! DataFusion's encoding silently drops what it has no field for, and a worker knows nothing of the
//! rows that come from another stage. So each stage is encoded, decoded, and compared with its copy.
//! A query that fails the comparison runs on the coordinator.

mod expressions;
mod operators;
mod ordering;
mod round_trip;
mod scans;

use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion_distributed::{DistributedConfig, DistributedLeafExec, NetworkBoundaryExt};

use crate::functions::{Supported, refuse};
use crate::operators::PlanRef;
use round_trip::RoundTrip;

pub async fn verify(
    staged: &PlanRef,
    logical: &LogicalPlan,
    session: &dyn Session,
) -> Supported<()> {
    if DistributedConfig::from_session_config(session.config())?.dynamic_task_count {
        refuse!("distributed.dynamic_task_count makes stages too late for them to be checked");
    }
    let json_is_in_lines = scans::is_all_json_in_lines(logical)?;
    let verifier = Verifier { round_trip: RoundTrip::new(session)?, json_is_in_lines };
    verifier.walk(staged, None, true).await
}

struct Verifier {
    round_trip: RoundTrip,
    json_is_in_lines: bool,
}

impl Verifier {
    /// The coordinator's own operators have no `copy`.
    async fn walk(
        &self,
        plan: &PlanRef,
        copy: Option<PlanRef>,
        order_matters: bool,
    ) -> Supported<()> {
        if let Some(leaf) = plan.downcast_ref::<DistributedLeafExec>() {
            for part in leaf.variants().iter().filter(|_| copy.is_some()) {
                let copy = self.round_trip.copy(part).await?;
                Box::pin(self.walk(part, Some(copy), order_matters)).await?;
                if order_matters && !ordering::is_preserved_by(leaf.original(), part) {
                    refuse!("a scan would lose its order when it is split");
                }
            }
            return Ok(());
        }
        if let Err(loss) = self.check(plan, copy.as_ref(), order_matters) {
            refuse!("{} cannot be spread over workers: {loss}", plan.name());
        }
        for (at, input) in plan.children().into_iter().enumerate() {
            let input_copy = match &copy {
                Some(copy) => Some(Arc::clone(copy.children()[at])),
                None if plan.is_network_boundary() => Some(self.round_trip.copy(input).await?),
                None => None,
            };
            let matters = ordering::rely_on_input(plan, at, order_matters, copy.is_some());
            Box::pin(self.walk(input, input_copy, matters)).await?;
        }
        Ok(())
    }

    fn check(&self, plan: &PlanRef, copy: Option<&PlanRef>, order_matters: bool) -> Supported<()> {
        if plan.is::<RecursiveQueryExec>() && plan.exists(|node| Ok(node.is_network_boundary()))? {
            refuse!("a stage runs only once");
        }
        if let Some(copy) = copy {
            operators::compare(plan, copy, self.json_is_in_lines)?;
        }
        ordering::check(plan, copy, order_matters)
    }
}
