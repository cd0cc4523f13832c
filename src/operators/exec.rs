//! The public plan nodes: one named type for each kind of [`GpuNode`].

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Statistics, assert_eq_or_internal_err};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
    apply_expression_roots,
};

use super::{GpuNode, scan};
use crate::ir::Node;

macro_rules! plan_nodes {
    ($($(#[$doc:meta])* $name:ident for $first_node:pat,)*) => {
        $(
            $(#[$doc])*
            #[derive(Debug)]
            pub struct $name(pub(crate) GpuNode);

            impl DisplayAs for $name {
                fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
                    self.0.display(self.name(), format, f)
                }
            }

            impl ExecutionPlan for $name {
                fn name(&self) -> &str {
                    stringify!($name)
                }

                fn properties(&self) -> &Arc<PlanProperties> {
                    &self.0.properties
                }

                fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
                    self.0.inputs.iter().collect()
                }

                fn benefits_from_input_partitioning(&self) -> Vec<bool> {
                    vec![false; self.0.inputs.len()]
                }

                fn apply_expressions(
                    &self,
                    visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
                ) -> Result<TreeNodeRecursion> {
                    apply_expression_roots(&self.0.operator.expressions, visit)
                }

                // `replace_children` and `reset_state` both end here.
                fn with_new_children(
                    self: Arc<Self>,
                    children: Vec<Arc<dyn ExecutionPlan>>,
                ) -> Result<Arc<dyn ExecutionPlan>> {
                    self.0.with_inputs(children)
                }

                fn execute(
                    &self,
                    partition: usize,
                    context: Arc<TaskContext>,
                ) -> Result<SendableRecordBatchStream> {
                    self.0.execute(partition, context)
                }

                fn statistics_from_inputs(&self, _: &[Arc<Statistics>], args: &StatisticsArgs) -> Result<Arc<Statistics>> {
                    Ok(Arc::new(match (&self.0.operator.nodes[0], args.partition()) {
                        (Node::Scan(node), None) => scan::statistics(node, &self.schema()),
                        _ => Statistics::new_unknown(&self.schema()),
                    }))
                }

                fn metrics(&self) -> Option<MetricsSet> {
                    Some(self.0.metrics.clone_inner())
                }
            }
        )*

        impl GpuNode {
            pub(crate) fn into_plan(self) -> Arc<dyn ExecutionPlan> {
                match self.operator.nodes[0] {
                    $($first_node => Arc::new($name(self)),)*
                }
            }

            /// `None` for a CPU operator.
            pub(crate) fn of(plan: &dyn ExecutionPlan) -> Option<&Self> {
                None$(.or_else(|| plan.downcast_ref::<$name>().map(|exec| &exec.0)))*
            }
        }
    };
}

plan_nodes! {
    /// A hash aggregate on the GPU. The rule makes DataFusion's partial, repartition and final
    /// steps into one where it can.
    ///
    /// ```text
    /// input -> find the key's group -> accumulate  ||  groups -> finish -> parent
    /// ```
    GpuAggregateExec for Node::Aggregate(_) | Node::Repeat(_),

    /// A hash join on the GPU. The first child builds, and the second streams past it.
    ///
    /// ```text
    /// left -> store -> index  ||  right -> probe -> parent  ||  unmatched left rows -> parent
    /// ```
    GpuHashJoinExec for Node::Join(_),

    /// A filter, fused into the kernel of a neighbouring GPU operator.
    GpuFilterExec for Node::Filter(_),

    /// A projection, fused into the kernel of a neighbouring GPU operator.
    GpuProjectionExec for Node::Project(_),

    /// Reads a table that is cached on the GPU. Its rows reach the host only for a CPU operator.
    GpuScanExec for Node::Scan(_),

    /// Drops nearly all the rows that a sort with a limit, above it, would drop.
    GpuTopKExec for Node::TopK(_),
}

impl GpuNode {
    fn display(
        &self,
        name: &str,
        format: DisplayFormatType,
        f: &mut fmt::Formatter,
    ) -> fmt::Result {
        let details = self.operator.details.iter().map(|(name, value)| value.show(name, format));
        let details: Vec<_> = details.flatten().collect();
        match format {
            DisplayFormatType::TreeRender => f.write_str(&details.join("\n")),
            _ => write!(f, "{name}: {}", details.join(", ")),
        }
    }

    /// The expressions address columns by position and type, so the schemas must not change.
    fn with_inputs(&self, inputs: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        let types = |plans: &[Arc<dyn ExecutionPlan>]| -> Vec<Vec<_>> {
            let of_plan = |plan: &Arc<dyn ExecutionPlan>| {
                plan.schema().fields().iter().map(|field| field.data_type().clone()).collect()
            };
            plans.iter().map(of_plan).collect()
        };
        assert_eq_or_internal_err!(types(&inputs), types(&self.inputs), "a GPU operator's inputs");
        let (operator, properties) = (Arc::clone(&self.operator), Arc::clone(&self.properties));
        Ok(Self::new(self.gpu.clone(), operator, inputs, properties).into_plan())
    }
}
