//! Sets up the session that plans a query and hands out its stages.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::display::{PlanType, StringifiedPlan};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::{ExplainFormat, LogicalPlan};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::explain::ExplainExec;
use datafusion_distributed::{
    DistributedExec, DistributedExt, NetworkBoundaryExt, SessionStateBuilderExt, WorkerResolver,
    display_plan_ascii,
};
use url::Url;

use super::channels::Channels;
use super::replicate::scan_in_place;
use super::verify::verify;
use super::{rules, scans};
use crate::GpuConfig;
use crate::functions::Refusal;
use crate::operators::PlanRef;
use crate::planner::{CountingPlanner, is_offloadable, report_fallback};
use crate::session::{Cluster, is_coordinator};

const STAYS: &str = "the query runs on the coordinator";
const NOTHING_TO_SPREAD: &str = "it reads no files that are split among two or more workers";

#[derive(Debug)]
pub struct FixedWorkers(pub Vec<Url>);

impl WorkerResolver for FixedWorkers {
    fn get_urls(&self) -> Result<Vec<Url>> {
        Ok(self.0.clone())
    }
}

impl Cluster for FixedWorkers {
    fn coordinate(self: Box<Self>, builder: SessionStateBuilder) -> SessionStateBuilder {
        let mut builder = builder.with_distributed_worker_resolver(*self);
        if builder.config().as_ref().is_some_and(is_coordinator) {
            return builder;
        }
        rules::add_to(&mut builder.physical_optimizers().get_or_insert_default().rules);
        let local = CountingPlanner(builder.query_planner().clone());
        let credentials = builder.config().get_or_insert_default().get_extension();
        let mut builder = builder
            .with_distributed_channel_resolver(Channels::new(credentials.map(Arc::unwrap_or_clone)))
            .with_distributed_desired_task_count_handler(scans::task_count)
            .with_distributed_scale_up_leaf_node_handler(scans::assign_files)
            .with_distributed_planner();
        let distributed = builder.query_planner().take().expect("it was just set");
        builder.with_query_planner(Arc::new(Coordinator { local, distributed }))
    }
}

/// Sends workers only what is [verified](verify()) to reach them whole, and has `EXPLAIN` show it.
#[derive(Debug)]
struct Coordinator {
    local: CountingPlanner,
    distributed: Arc<dyn QueryPlanner + Send + Sync>,
}

/// With the reason, if the plan has no stages.
type Planned = (PlanRef, Option<Refusal>);

impl Coordinator {
    async fn plan(&self, logical: &LogicalPlan, session: &dyn Session) -> Result<Planned> {
        let reason = match self.distributed.create_physical_plan(logical, session).await {
            Err(error) if matches!(error.find_root(), DataFusionError::NotImplemented(_)) => {
                Refusal::from(error)
            }
            Err(error) => return Err(error),
            Ok(plan) if !plan.exists(|node| Ok(node.is::<DistributedExec>()))? => {
                return Ok((plan, Some(Refusal(NOTHING_TO_SPREAD.into()))));
            }
            Ok(plan) if plan.exists(|node| Ok(reduces_grouping_sets(node)))? => {
                return plan_err!(
                    "distributed.partial_reduce gives wrong answers for grouping sets"
                );
            }
            Ok(plan) => {
                let plan = scan_in_place(plan, session.config_options())?;
                match verify(&plan, logical, session).await {
                    Ok(()) => return Ok((plan, None)),
                    Err(reason) => reason,
                }
            }
        };
        log::info!("{STAYS}: {reason}");
        Ok((self.local.create_physical_plan(logical, session).await?, Some(reason)))
    }

    /// Reports the joins and aggregates that no worker is sent, since a coordinator uses no GPU.
    async fn plan_in_mode(&self, logical: &LogicalPlan, session: &dyn Session) -> Result<Planned> {
        let (plan, reason) = self.plan(logical, session).await?;
        let config = GpuConfig::of(session.config_options());
        let why_here = match &reason {
            Some(reason) => format!("{STAYS}: {reason}"),
            None => "it runs in one task, which is the coordinator's".into(),
        };
        plan.apply(|node| {
            if node.is_network_boundary() {
                return Ok(TreeNodeRecursion::Jump);
            }
            if is_offloadable(node) && !merges_workers_totals(node) {
                report_fallback(node, &config, &why_here)?;
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok((plan, reason))
    }
}

#[async_trait]
impl QueryPlanner for Coordinator {
    async fn create_physical_plan(
        &self,
        logical: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<PlanRef> {
        let (plan, _) = self.plan_in_mode(logical, session).await?;
        match (logical, plan.downcast_ref::<ExplainExec>()) {
            (LogicalPlan::Explain(explain), Some(shown))
                if explain.explain_format == ExplainFormat::Indent =>
            {
                let planned = self.plan_in_mode(&explain.plan, session).await;
                Ok(with_final_plan(shown, |local| match &planned {
                    Ok((staged, None)) => display_plan_ascii(staged.as_ref(), false),
                    Ok((_, Some(reason))) => format!("{local}\n{STAYS}: {reason}"),
                    Err(error) => format!("{local}\n{}", error.strip_backtrace()),
                }))
            }
            _ => Ok(plan),
        }
    }
}

/// The workers have done the aggregate's work, and each partition sends one row.
fn merges_workers_totals(plan: &PlanRef) -> bool {
    plan.downcast_ref::<AggregateExec>().is_some_and(|aggregate| {
        *aggregate.mode() == AggregateMode::Final
            && aggregate.group_expr().is_true_no_grouping()
            && aggregate.input().children().iter().any(|input| input.is_network_boundary())
    })
}

fn reduces_grouping_sets(plan: &PlanRef) -> bool {
    plan.downcast_ref::<AggregateExec>().is_some_and(|aggregate| {
        *aggregate.mode() == AggregateMode::PartialReduce
            && aggregate.group_expr().has_grouping_set()
    })
}

fn with_final_plan(explain: &ExplainExec, text: impl Fn(&str) -> String) -> PlanRef {
    let mut plans = explain.stringified_plans().to_vec();
    for plan in plans.iter_mut().filter(|plan| plan.plan_type == PlanType::FinalPhysicalPlan) {
        *plan = StringifiedPlan::new(PlanType::FinalPhysicalPlan, text(&plan.plan));
    }
    Arc::new(ExplainExec::new(explain.schema(), plans, explain.verbose()))
}
