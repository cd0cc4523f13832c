//! Implements `ExecutionPlan` for the public types, each of which is a name for a `GpuNode`.

/// Declares a type for each kind of operator, which is told by the pattern of its main IR node.
/// `into_plan` wraps a node in its type, and `as_gpu_node` finds it there again, or else asks the function
/// that is given after `=> else`.
macro_rules! plan_nodes {
    ($($(#[$doc:meta])* $name:ident for $main_node:pat $(if $guard:expr)?,)* $(=> else $other:path)?) => {
        $(
            $(#[$doc])*
            #[derive(Debug)]
            pub struct $name(Arc<GpuNode>);
        )*

        fn into_plan(node: GpuNode) -> PlanRef {
            match node.region.operator.main_node() {
                $($main_node $(if $guard)? => Arc::new($name(node.into())),)*
                other => unreachable!("no operator here has {other:?} as its main node"),
            }
        }

        pub fn as_gpu_node(plan: &dyn ExecutionPlan) -> Option<&Arc<GpuNode>> {
            None$(.or_else(|| plan.downcast_ref::<$name>().map(|exec| &exec.0)))*$(.or_else(|| $other(plan)))?
        }

        $(const _: () = {
            use std::fmt;

            use datafusion::common::Statistics;
            use datafusion::common::tree_node::TreeNodeRecursion;
            use datafusion::execution::{SendableRecordBatchStream, TaskContext};
            use datafusion::physical_plan::metrics::MetricsSet;
            use datafusion::physical_plan::statistics::StatisticsArgs;
            use datafusion::physical_plan::{
                DisplayAs, DisplayFormatType, PhysicalExpr, PlanProperties, apply_expression_roots,
            };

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

                fn children(&self) -> Vec<&PlanRef> {
                    self.0.children.iter().collect()
                }

                fn benefits_from_input_partitioning(&self) -> Vec<bool> {
                    vec![false; self.0.children.len()]
                }

                fn apply_expressions(
                    &self,
                    visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
                ) -> Result<TreeNodeRecursion> {
                    apply_expression_roots(&self.0.region.operator.expressions, visit)
                }

                // `replace_children` and `reset_state` both end here.
                fn with_new_children(
                    self: Arc<Self>,
                    children: Vec<PlanRef>,
                ) -> Result<PlanRef> {
                    self.0.with_children(children, as_gpu_node).map(into_plan)
                }

                fn execute(
                    &self,
                    partition: usize,
                    context: Arc<TaskContext>,
                ) -> Result<SendableRecordBatchStream> {
                    self.0.execute(partition, context)
                }

                fn statistics_from_inputs(
                    &self,
                    _: &[Arc<Statistics>],
                    args: &StatisticsArgs,
                ) -> Result<Arc<Statistics>> {
                    Ok(Arc::new(self.0.statistics(args.partition())))
                }

                fn metrics(&self) -> Option<MetricsSet> {
                    Some(self.0.metrics())
                }
            }
        };)*
    };
}
pub(crate) use plan_nodes;
