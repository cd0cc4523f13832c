//! The pass that puts GPU operators in the place of DataFusion's.
//!
//! Each join, aggregate or window that the GPU can run starts a region, as does a Parquet scan that is
//! sorted, or of which a filter keeps little. The region then grows down over the filters and projections
//! that feed it, and up over those that read it, and over a sort.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::{ExecutionPlanProperties, replace_children_if_necessary};

use super::chain_length::TooLong;
use super::early_exit::early_exits;
use super::fallback::Fallbacks;
use super::host_columns::Translated;
use super::nodes::{GpuTopKExec, as_gpu_node, gpu_plan};
use super::physical::{
    check_bounded_inputs, is_nested_loop, is_offloadable, is_window, partitions, plan_may_fail,
    skip_exchanges_and_sorts, skip_round_robin,
};
use super::required_properties::{RequiredProperties, gpu_properties};
use super::row_filters::RowFilters;
use super::sort::WholeSort;
use super::{
    aggregate, join, offload_cost, other_joins, parquet, row_operators, short_circuit, union,
    window,
};
use crate::Gpu;
use crate::functions::{Supported, refuse};
use crate::operators::{GpuConfig, GpuMode, GpuParquetScanExec, Operator, PlanRef, Region};
use crate::runtime::ParquetScan;

/// Where the operator above runs.
#[derive(Clone, Copy, PartialEq)]
enum Reader {
    Cpu,
    Gpu,
}

pub struct Rewriter<'a> {
    gpu: &'a Gpu,
    config: &'a GpuConfig,
    /// Whether `datafusion.optimizer.join_reordering` is on.
    may_reorder: bool,
    batch_size: usize,
    early_exits: Vec<&'a PlanRef>,
    too_long: TooLong,
    row_filters: RowFilters,
    fallbacks: &'a mut Fallbacks,
    pub replacements: Replacements,
}

impl<'a> Rewriter<'a> {
    /// Finds the operators of `plan` that a limit may stop early, those too far down a chain, and the
    /// filters that a scan may apply.
    pub fn new(
        gpu: &'a Gpu,
        config: &'a GpuConfig,
        options: &ConfigOptions,
        plan: &'a PlanRef,
        fallbacks: &'a mut Fallbacks,
    ) -> Self {
        Self {
            gpu,
            config,
            may_reorder: options.optimizer.join_reordering,
            batch_size: options.execution.batch_size.get(),
            early_exits: early_exits(plan),
            too_long: TooLong::find(plan),
            row_filters: RowFilters::find(plan),
            fallbacks,
            replacements: Replacements::default(),
        }
    }

    /// Returns `plan` itself if nothing in it moves.
    pub fn rewrite(&mut self, plan: &PlanRef, required: RequiredProperties) -> Result<PlanRef> {
        self.rewrite_for(Reader::Cpu, plan, required)
    }

    fn rewrite_for(
        &mut self,
        reader: Reader,
        plan: &PlanRef,
        required: RequiredProperties,
    ) -> Result<PlanRef> {
        if is_offloadable(plan) {
            let mut hashed = None;
            match self.translate(plan, reader, required, &mut hashed) {
                Ok(translated) => return self.offload(plan, translated, required),
                Err(reason) => self.fallbacks.add(plan, &reason),
            }
        }
        if required.is_none()
            && !self.may_exit_early(plan)
            && offload_cost::is_selective_scan(plan, self.config)
            && row_operators::translate(plan, &self.too_long).is_some()
        {
            return self.fuse_below(plan, false);
        }
        let children = plan.children().into_iter();
        let children = children.map(|child| self.rewrite(child, required.on_children_of(plan)));
        let mut children: Vec<_> = children.collect::<Result<_>>()?;
        if let [child] = &mut children[..] {
            *child = self.add_top_k(plan, child);
            if let Some(fused) = self.fuse_above(plan, skip_round_robin(child)) {
                return Ok(fused);
            }
        }
        let kept = self.keep_on_cpu(plan, children)?;
        Ok(self.fuse_sort(&kept, reader)?.unwrap_or(kept))
    }

    fn may_exit_early(&self, plan: &PlanRef) -> bool {
        self.early_exits.iter().any(|found| Arc::ptr_eq(found, plan))
    }

