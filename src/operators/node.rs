//! A GPU operator as a node of DataFusion's plan.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};
use std::{fmt, mem};

use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics, assert_eq_or_internal_err, exec_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan, PlanProperties};
use parking_lot::Mutex;

use super::config::GpuConfig;
use super::operator::{Detail, Operator};
use super::region::{Input, PlanRef, Region};
use super::region_plan::{RegionPlan, max_rows};
use crate::Gpu;
use crate::ir::{Node, Scan};
use crate::runtime::{self, GpuKernels, RunInputs};

/// Finds the node inside one of the types that `plan_nodes!` declares.
type Downcast = fn(&dyn ExecutionPlan) -> Option<&Arc<GpuNode>>;

/// Reads all partitions of its inputs, and spreads its rows over its own partitions at will.
#[derive(derive_more::Debug)]
#[debug("{{ details: {:?}, inputs: {children:?} }}", region.operator.details)]
pub struct GpuNode {
    pub region: Arc<Region>,
    pub children: Vec<PlanRef>,
    pub properties: Arc<PlanProperties>,
    plans: Arc<Plans>,
    /// Whether its parent runs it, and shows its joins.
    is_fused: AtomicBool,
    counts_rows: AtomicBool,
    /// The partitions of the current run that no one has asked for yet.
    unclaimed: Mutex<Vec<Option<SendableRecordBatchStream>>>,
}

/// Shared with the copies that DataFusion makes of a node, if they would be planned alike. A plan is
/// made when it is first needed, so that it goes by the device memory that is free by then.
#[derive(Default)]
struct Plans {
    plain: OnceLock<RegionPlan>,
    /// For `EXPLAIN ANALYZE`, since counting rows takes other kernels.
    counting: OnceLock<RegionPlan>,
    /// The top nodes of all the query's regions, until one of them has compiled for all.
    query: OnceLock<Arc<Mutex<Vec<Weak<GpuNode>>>>>,
}

impl GpuNode {
    /// Fuses with each child that can pass its rows on the device.
    pub fn new(
        gpu: &Gpu,
        operator: Arc<Operator>,
        children: Vec<PlanRef>,
        properties: Arc<PlanProperties>,
        downcast: Downcast,
    ) -> Self {
        let fuses = |input: &Region| input.is_fusable() && input.gpu.is(gpu);
        let inputs = children.iter().map(|child| match downcast(child.as_ref()) {
            Some(node) if fuses(&node.region) && !operator.needs_row_ids() => {
                node.is_fused.store(true, Relaxed);
                Input::Fused(Arc::clone(&node.region))
            }
            _ => Input::Host(Arc::clone(child)),
        });
        let inputs = inputs.collect();
        let (metrics, plans, is_fused, counts_rows, unclaimed) = Default::default();
        let region = Arc::new(Region { gpu: gpu.clone(), operator, inputs, metrics });
        Self { region, children, properties, plans, is_fused, counts_rows, unclaimed }
    }

    /// The expressions address columns by position and type, so the schemas must not change.
    pub fn with_children(&self, children: Vec<PlanRef>, downcast: Downcast) -> Result<Self> {
        let types = |plan: &PlanRef| {
            Vec::from_iter(plan.schema().fields().iter().map(|field| field.data_type().clone()))
        };
        let [new, old] =
            [&children, &self.children].map(|all| Vec::from_iter(all.iter().map(types)));
        assert_eq_or_internal_err!(new, old, "a GPU operator's inputs");
        let (Region { gpu, operator, .. }, properties) = (&*self.region, self.properties.clone());
        let mut copy = Self::new(gpu, Arc::clone(operator), children, properties, downcast);
        if copy.region.plans_like(&self.region) {
            copy.plans = Arc::clone(&self.plans);
        }
        Ok(copy)
    }

    /// The same operator and region, which promises something else of its partitions.
    pub fn with_properties(&self, properties: Arc<PlanProperties>) -> Self {
        let (region, plans) = (Arc::clone(&self.region), Arc::clone(&self.plans));
        let (is_fused, counts_rows, unclaimed) = Default::default();
        let children = self.children.clone();
        Self { region, children, properties, plans, is_fused, counts_rows, unclaimed }
    }

