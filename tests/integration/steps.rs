//! An aggregate's partial and final steps, each on either side, through the public constructors.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion_cuda::{GpuAggregateExec, GpuHashJoinExec};

use crate::support::{Pair, Run, gpu, metric};
use crate::tables::{mixed, scattered};

type Plan = Arc<dyn ExecutionPlan>;

fn pair() -> Pair {
    let pair = Pair::new();
    pair.register("t", scattered(&mixed(1, 600, 150)));
    pair
}

async fn stock_plan(pair: &Pair, sql: &str) -> Plan {
    pair.stock.sql(sql).await.unwrap().create_physical_plan().await.unwrap()
}

/// Puts a step that only merges states between the partial and the final one.
fn with_reduce_step(last: &AggregateExec) -> Plan {
    let input = Arc::new(CoalescePartitionsExec::new(Arc::clone(last.input())));
    let step = |mode, input| {
        let (keys, calls, filters) =
            (last.group_expr().clone(), last.aggr_expr().into(), last.filter_expr().to_vec());
        Arc::new(
            AggregateExec::try_new(mode, keys, calls, filters, input, last.input_schema()).unwrap(),
        )
    };
    step(AggregateMode::Final, step(AggregateMode::PartialReduce, input))
}

#[tokio::test]
async fn every_state_passes_between_the_gpu_and_the_cpu() {
    let pair = pair();
    let calls = "count(text), sum(i64), sum(price) FILTER (WHERE small > 99), avg(plain), avg(price), \
                 avg(small) FILTER (WHERE flag), min(viewed), max(day), bool_and(flag), bit_xor(i16), \
                 var(plain), stddev_pop(small) FILTER (WHERE k > 100), regr_count(f64, small), \
                 covar_pop(plain, id), regr_intercept(plain, id)";
    for sql in [
        format!("SELECT {calls}, count(*) FROM t WHERE id >= 0"),
        format!(
            "SELECT k, {calls}, first_value(k), last_value(k + 1), any_value(CAST(k AS TEXT)) FROM t GROUP BY k"
        ),
        "SELECT flag, small, sum(id) FROM t WHERE id < 0 GROUP BY CUBE (flag, small)".into(),
    ] {
        let expected = Run::new(&pair.stock, &sql).await.unwrap().answer(Some(&[]));
        for on_gpu in [AggregateMode::Partial, AggregateMode::PartialReduce, AggregateMode::Final] {
            let add_step = |plan: Plan| match plan.downcast_ref::<AggregateExec>() {
                Some(last) if *last.mode() != AggregateMode::Partial => {
                    Ok(Transformed::yes(with_reduce_step(last)))
                }
                _ => Ok(Transformed::no(plan)),
            };
            let move_step = |plan: Plan| match plan.downcast_ref::<AggregateExec>() {
                Some(step) if *step.mode() == on_gpu => {
                    Ok(Transformed::yes(Arc::new(GpuAggregateExec::try_new(&gpu(), step)?) as Plan))
                }
                _ => Ok(Transformed::no(plan)),
            };
            let plan = stock_plan(&pair, &sql).await.transform_up(add_step).unwrap().data;
            let plan = plan.transform_up(move_step).unwrap().data;
            let run = Run {
                batches: collect(Arc::clone(&plan), pair.stock.task_ctx()).await.unwrap(),
                plan,
            };
            run.answer(Some(&[]))
                .check(&expected)
                .unwrap_or_else(|e| panic!("{e}\n{}", run.explained()));
            assert!(metric(run.plan.as_ref(), "kernel_launches") > 0);
            assert!(
                run.has(&format!("GpuAggregateExec: mode={on_gpu:?},")) && run.has("AggregateExec")
            );
        }
    }
}

#[tokio::test]
async fn a_constructor_says_why_it_cannot() {
    let pair = pair();
    let mut errors = Vec::new();
    for sql in [
        "SELECT approx_median(k) FROM t",
        "SELECT count(DISTINCT k), count(DISTINCT i8) FROM t",
        "SELECT t.id FROM t JOIN t u USING (k) LIMIT 1",
    ] {
        let visit = |plan: Plan| {
            let partial = plan
                .downcast_ref::<AggregateExec>()
                .filter(|step| *step.mode() == AggregateMode::Partial);
            errors.extend(partial.and_then(|step| GpuAggregateExec::try_new(&gpu(), step).err()));
            errors.extend(
                plan.downcast_ref::<HashJoinExec>()
                    .and_then(|join| GpuHashJoinExec::try_new(&gpu(), join).err()),
            );
            Ok(Transformed::no(plan))
        };
        stock_plan(&pair, sql).await.transform_up(visit).unwrap();
    }
    insta::assert_snapshot!(errors.iter().map(|error| error.strip_backtrace()).collect::<Vec<_>>().join("\n"), @r"
    Error during planning: AggregateExec cannot run on the GPU: approx_median(t.k) has no GPU implementation
    Error during planning: AggregateExec cannot run on the GPU: the GPU cannot exchange the state of count(DISTINCT t.k) with another step
    Error during planning: HashJoinExec cannot run on the GPU: it has a fetch. Put a limit above it instead
    ");
}
