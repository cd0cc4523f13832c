//! Remembered plans: a query of cached tables that comes again is not optimized again.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Poll;

use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::{DataFrame, SessionContext};
use futures::{StreamExt, ready, stream};
use parking_lot::Mutex;

use super::plan_key::PlanKey;
use super::plan_slot::{PlanSlot, can_run_again};
use super::text_key::{Names, TextKey, table_names};
use crate::operators::PlanRef;

const MAX_PLANS: usize = 256;

#[derive(Default)]
pub struct RememberedPlans {
    by_plan: Mutex<Recent<PlanKey, ()>>,
    by_text: Mutex<Recent<TextKey, Names>>,
}

/// The one that was used last is last.
struct Recent<K, V>(VecDeque<(K, V, Arc<PlanSlot>)>);

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<K: PartialEq, V> Recent<K, V> {
    fn take(&mut self, key: &K) -> Option<(K, V, Arc<PlanSlot>)> {
        self.0.retain(|(.., slot)| !slot.is_closed());
        self.0.iter().rposition(|(other, ..)| other == key).and_then(|at| self.0.remove(at))
    }

    fn push(&mut self, key: K, value: V, slot: &Arc<PlanSlot>) {
        if self.0.len() == MAX_PLANS {
            self.0.pop_front();
        }
        self.0.push_back((key, value, Arc::clone(slot)));
    }
}

/// Makes an empty one if there is none. `None` if the plan is not to be remembered.
fn slot_for(state: &SessionState, logical: &LogicalPlan) -> Result<Option<Arc<PlanSlot>>> {
    let plans = state.config().get_extension::<RememberedPlans>();
    let Some((plans, key)) = plans.zip(PlanKey::of(state, logical)?) else { return Ok(None) };
    let mut recent = plans.by_plan.lock();
    let (key, slot) = match recent.take(&key) {
        Some((key, (), slot)) => (key, slot),
        None => key.into_entry()?,
    };
    recent.push(key, (), &slot);
    Ok(Some(slot))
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
    run(&state, &logical, slot_for(&state, &logical)?).await
}

/// As [`execute_remembered`] of [`SessionContext::sql`]. If the same text comes again, and names cached
/// tables directly, it is not even parsed.
pub async fn sql_remembered(ctx: &SessionContext, sql: &str) -> Result<SendableRecordBatchStream> {
    let state = ctx.state();
    let plans = state.config().get_extension::<RememberedPlans>().unwrap_or_default();
    let key = TextKey::new(sql, &state);
    let found = plans.by_text.lock().take(&key);
    if let Some((_, names, slot)) = found
        && names.still_hold(&state).await
        && let Some(plan) = slot.take()
    {
        plans.by_text.lock().push(key, names, &slot);
        return execute(&state, plan, Some(slot));
    }

    let statement = state.sql_to_statement(sql, &state.config().options().sql_parser.dialect)?;
    let in_text = table_names(&state, &statement);
    let frame = ctx.execute_logical_plan(state.statement_to_plan(statement).await?).await?;
    let (latest, logical) = frame.into_parts();
    let slot = slot_for(&latest, &logical)?;
    if let Some((slot, in_text)) = slot.as_ref().zip(in_text)
        && let Some(names) = Names::of(&logical, &in_text)?
        && names.still_hold(&state).await
    {
        plans.by_text.lock().push(key, names, slot);
    }
    run(&latest, &logical, slot).await
}

async fn run(
    state: &SessionState,
    logical: &LogicalPlan,
    mut slot: Option<Arc<PlanSlot>>,
) -> Result<SendableRecordBatchStream> {
    let plan = match slot.as_ref().and_then(|slot| slot.take()) {
        Some(plan) => plan,
        None => {
            let plan = state.create_physical_plan(logical).await?;
            slot.take_if(|_| !can_run_again(&plan));
            plan
        }
    };
    execute(state, plan, slot)
}

/// The plan goes to `slot` once it has been read to its end.
fn execute(
    state: &SessionState,
    plan: PlanRef,
    slot: Option<Arc<PlanSlot>>,
) -> Result<SendableRecordBatchStream> {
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
