//! Remembered plans: a query of cached tables that comes again is not optimized again.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Poll;

use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::DataFrame;
use futures::{StreamExt, ready, stream};
use parking_lot::Mutex;

use super::plan_key::PlanKey;
use super::plan_slot::{PlanSlot, can_run_again};

const MAX_PLANS: usize = 256;

/// The one that was used last is last.
#[derive(Default)]
pub struct RememberedPlans(Mutex<VecDeque<(PlanKey, Arc<PlanSlot>)>>);

impl RememberedPlans {
    /// Makes an empty one if there is none.
    fn slot(&self, key: PlanKey) -> Result<Arc<PlanSlot>> {
        let mut plans = self.0.lock();
        plans.retain(|(_, slot)| !slot.is_closed());
        let found =
            plans.iter().rposition(|(other, _)| *other == key).and_then(|at| plans.remove(at));
        let (key, slot) = match found {
            Some(found) => found,
            None => key.into_entry()?,
        };
        if plans.len() == MAX_PLANS {
            plans.pop_front();
        }
        plans.push_back((key, Arc::clone(&slot)));
        Ok(slot)
    }
}

/// As [`DataFrame::execute_stream`], but with the physical plan of the last equal query that was read
/// to its end, if there is one.
///
/// It remembers only a query whose tables are all [cached](super::GpuCacheExt) and whose functions are
/// all immutable, and only until a setting changes or one of those tables goes. So the answer is always
/// that of a new plan. A session keeps 256 plans.
///
/// ```
/// # use datafusion::{execution::SessionStateBuilder, prelude::SessionContext};
/// # use datafusion_cuda::{Gpu, GpuCacheExt, GpuExt};
/// use datafusion::physical_plan::common::collect;
/// use datafusion_cuda::execute_remembered;
///
/// # async fn example() -> datafusion::error::Result<()> {
/// # let state = SessionStateBuilder::new().with_default_features().with_gpu(Gpu::open(0).ok());
/// # let ctx = SessionContext::new_with_state(state.build());
/// ctx.cache_on_gpu("sales").await?;
/// for _ in 0..10 {
///     let frame = ctx.sql("SELECT shop, sum(amount) FROM sales GROUP BY shop").await?;
///     let batches = collect(execute_remembered(frame).await?).await?;
/// }
/// # Ok(())
/// # }
/// ```
pub async fn execute_remembered(frame: DataFrame) -> Result<SendableRecordBatchStream> {
    let (state, logical) = frame.into_parts();
    let plans = state.config().get_extension::<RememberedPlans>();
    let slot = plans.zip(PlanKey::of(&state, &logical)?).map(|(plans, key)| plans.slot(key));
    let mut slot = slot.transpose()?;
    let plan = match slot.as_ref().and_then(|slot| slot.take()) {
        Some(plan) => plan,
        None => {
            let plan = state.create_physical_plan(&logical).await?;
            slot.take_if(|_| !can_run_again(&plan));
            plan
        }
    };
    let mut batches = execute_stream(Arc::clone(&plan), state.task_ctx())?;
    let (schema, mut unfinished) = (batches.schema(), slot.map(|slot| (slot, plan)));
    let batches = stream::poll_fn(move |cx| {
        let next = ready!(batches.poll_next_unpin(cx));
        if let (Some((slot, plan)), None) =
            (unfinished.take_if(|_| !matches!(next, Some(Ok(_)))), &next)
            // An operator keeps its state, and the memory for it, until it is reset.
            && let Ok(plan) = reset_plan_states(plan)
        {
            slot.put(plan);
        }
        Poll::Ready(next)
    });
    Ok(Box::pin(RecordBatchStreamAdapter::new(schema, batches)))
}
