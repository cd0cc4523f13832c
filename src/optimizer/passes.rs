//! The optimizer's passes, in order.

use super::bind::bind;
use super::bound_plan::BoundPlan;
use super::builder::ProgramBuilder;
use super::columns::{Columns, id_of};
use super::dictionary_filters::precompute_dictionary_filters;
use super::join_method::CostModel;
use super::join_order::order_joins;
use super::join_pushdown::push_down_joins;
use super::lower::lower;
use super::runtime_filters::add_runtime_filters;
use crate::ir::{Node, Plan, Program};

pub struct Optimized {
    pub program: Program,
    /// The joins as they will run, each as `method(build side, probe side)` over the names of the
    /// scans: `hash(direct(nation, supplier), lineitem)`. `None` if there is no join.
    pub join_order: Option<String>,
}

/// Makes the program that sends the plan's rows to the host. Perfect hash tables cannot spill, so
/// together they take at most `memory` bytes.
pub fn optimize(plan: Plan, memory: usize) -> Optimized {
    let mut columns = Columns::default();
    let (plan, output) = bind(plan, &mut columns);
    let needed = output.iter().map(id_of).collect();

    let plan = push_down_joins(plan, &columns);
    let mut model = CostModel { columns: &columns, memory, reserved: 0 };
    let plan = order_joins(plan, &needed, &mut model);
    let mut builder = ProgramBuilder::new(memory, model.reserved);
    let plan = add_runtime_filters(plan, &columns, &mut builder);

    let join_order = has_join(&plan).then(|| describe_joins(&plan));
    lower(plan, &output, &columns, &mut builder);
    precompute_dictionary_filters(&mut builder);
    Optimized { program: builder.program, join_order }
}

fn has_join(plan: &BoundPlan) -> bool {
    plan.strategy.is_some() || plan.inputs.iter().any(has_join)
}

fn describe_joins(plan: &BoundPlan) -> String {
    let inputs = Vec::from_iter(plan.inputs.iter().map(describe_joins)).join(", ");
    match (&plan.node, &plan.strategy) {
        (Node::Scan(scan), _) => scan.name.clone(),
        (_, Some(strategy)) => format!("{}({inputs})", strategy.method.name()),
        _ => inputs,
    }
}
