//! Which operators may move to the GPU, given the settings and their place in the plan.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, SortMergeJoinExec};

use super::chain_length::TooLong;
use super::early_exit::early_exits;
use super::host_columns::Translated;
use super::limit::WholeLimit;
use super::nodes::{as_gpu_node, fusable_region};
use super::offload_cost::CostModel;
use super::physical::{
    check_bounded_inputs, is_nested_loop, is_window, partitions, plan_may_fail,
    skip_exchanges_and_sorts,
};
use super::required_properties::RequiredProperties;
use super::sort::WholeSort;
use super::sort_memory::check_fits;
use super::{aggregate, join, other_joins, parquet, row_operators, union, window};
use crate::Gpu;
use crate::functions::{Supported, refuse};
use crate::operators::{GpuConfig, GpuMode, Operator, PlanRef, Region};

/// Where the operator above runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Reader {
    Cpu,
    Gpu,
}

pub struct Policy<'a> {
    pub gpu: &'a Gpu,
    pub config: &'a GpuConfig,
    /// Whether `datafusion.optimizer.join_reordering` is on.
    may_reorder: bool,
    batch_size: usize,
    early_exits: Vec<&'a PlanRef>,
    too_long: TooLong,
}

impl<'a> Policy<'a> {
    /// Finds the operators of `plan` that a limit may stop early, and those too far down a chain.
    pub fn new(
        gpu: &'a Gpu,
        config: &'a GpuConfig,
        options: &ConfigOptions,
        plan: &'a PlanRef,
    ) -> Self {
        Self {
            gpu,
            config,
            may_reorder: options.optimizer.join_reordering,
            batch_size: options.execution.batch_size.get(),
            early_exits: early_exits(plan),
            too_long: TooLong::find(plan),
        }
    }

    pub fn may_exit_early(&self, plan: &PlanRef) -> bool {
        self.early_exits.iter().any(|found| Arc::ptr_eq(found, plan))
    }

    /// For a join, an aggregate or a window.
    pub fn translate(
        &self,
        plan: &PlanRef,
        reader: Reader,
        required: RequiredProperties,
    ) -> Supported<Translated> {
        check_bounded_inputs(plan.as_ref())?;
        self.too_long.check(plan)?;
        required.check_restorable(plan)?;
        let is_optional = self.config.mode != GpuMode::Require || is_window(plan);
        if self.may_exit_early(plan) && (is_optional || plan_may_fail(plan.as_ref())) {
            refuse!("its input is sorted, and a limit above it may leave the rest unread");
        }
        let (operator, inputs) = if let Some(exec) = plan.downcast_ref::<AggregateExec>() {
            if !self.config.aggregates {
                refuse!("gpu.aggregates is false");
            }
            // The CPU streams the groups of a sorted input, in almost no memory.
            if required.needs_sort(plan) && is_optional {
                refuse!("its input is sorted, and its groups would have to be sorted again");
            }
            aggregate::translate(aggregate::first_step(exec), exec)?
        } else if is_window(plan) {
            if !self.config.windows {
                refuse!("gpu.windows is false");
            }
            window::translate(plan, required.keeps_order(plan))?
        } else {
            self.join(plan, reader, required)?
        };
        if operator.sorts() {
            let cpu_holds_rows =
                is_window(plan) && plan.pipeline_behavior() != EmissionType::Incremental;
            check_fits(self.gpu, &operator, &inputs[0].input, cpu_holds_rows)?;
        }
        Ok((operator, inputs))
    }

    fn join(
        &self,
        plan: &PlanRef,
        reader: Reader,
        required: RequiredProperties,
    ) -> Supported<Translated> {
        if !self.config.joins {
            refuse!("gpu.joins is false");
        }
        if let Some(exec) = plan.downcast_ref::<HashJoinExec>() {
            return join::translate(exec, required.keeps_order(plan), self.may_reorder);
        }
        // No sort could restore the order, if DataFusion has dropped some of its columns.
        if required.order && partitions(plan) == 1 && plan.maintains_input_order().contains(&true) {
            refuse!("the order of its rows may be relied on");
        }
        let has_many_rows = || CostModel::new(self.gpu).size(plan).rows > self.batch_size as f64;
        if plan.is::<CrossJoinExec>() && self.avoids_downloads(reader) && has_many_rows() {
            refuse!("it has no filter, and all its rows would be downloaded");
        }
        match plan.downcast_ref::<SortMergeJoinExec>() {
            Some(exec) => {
                join::translate(&other_joins::as_hash_join(exec)?, false, self.may_reorder)
            }
            None if is_nested_loop(plan) => other_joins::nested_loop(plan, self.may_reorder),
            None => refuse!("it has no GPU implementation"),
        }
    }

