//! Encodes a plan, and has a worker in this process decode it. No other way to
//! `datafusion-distributed`'s decoder is public.

use std::sync::{Arc, OnceLock};

use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, internal_err};
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion_distributed::{
    DistributedExt, DistributedLeafExec, MaybeEncoded, SetPlanRequest, TaskKey, Worker,
    WorkerPlanRewriteEvent, WorkerQueryContext,
};
use futures::{StreamExt, future, stream};
use tonic::codegen::http::HeaderMap;

use crate::functions::{Supported, refuse};
use crate::operators::PlanRef;

pub struct RoundTrip(SessionState);

impl RoundTrip {
    /// A function travels as its name. Under one of DataFusion's names a worker has DataFusion's
    /// function. Under any other it has the session's, or fails the query.
    pub fn new(session: &dyn Session) -> Result<Self> {
        let mut state = SessionStateBuilder::new()
            .with_default_features()
            .with_config(session.config().clone())
            .with_runtime_env(Arc::clone(session.runtime_env()))
            .build();
        macro_rules! add_own {
            ($($functions:ident with $register:ident),*) => {$(
                for function in session.$functions().values() {
                    if !state.$functions().contains_key(function.name()) {
                        state.$register(Arc::clone(function))?;
                    }
                }
            )*};
        }
        add_own! {
            scalar_functions with register_udf,
            higher_order_functions with register_higher_order_function,
            aggregate_functions with register_udaf,
            window_functions with register_udwf
        }
        Ok(Self(state))
    }

    /// Returns `plan` as the first task of its stage would decode it.
    pub async fn copy(&self, plan: &PlanRef) -> Supported<PlanRef> {
        let first_part = |node: PlanRef| {
            let leaf = node.downcast_ref::<DistributedLeafExec>();
            let part = leaf.map(|leaf| Arc::clone(&leaf.variants()[0]));
            Ok(part.map_or(Transformed::no(node), Transformed::yes))
        };
        let plan = Arc::clone(plan).transform_up(first_part)?.data;
        let Ok(bytes) = MaybeEncoded::Decoded(Arc::clone(&plan)).encode(&self.0.task_ctx()) else {
            refuse!("{} cannot be encoded for workers", self.unencodable_in(&plan).name());
        };
        match self.decode(bytes).await {
            Ok(copy) => Ok(copy),
            Err(error) => refuse!("workers could not decode a stage: {}", error.find_root()),
        }
    }

    fn unencodable_in<'p>(&self, plan: &'p PlanRef) -> &'p PlanRef {
        let context = self.0.task_ctx();
        let fails =
            |input: &&PlanRef| MaybeEncoded::Decoded(Arc::clone(input)).encode(&context).is_err();
        plan.children().into_iter().find(fails).map_or(plan, |input| self.unencodable_in(input))
    }

    async fn decode(&self, bytes: Vec<u8>) -> Result<PlanRef> {
        let (mut state, decoded) = (self.0.clone(), Arc::new(OnceLock::new()));
        let kept = Arc::clone(&decoded);
        state.set_distributed_worker_plan_rewrite_handler(move |event: WorkerPlanRewriteEvent| {
            kept.get_or_init(|| event.plan);
            internal_err!("this worker runs nothing")
        });
        let request = SetPlanRequest {
            task_key: TaskKey { query_id: Default::default(), stage_id: 0, task_number: 0 },
            task_count: 1,
            plan: MaybeEncoded::Encoded(bytes),
            work_unit_feed_declarations: Vec::new(),
            target_worker_url: "unused:".parse().expect("a scheme is a URL"),
            query_start_time_ns: 0,
        };
        let sessions = move |_: WorkerQueryContext| future::ok(state.clone());
        let worker = Worker::from_session_builder(sessions);
        let answer = worker.coordinator_channel(HeaderMap::new(), request, stream::empty().boxed());
        let error = answer.await.err().expect("the handler fails");
        decoded.get().cloned().ok_or(error)
    }
}
