//! Times a query, from its SQL text to its last batch on the host.

use std::time::{Duration, Instant};

use anyhow::Result;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::{ExecutionPlan, collect, common};
use datafusion::prelude::SessionContext;
use datafusion_cuda::harness::{Answer, median};
use datafusion_cuda::{Gpu, sql_remembered};
use datafusion_distributed::DistributedMetricsFormat::Aggregated;
use datafusion_distributed::rewrite_distributed_plan_with_metrics;

use super::queries::Query;

#[derive(Default)]
pub struct Timing {
    pub first: Duration,
    /// Of the warm runs, or the first if there were none.
    pub median: Duration,
    /// Through a remembered plan, where there can be one.
    pub repeated: Option<Duration>,
    /// The Arrow bytes that the warm runs uploaded, and how long that took.
    pub upload_bytes: usize,
    pub upload_time: Duration,
    /// Between processes, in the last run.
    pub shuffled_bytes: usize,
}

impl Timing {
    /// Returns every run's answer too, the first run's first.
    pub async fn measure(
        ctx: &SessionContext,
        gpu: Option<&Gpu>,
        query: &Query,
        warm_runs: usize,
    ) -> Result<(Self, Vec<Answer>)> {
        let (mut times, mut answers, mut timing) = (Vec::new(), Vec::new(), Self::default());
        for run in 0..=warm_runs {
            let start = Instant::now();
            let plan = ctx.sql(&query.sql).await?.create_physical_plan().await?;
            let planned = start.elapsed();
            let batches = collect(plan.clone(), ctx.task_ctx()).await?;
            times.push(start.elapsed());

            let plan = rewrite_distributed_plan_with_metrics(plan, Aggregated).await?;
            timing.shuffled_bytes = total(plan.as_ref(), "bytes_transferred");
            log::debug!(
                "Q{} took {:?}, {planned:?} of it to plan\n{}",
                query.number,
                times[run],
                DisplayableExecutionPlan::with_metrics(plan.as_ref()).indent(false)
            );

            answers.push(Answer::new(&plan.schema(), &batches, query.sorted_by)?);
            gpu.inspect(|gpu| gpu.wait_for_kernels());
            if run > 0 {
                timing.upload_bytes += total(plan.as_ref(), "arrow_bytes_read");
                timing.upload_time +=
                    Duration::from_nanos(total(plan.as_ref(), "upload_time") as u64);
            }
        }
        let (first, median) = (times[0], median(&mut times[warm_runs.min(1)..]));
        Ok((Self { first, median, ..timing }, answers))
    }

    /// Returns every run's answer.
    pub async fn repeat(
        &mut self,
        ctx: &SessionContext,
        query: &Query,
        runs: usize,
    ) -> Result<Vec<Answer>> {
        let (mut times, mut answers) = (Vec::new(), Vec::new());
        for _ in 0..=runs {
            let start = Instant::now();
            let batches = sql_remembered(ctx, &query.sql).await?;
            let (schema, batches) = (batches.schema(), common::collect(batches).await?);
            times.push(start.elapsed());
            answers.push(Answer::new(&schema, &batches, query.sorted_by)?);
        }
        self.repeated = Some(median(&mut times[1..]));
        Ok(answers)
    }
}

fn total(plan: &dyn ExecutionPlan, metric: &str) -> usize {
    let own = plan.metrics().and_then(|set| set.sum(|other| other.value().name() == metric));
    let own = own.map_or(0, |sum| sum.as_usize());
    own + plan.children().iter().map(|child| total(child.as_ref(), metric)).sum::<usize>()
}
