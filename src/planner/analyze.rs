//! Has GPU operators count their rows under `EXPLAIN ANALYZE`, which no optimizer rule can see.
//!
//! It comes after the rule, so that `auto` mode decides as it would for the query itself.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};

use super::nodes::region_tops;
use super::physical::PlanRef;

/// Wraps the session's own planner, if it has one.
#[derive(Debug)]
pub struct CountingPlanner(pub Option<Arc<dyn QueryPlanner + Send + Sync>>);

#[async_trait]
impl QueryPlanner for CountingPlanner {
    async fn create_physical_plan(
        &self,
        logical: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<PlanRef> {
        let plan = match &self.0 {
            Some(own) => own.create_physical_plan(logical, session).await?,
            None => {
                DefaultPhysicalPlanner::default().create_physical_plan(logical, session).await?
            }
        };
        if let LogicalPlan::Analyze(_) = logical {
            region_tops(&plan).into_iter().for_each(|top| top.count_rows());
        }
        Ok(plan)
    }
}