    /// `hashed` is for the hash join that a sort-merge join is first turned into.
    fn translate<'p>(
        &self,
        plan: &'p PlanRef,
        reader: Reader,
        required: RequiredProperties,
        hashed: &'p mut Option<HashJoinExec>,
    ) -> Supported<Translated<'p>> {
        check_bounded_inputs(plan.as_ref())?;
        self.too_long.check(plan)?;
        required.check_restorable(plan)?;
        let is_optional = self.config.mode != GpuMode::Require;
        if self.may_exit_early(plan)
            && (is_optional || is_window(plan) || plan_may_fail(plan.as_ref()))
        {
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
            self.translate_join(plan, reader, required, hashed)?
        };
        if operator.sorts() {
            offload_cost::check_sort_fits(self.gpu, inputs[0].input, is_window(plan))?;
        }
        Ok((operator, inputs))
    }

    fn translate_join<'p>(
        &self,
        plan: &'p PlanRef,
        reader: Reader,
        required: RequiredProperties,
        hashed: &'p mut Option<HashJoinExec>,
    ) -> Supported<Translated<'p>> {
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
        if let Some(exec) = plan.downcast_ref::<SortMergeJoinExec>() {
            join::translate(
                hashed.insert(other_joins::as_hash_join(exec)?),
                false,
                self.may_reorder,
            )
        } else if plan.is::<CrossJoinExec>()
            && reader == Reader::Cpu
            && self.config.mode == GpuMode::Auto
        {
            refuse!("it has no filter, and all its rows would be downloaded")
        } else if is_nested_loop(plan) {
            other_joins::nested_loop(plan, self.may_reorder)
        } else {
            refuse!("it has no GPU implementation")
        }
    }

    fn offload(
        &mut self,
        plan: &PlanRef,
        (operator, inputs): Translated,
        required: RequiredProperties,
    ) -> Result<PlanRef> {
        let keeps_order = required.keeps_order(plan);
        let needs_order = keeps_order && !operator.sorts();
        let is_order_sensitive = operator.is_order_sensitive();
        let inputs = inputs.into_iter().map(|columns| {
            let input = match columns.input {
                input if is_order_sensitive || columns.needs_order => {
                    let input = skip_round_robin(input);
                    self.rewrite(input, RequiredProperties::of_root(input))?
                }
                // The CPU has work to do there, and needs its partitions.
                input if !columns.is_empty() => {
                    self.rewrite(input, RequiredProperties::order_if(needs_order))?
                }
                input => self.fuse_below(input, needs_order)?,
            };
            columns.add_to(input)
        });
        let inputs = inputs.collect::<Result<_>>()?;
        required.restore(self.replace(plan, operator, inputs, keeps_order), plan)
    }

    /// Rewrites a GPU operator's input: drops its exchanges, and fuses its filters, projections and unions.
    fn fuse_below(&mut self, plan: &PlanRef, keeps_order: bool) -> Result<PlanRef> {
        let keeps_order = keeps_order && !plan.is::<CoalescePartitionsExec>();
        let plan = if keeps_order { plan } else { skip_exchanges_and_sorts(plan) };
        if let Some(scan) = parquet::translate(plan, self.config) {
            return self.offload_scan(plan, scan, keeps_order);
        }
        // The GPU reads a union's inputs in turn, though a later one may satisfy a limit at once.
        if !keeps_order
            && !self.may_exit_early(plan)
            && self.too_long.check(plan).is_ok()
            && let Some(operator) = union::translate(plan, self.config)
        {
            let inputs = plan.children().into_iter().map(|input| self.fuse_below(input, false));
            let inputs = inputs.collect::<Result<_>>()?;
            return Ok(self.replace(plan, operator, inputs, false));
        }
        let stays =
            self.config.mode == GpuMode::Auto && offload_cost::is_better_on_cpu(plan, self.config);
        if !stays && let Some(operator) = row_operators::translate(plan, &self.too_long) {
            let input = self.fuse_below(plan.children()[0], keeps_order)?;
            return Ok(self.replace(plan, operator, vec![input], keeps_order));
        }
        self.rewrite_for(Reader::Gpu, plan, RequiredProperties::order_if(keeps_order))
    }

    /// The scan's expressions run in the region's kernel if they can, and else on the CPU.
    fn offload_scan(
        &mut self,
        plan: &PlanRef,
        mut scan: ParquetScan,
        keeps_order: bool,
    ) -> Result<PlanRef> {
        scan.row_filter = self.row_filters.of(plan);
        if let Some(projection) = parquet::split_projection(&scan)
            && let Some(operator) = row_operators::translate(&projection, &self.too_long)
        {
            self.row_filters.add(projection.children()[0], scan.row_filter);
            let columns = self.fuse_below(projection.children()[0], keeps_order)?;
            return Ok(self.replace(plan, operator, vec![columns], keeps_order));
        }
        Ok(self.replacements.add(plan, Arc::new(GpuParquetScanExec::new(scan, Arc::clone(plan)))))
    }

    fn fuse_above(&mut self, plan: &PlanRef, input: &PlanRef) -> Option<PlanRef> {
        fusable_region(input)?;
        let operator = row_operators::translate(plan, &self.too_long)?;
        let keeps_order = input.output_ordering().is_some();
        Some(self.replace(plan, operator, vec![Arc::clone(input)], keeps_order))
    }

    /// `None` unless `plan` sorts rows that are on the device, or could be decoded there. Its input
    /// has been rewritten.
    fn fuse_sort(&mut self, plan: &PlanRef, reader: Reader) -> Result<Option<PlanRef>> {
        let Some(sort) = WholeSort::of(plan).filter(|_| self.config.sorts) else { return Ok(None) };
        let region = fusable_region(sort.input);
        // With a limit, the CPU's heap holds few rows, and prunes a scan as it goes.
        let is_suitable = match sort.fetch {
            Some(_) => region.is_some_and(Region::is_rescannable),
            None => region.is_some() || self.reads_parquet(sort.input),
        };
        if !is_suitable
            || reader == Reader::Cpu && self.config.mode == GpuMode::Auto && self.is_small(&sort)
        {
            return Ok(None);
        }
        let fits = || match sort.input.is::<GpuTopKExec>() {
            true => Ok(()),
            false => offload_cost::check_sort_fits(self.gpu, sort.input, sort.fetch.is_none()),
        };
        let projection = sort.projection.map(|it| row_operators::translate(it, &self.too_long));
        let operator = match fits().and_then(|()| sort.translate()) {
            Ok(_) if matches!(projection, Some(None)) => return Ok(None),
            Ok(operator) => operator,
            Err(reason) => {
                self.fallbacks.add(plan, &reason);
                return Ok(None);
            }
        };
        let input = if region.is_some() {
            Arc::clone(sort.input)
        } else {
            self.fuse_below(sort.input, false)?
        };
        Ok(Some(match projection.flatten() {
            None => self.replace(plan, operator, vec![input], true),
            Some(projection) => {
                let sorted = self.replace(&sort.to_plan(), operator, vec![input], true);
                self.replace(plan, projection, vec![sorted], true)
            }
        }))
    }

    /// Whether the CPU would sort the rows before two more stages had run.
    fn is_small(&self, sort: &WholeSort) -> bool {
        sort.input.is::<GpuTopKExec>()
            || as_gpu_node(sort.input.as_ref()).is_some_and(|top| {
                top.region.host_inputs().is_empty() && top.max_rows() <= self.batch_size as f64
            })
    }

    /// Whether it is a Parquet scan that the GPU can decode, under filters and projections that it can run.
    fn reads_parquet(&self, mut plan: &PlanRef) -> bool {
        while row_operators::translate(plan, &self.too_long).is_some() {
            plan = skip_exchanges_and_sorts(plan.children()[0]);
        }
        parquet::translate(plan, self.config).is_some()
    }

    pub fn add_top_k(&mut self, parent: &PlanRef, input: &PlanRef) -> PlanRef {
        if fusable_region(input).is_some_and(Region::is_rescannable)
            && !input.is::<GpuTopKExec>()
            && let Some(operator) = row_operators::top_k(parent)
        {
            let keeps_order = input.output_ordering().is_some();
            return self.replace(input, operator, vec![Arc::clone(input)], keeps_order);
        }
        Arc::clone(input)
    }

    /// If `plan` could fail on the batches that its new children give, it keeps its old ones.
    fn keep_on_cpu(&mut self, plan: &PlanRef, children: Vec<PlanRef>) -> Result<PlanRef> {
        let rewritten = replace_children_if_necessary(Arc::clone(plan), children)?;
        if Arc::ptr_eq(&rewritten, plan) {
            return Ok(rewritten);
        }
        Ok(match short_circuit::operator(rewritten) {
            Ok(operator) => self.replacements.add(plan, operator),
            Err(reason) => {
                self.fallbacks.add_all(plan, is_offloadable, &reason);
                Arc::clone(plan)
            }
        })
    }

    fn replace(
        &mut self,
        original: &PlanRef,
        operator: Operator,
        inputs: Vec<PlanRef>,
        keeps_order: bool,
    ) -> PlanRef {
        let properties = gpu_properties(original.as_ref(), keeps_order);
        self.replacements.add(original, gpu_plan(self.gpu, operator, inputs, properties))
    }
}

fn fusable_region(plan: &PlanRef) -> Option<&Region> {
    as_gpu_node(plan.as_ref()).map(|node| &*node.region).filter(|region| region.is_fusable())
}

/// Which operator of a rewritten plan does the work of which original one.
#[derive(Default)]
pub struct Replacements(Vec<(PlanRef, PlanRef)>);

impl Replacements {
    /// Returns `replacement`.
    fn add(&mut self, original: &PlanRef, replacement: PlanRef) -> PlanRef {
        self.0.push((Arc::clone(original), Arc::clone(&replacement)));
        replacement
    }

    /// `original` itself if it was kept, or dropped as needless.
    #[cfg(feature = "distributed")]
    pub fn of(&self, original: &PlanRef) -> PlanRef {
        // A replacement may in turn have been replaced, later on.
        self.0.iter().fold(Arc::clone(original), |plan, (old, new)| {
            if Arc::ptr_eq(old, &plan) { Arc::clone(new) } else { plan }
        })
    }
}
