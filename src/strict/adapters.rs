//! What DataFusion's traits ask alike of the rules and the functions here.

use std::sync::{Arc, LazyLock};

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{Signature, Volatility};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;

pub type Plan = Arc<dyn ExecutionPlan>;

/// A named rule that rewrites each operator, from the leaves up.
#[derive(Debug)]
pub struct BottomUpRule(
    pub &'static str,
    pub fn(Plan, &ConfigOptions) -> Result<Transformed<Plan>>,
);

impl PhysicalOptimizerRule for BottomUpRule {
    fn name(&self) -> &str {
        self.0
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        plan.transform_up(|node| self.1(node, options)).data()
    }
}

pub static ANY_ARGUMENTS: LazyLock<Signature> =
    LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));

/// The methods of `AggregateUDFImpl` by which a wrapper takes the names and types of the function
/// in `self.0`. Its result must not depend on the order of the rows.
macro_rules! delegate_names_and_types {
    () => {
        fn schema_name(&self, params: &AggregateFunctionParams) -> Result<String> {
            self.0.schema_name(params)
        }

        fn human_display(&self, params: &AggregateFunctionParams) -> Result<String> {
            self.0.human_display(params)
        }

        fn signature(&self) -> &Signature {
            self.0.signature()
        }

        fn return_type(&self, arg_types: &[DataType]) -> Result<DataType> {
            self.0.return_type(arg_types)
        }

        fn reverse_expr(&self) -> ReversedUDAF {
            ReversedUDAF::Identical
        }

        fn order_sensitivity(&self) -> AggregateOrderSensitivity {
            AggregateOrderSensitivity::Insensitive
        }
    };
}
pub(super) use delegate_names_and_types;
