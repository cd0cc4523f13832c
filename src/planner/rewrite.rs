//! The pass that puts GPU operators in the place of DataFusion's.
//!
//! Each join, aggregate or window that the GPU can run starts a region, as does a Parquet scan that is
//! sorted, or of which a filter keeps little. The region then grows down over the filters and projections
//! that feed it, and up over those that read it, and over a sort or a limit.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::{ExecutionPlanProperties, replace_children_if_necessary};

use super::fallback::Fallbacks;
use super::host_columns::Translated;
use super::limit::WholeLimit;
use super::nodes::{GpuTopKExec, fusable_region, gpu_plan};
use super::physical::{is_offloadable, skip_exchanges_and_sorts, skip_round_robin};
use super::policy::{Policy, Reader};
use super::required_properties::{RequiredProperties, gpu_properties};
use super::row_filters::RowFilters;
use super::sort::WholeSort;
use super::{offload_cost, parquet, row_operators, short_circuit};
use crate::Gpu;
use crate::operators::{GpuConfig, GpuMode, GpuParquetScanExec, Operator, PlanRef, Region};
use crate::runtime::ParquetScan;

pub struct Rewriter<'a> {
    policy: Policy<'a>,
    row_filters: RowFilters,
    fallbacks: &'a mut Fallbacks,
    pub replacements: Replacements,
}

impl<'a> Rewriter<'a> {
    pub fn new(
        gpu: &'a Gpu,
        config: &'a GpuConfig,
        options: &ConfigOptions,
        plan: &'a PlanRef,
        fallbacks: &'a mut Fallbacks,
    ) -> Self {
        let (policy, row_filters) =
            (Policy::new(gpu, config, options, plan), RowFilters::find(plan));
        Self { policy, row_filters, fallbacks, replacements: Replacements::default() }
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
            match self.policy.translate(plan, reader, required) {
                Ok(translated) => {
                    let offloaded = self.offload(plan, translated, required)?;
                    return Ok(self.fuse_limit(&offloaded, reader).unwrap_or(offloaded));
                }
                Err(reason) => self.fallbacks.add(plan, &reason),
            }
        }
        if required.is_none()
            && !self.policy.may_exit_early(plan)
            && offload_cost::is_selective_scan(plan, self.policy.config)
            && self.policy.row_operator(plan).is_some()
        {
            return self.fuse_below(reader, plan, false);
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
        self.fuse_limit(&kept, reader).map_or_else(|| self.fuse_sort(&kept, reader), Ok)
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
            let input = match &columns.input {
                input if is_order_sensitive || columns.needs_order => {
                    let input = skip_round_robin(input);
                    self.rewrite(input, RequiredProperties::of_root(input))?
                }
                // The CPU has work to do there, and needs its partitions.
                input if !columns.is_empty() => {
                    self.rewrite(input, RequiredProperties::order_if(needs_order))?
                }
                input => self.fuse_below(Reader::Gpu, input, needs_order)?,
            };
            columns.add_to(input)
        });
        let inputs = inputs.collect::<Result<_>>()?;
        required.restore(self.replace(plan, operator, inputs, keeps_order), plan)
    }

    /// Rewrites what a region starts with or reads: drops its exchanges, and fuses its filters,
    /// projections and unions. The `reader` is that of `plan` itself.
    pub fn fuse_below(
        &mut self,
        reader: Reader,
        plan: &PlanRef,
        keeps_order: bool,
    ) -> Result<PlanRef> {
        let keeps_order = keeps_order && !plan.is::<CoalescePartitionsExec>();
        let plan = if keeps_order { plan } else { skip_exchanges_and_sorts(plan) };
        if let Some(scan) = parquet::translate(plan, self.policy.config) {
            return self.offload_scan(plan, scan, keeps_order);
        }
        if !keeps_order && let Some(operator) = self.policy.union(plan) {
            let inputs =
                plan.children().into_iter().map(|input| self.fuse_below(reader, input, false));
            let inputs = inputs.collect::<Result<_>>()?;
            return Ok(self.replace(plan, operator, inputs, false));
        }
        let stays = self.policy.config.mode == GpuMode::Auto
            && offload_cost::is_better_on_cpu(plan, self.policy.config);
        if !stays && let Some(operator) = self.policy.row_operator(plan) {
            let input = self.fuse_below(reader, plan.children()[0], keeps_order)?;
            return Ok(self.replace(plan, operator, vec![input], keeps_order));
        }
        self.rewrite_for(reader, plan, RequiredProperties::order_if(keeps_order))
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
            && let Some(operator) = self.policy.row_operator(&projection)
        {
            self.row_filters.add(projection.children()[0], scan.row_filter);
            let columns = self.fuse_below(Reader::Gpu, projection.children()[0], keeps_order)?;
            return Ok(self.replace(plan, operator, vec![columns], keeps_order));
        }
        Ok(self.replacements.add(plan, Arc::new(GpuParquetScanExec::new(scan, Arc::clone(plan)))))
    }

    fn fuse_above(&mut self, plan: &PlanRef, input: &PlanRef) -> Option<PlanRef> {
        fusable_region(input)?;
        let operator = self.policy.row_operator(plan)?;
        let keeps_order = input.output_ordering().is_some();
        // Rows that wait for their strings lose their place, and the host would sort them again.
        (!keeps_order || !operator.makes_text())
            .then(|| self.replace(plan, operator, vec![Arc::clone(input)], keeps_order))
    }

    /// Returns `plan` itself unless it is a sort that moves. Its input has been rewritten.
    fn fuse_sort(&mut self, plan: &PlanRef, reader: Reader) -> Result<PlanRef> {
        let Some(sort) = WholeSort::of(plan).filter(|sort| self.policy.wants_sort(sort, reader))
        else {
            return Ok(Arc::clone(plan));
        };
        let translated =
            self.policy.sort(&sort).inspect_err(|reason| self.fallbacks.add(plan, reason));
        let Ok((operator, projection)) = translated else { return Ok(Arc::clone(plan)) };
        let input = match fusable_region(sort.input) {
            Some(_) => Arc::clone(sort.input),
            None => self.fuse_below(Reader::Gpu, sort.input, false)?,
        };
        let Some(projection) = projection else {
            return Ok(self.replace(plan, operator, vec![input], true));
        };
        let sorted = self.replace(&sort.to_plan(), operator, vec![input], true);
        Ok(self.replace(plan, projection, vec![sorted], true))
    }

    /// `None` unless `plan` is a limit that moves. Its input has been rewritten.
    fn fuse_limit(&mut self, plan: &PlanRef, reader: Reader) -> Option<PlanRef> {
        let limit = WholeLimit::of(plan)?;
        let (below, operator) = self.policy.limit(&limit, reader)?;
        let mut input = Arc::clone(limit.input);
        for (original, operator) in limit.row_operators.into_iter().zip(below) {
            input = self.replace(original, operator, vec![input], true);
        }
        Some(self.replace(plan, operator, vec![input], true))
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
        self.replacements.add(original, gpu_plan(self.policy.gpu, operator, inputs, properties))
    }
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
