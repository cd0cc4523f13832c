//! Counts the hash joins, aggregates and windows of a plan, and why any stayed on the CPU.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode};
use datafusion_cuda::GpuRule;
use parking_lot::Mutex;

use crate::support::metric;

type Plan = Arc<dyn ExecutionPlan>;

const FUNCTIONS: &str = "count sum avg min max bool_and bool_or bit_and bit_or bit_xor var var_pop \
                         stddev stddev_pop covar_pop covar_samp corr regr_count regr_slope regr_intercept \
                         regr_r2 regr_avgx regr_avgy regr_sxx regr_syy regr_sxy first_value last_value any_value";

#[derive(Clone, Copy, Default)]
pub struct Share {
    planned: usize,
    on_cpu: usize,
}

impl Share {
    pub fn share(self) -> f64 {
        1.0 - self.on_cpu as f64 / self.planned.max(1) as f64
    }

    fn add(&mut self, other: Self) {
        self.planned += other.planned;
        self.on_cpu += other.on_cpu;
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{} of {} ({:.1}%)",
            self.planned - self.on_cpu,
            self.planned,
            100.0 * self.share()
        )
    }
}

#[derive(Default)]
pub struct Coverage {
    pub all: Share,
    /// The hash joins, and the aggregates that use only [`FUNCTIONS`] on unordered input.
    pub in_scope: Share,
    windows: Share,
    /// Queries of cached tables. One is on the CPU if any of its filters or projections is.
    cached: Share,
    pub kernel_launches: usize,
    /// For each plan with an operator on the CPU, the first one's reason, and whether one is in scope.
    reasons: BTreeMap<(bool, String), usize>,
}

/// A partial and a final step are one aggregate.
fn count(plan: &Plan) -> (usize, usize) {
    let (mut all, mut in_scope) = (0, 0);
    let visit = |node: &Plan| {
        let aggregate = node.downcast_ref::<AggregateExec>();
        if let Some(aggregate) =
            aggregate.filter(|step| step.mode().input_mode() == AggregateInputMode::Raw)
        {
            let mut calls = aggregate.aggr_expr().iter();
            let is_listed = calls.all(|call| {
                FUNCTIONS.split(' ').any(|name| name == call.fun().name())
                    && call.order_bys().is_empty()
            });
            all += 1;
            in_scope +=
                usize::from(is_listed && *aggregate.input_order_mode() == InputOrderMode::Linear);
        } else if node.is::<HashJoinExec>() {
            (all, in_scope) = (all + 1, in_scope + 1);
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply(visit).unwrap();
    (all, in_scope)
}

fn count_named(plan: &Plan, names: &[&str]) -> usize {
    let below: usize = plan.children().into_iter().map(|child| count_named(child, names)).sum();
    below + usize::from(names.contains(&plan.name()))
}

/// Leaves out what names one query's columns, so that like reasons are counted together.
fn general(reason: &str) -> String {
    let reason = reason.rsplit("stays on the CPU: ").next().unwrap().lines().next().unwrap();
    match (reason.find('('), reason.rfind(" has no GPU")) {
        (Some(open), Some(rest)) if open < rest => {
            format!("{}(..){}", &reason[..open], &reason[rest..])
        }
        _ => reason.chars().take(100).collect(),
    }
}

impl Coverage {
    pub fn add(&mut self, other: Self) {
        self.all.add(other.all);
        self.in_scope.add(other.in_scope);
        self.windows.add(other.windows);
        self.cached.add(other.cached);
        self.kernel_launches += other.kernel_launches;
        other
            .reasons
            .into_iter()
            .for_each(|(reason, n)| *self.reasons.entry(reason).or_default() += n);
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "On the GPU, in {} kernel launches:", self.kernel_launches)?;
        writeln!(f, "  hash joins, and listed aggregates on unordered input: {}", self.in_scope)?;
        writeln!(f, "  all hash joins and aggregates: {}", self.all)?;
        writeln!(f, "  windows: {}", self.windows)?;
        writeln!(f, "  all filters and projections of a query of cached tables: {}", self.cached)?;
        writeln!(f, "Queries with an operator on the CPU (* if it is among the former):")?;
        self.reasons.iter().try_for_each(|((in_scope, reason), count)| {
            writeln!(f, "{count:5}{} {reason}", if *in_scope { '*' } else { ' ' })
        })
    }
}

/// The GPU's rule, keeping what it saw and made.
#[derive(Debug)]
pub struct WatchedRule {
    pub rule: GpuRule,
    pub plans: Mutex<Vec<(Plan, Plan, Option<String>)>>,
}

impl WatchedRule {
    /// Of the plans since the last call.
    pub fn take_coverage(&self) -> Coverage {
        let mut coverage = Coverage::default();
        for (before, after, reason) in self.plans.lock().drain(..) {
            let (planned, on_cpu) = (count(&before), count(&after));
            coverage.all.add(Share { planned: planned.0, on_cpu: on_cpu.0 });
            coverage.in_scope.add(Share { planned: planned.1, on_cpu: on_cpu.1 });
            let windows = |plan| count_named(plan, &["WindowAggExec", "BoundedWindowAggExec"]);
            coverage.windows.add(Share { planned: windows(&before), on_cpu: windows(&after) });
            let computes = |plan| count_named(plan, &["FilterExec", "ProjectionExec"]).min(1);
            if count_named(&before, &["GpuScanExec"]) > 0 {
                coverage.cached.add(Share { planned: computes(&before), on_cpu: computes(&after) });
            }
            coverage.kernel_launches += metric(after.as_ref(), "kernel_launches");
            if let Some(reason) = reason {
                *coverage.reasons.entry((on_cpu.1 > 0, general(&reason))).or_default() += 1;
            }
        }
        coverage
    }
}

impl PhysicalOptimizerRule for WatchedRule {
    fn optimize(&self, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        let mut strict = options.clone();
        strict.set("gpu.mode", "require")?;
        let reason =
            self.rule.optimize(Arc::clone(&plan), &strict).err().map(|error| error.to_string());
        let rewritten = self.rule.optimize(Arc::clone(&plan), options)?;
        self.plans.lock().push((plan, Arc::clone(&rewritten), reason));
        Ok(rewritten)
    }

    fn name(&self) -> &str {
        self.rule.name()
    }

    fn schema_check(&self) -> bool {
        true
    }
}