    /// About the most rows that its region gives.
    pub fn max_rows(&self) -> f64 {
        max_rows(&self.region)
    }

    pub fn count_rows(&self) {
        self.counts_rows.store(true, Relaxed);
    }

    /// Lets the first of these regions to need the compiler compile for all, which may be waiting
    /// for its result.
    pub fn compile_together(tops: &[&Arc<Self>]) {
        let all = Arc::new(Mutex::new(tops.iter().copied().map(Arc::downgrade).collect()));
        for top in tops {
            top.plans.query.get_or_init(|| Arc::clone(&all));
        }
    }

    pub fn kernel_sources(&self, kernels: GpuKernels) -> Vec<String> {
        self.plan().executable.sources(kernels)
    }

    fn plan(&self) -> &RegionPlan {
        let counts_rows = self.counts_rows.load(Relaxed);
        let plan = if counts_rows { &self.plans.counting } else { &self.plans.plain };
        plan.get_or_init(|| RegionPlan::new(&self.region, counts_rows))
    }

    /// The first partition asked for starts the run for all. Another run starts only once all have
    /// been asked for: any row may go to any partition, so two runs' partitions must never mix.
    pub fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let mut unclaimed = self.unclaimed.lock();
        if unclaimed.iter().all(Option::is_none) {
            let executable = Arc::clone(&self.plan().executable);
            let streams = runtime::start(executable, self.run_inputs(&context), context)?;
            *unclaimed = streams.into_iter().map(Some).collect();
        }
        unclaimed.get_mut(partition).and_then(Option::take).ok_or_else(|| {
            exec_datafusion_err!(
                "partition {partition} of a GPU operator is taken or does not exist"
            )
        })
    }

    fn run_inputs(&self, context: &TaskContext) -> RunInputs {
        let (region, members) = (&self.region, self.region.post_order());
        let (gpu, query) = (region.gpu.clone(), self.plans.query.get().cloned());
        let other_sources = move |kernels| {
            let tops = query.map(|tops| mem::take(&mut *tops.lock())).unwrap_or_default();
            let tops = tops.iter().filter_map(Weak::upgrade).filter(|top| top.region.gpu.is(&gpu));
            tops.flat_map(|top| top.kernel_sources(kernels)).collect()
        };
        let dynamic_filters = members.iter().flat_map(|member| &member.operator.dynamic_filter);
        RunInputs {
            inputs: region.input_plans(),
            dynamic_filters: dynamic_filters.cloned().collect(),
            host_filter: region.operator.host_filter.clone(),
            properties: Arc::clone(&self.properties),
            metrics: region.metrics.clone(),
            counted_operators: members.iter().map(|member| member.metrics.clone()).collect(),
            kernels: GpuConfig::of(context.session_config().options()).kernels,
            other_sources: Box::new(other_sources),
        }
    }

    pub fn metrics(&self) -> MetricsSet {
        self.region.metrics.clone_inner()
    }

    /// Only a scan's size. With ranges, DataFusion's plan and so the kernels would depend on literals.
    pub fn statistics(&self, partition: Option<usize>) -> Statistics {
        let schema = self.properties.eq_properties.schema();
        let mut statistics = Statistics::new_unknown(schema);
        if let (Node::Scan(Scan { rows: Some(rows), .. }), None) =
            (&self.region.operator.nodes[0], partition)
        {
            statistics.num_rows = Precision::Exact(*rows);
            statistics.calculate_total_byte_size(schema);
        }
        statistics
    }

    /// The top of a region also shows its joins as they will run, which may differ from the tree.
    pub fn display(
        &self,
        name: &str,
        format: DisplayFormatType,
        f: &mut fmt::Formatter,
    ) -> fmt::Result {
        let details = self.region.operator.details.iter();
        let mut details = Vec::from_iter(details.flat_map(|(key, value)| value.show(key, format)));
        if !self.is_fused.load(Relaxed) && self.region.has_join() {
            let order = Detail::JoinOrder(self.plan().join_order.clone());
            details.extend(order.show("join_order", format));
        }
        match format {
            DisplayFormatType::TreeRender => f.write_str(&details.join("\n")),
            _ => write!(f, "{name}: {}", details.join(", ")),
        }
    }
}