    fn avoids_downloads(&self, reader: Reader) -> bool {
        reader == Reader::Cpu && self.config.mode == GpuMode::Auto
    }

    /// For a filter or a projection.
    pub fn row_operator(&self, plan: &PlanRef) -> Option<Operator> {
        row_operators::translate(plan, &self.too_long)
    }

    /// The GPU reads a union's inputs in turn, though a later one may satisfy a limit at once.
    pub fn union(&self, plan: &PlanRef) -> Option<Operator> {
        let is_allowed = !self.may_exit_early(plan) && self.too_long.check(plan).is_ok();
        is_allowed.then(|| union::translate(plan, self.config))?
    }

    /// Whether its rows are on the device, or could be decoded there. Its input has been rewritten.
    pub fn wants_sort(&self, sort: &WholeSort, reader: Reader) -> bool {
        let region = fusable_region(sort.input);
        // With a limit, the CPU's heap holds few rows, and prunes a scan as it goes.
        let is_near = match sort.fetch {
            Some(_) => region.is_some_and(Region::is_rescannable),
            None => region.is_some() || self.reads_parquet(sort.input),
        };
        let downloads_all = self.avoids_downloads(reader) && sort.fetch.is_none();
        self.config.sorts && is_near && !(downloads_all && self.is_small(sort.input))
    }

    /// Returns the sort, and its projection if it has one.
    pub fn sort(&self, sort: &WholeSort) -> Supported<(Operator, Option<Operator>)> {
        let operator = sort.translate()?;
        // Even a top-k lets all rows through if their keys start alike.
        check_fits(self.gpu, &operator, sort.input, sort.fetch.is_none())?;
        match sort.projection.map(|projection| self.row_operator(projection)) {
            Some(None) => refuse!("only the CPU can compute the projection below it"),
            projection => Ok((operator, projection.flatten())),
        }
    }

    /// Returns its row operators, from the bottom up, and then the limit. Under a CPU operator, it is
    /// worth storing the rows only if many are skipped: a region stops once nothing reads it.
    pub fn limit(&self, limit: &WholeLimit, reader: Reader) -> Option<(Vec<Operator>, Operator)> {
        let region = fusable_region(limit.input)?;
        let is_wanted = reader == Reader::Gpu || limit.limit.skip >= self.batch_size;
        if !(is_wanted && region.is_rescannable() && region.may_stop_early()) {
            return None;
        }
        let below = limit.row_operators.iter().map(|plan| {
            let whole = plan.fetch().map_or(Some(Arc::clone(plan)), |_| plan.with_fetch(None))?;
            self.row_operator(&whole).filter(Operator::may_stop_early)
        });
        let (below, operator) = (below.collect::<Option<_>>()?, limit.translate());
        check_fits(self.gpu, &operator, limit.input, false).ok()?;
        Some((below, operator))
    }

    /// Whether the CPU would sort its rows before two more stages had run.
    fn is_small(&self, plan: &PlanRef) -> bool {
        as_gpu_node(plan.as_ref()).is_some_and(|top| {
            top.region.host_inputs().is_empty() && top.max_rows() <= self.batch_size as f64
        })
    }

    /// Whether it is a Parquet scan that the GPU can decode, under filters and projections that it can run.
    fn reads_parquet(&self, mut plan: &PlanRef) -> bool {
        while self.row_operator(plan).is_some() {
            plan = skip_exchanges_and_sorts(plan.children()[0]);
        }
        parquet::translate(plan, self.config).is_some()
    }
}
