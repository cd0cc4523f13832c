//! Translates a `WindowAggExec` or a `BoundedWindowAggExec`.

mod call;
mod keys;

use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;

use self::call::Call;
pub use self::keys::{WindowKeys, window_calls};
use super::host_columns::{HostColumns, Translated};
use super::physical::partitions;
use super::row_operators::Projection;
use crate::column::value_type;
use crate::functions::window::Over;
use crate::functions::window::positions::RunsBy;
use crate::functions::{Supported, Typed, refuse};
use crate::ir::{Node, Ranking, SortKey, Window};
use crate::operators::{Detail, Operator, PlanRef};

pub fn translate(plan: &PlanRef, keeps_order: bool) -> Supported<Translated> {
    let (Some(exprs @ [first, ..]), Some(keys)) = (window_calls(plan), WindowKeys::of(plan)) else {
        refuse!("it has no GPU implementation");
    };
    if exprs
        .iter()
        .any(|it| it.partition_by() != first.partition_by() || it.order_by() != first.order_by())
    {
        refuse!("its functions have different keys");
    }
    let calls =
        exprs.iter().map(|expr| Call::new(expr.as_ref(), plan)).collect::<Supported<Vec<_>>>()?;
    let is_unsorted = keys.all[..keys.of_peers].iter().all(|key| key.expr.is::<Literal>());
    if is_unsorted && calls.iter().any(Call::depends_on_order) {
        refuse!("with no ORDER BY, it goes by the order that its rows come in");
    }

    if has_limit_in_each_partition(plan) {
        refuse!("a limit has been pushed below it, which needs each partition to itself");
    }

    let mut input = HostColumns::new(skip_sorts(plan.children()[0]))?;
    input.needs_order = keeps_order && is_unsorted && !input.input.is::<CoalescePartitionsExec>();
    let mut output = input.read_all()?;
    let sort_keys =
        keys.all.iter().map(|key| input.sort_key(key)).collect::<Supported<Vec<_>>>()?;
    let each_call = calls
        .iter()
        .map(|call| call.arguments.iter().map(|it| input.on_device_or_host(it)).collect());
    let args: Vec<Vec<_>> = each_call.collect::<Supported<_>>()?;

    let mut projection = Projection(input.columns());
    let sort_keys =
        sort_keys.into_iter().map(|key| SortKey { value: projection.add(key.value), ..key });
    let sort_keys = Vec::from_iter(sort_keys);
    let args =
        args.into_iter().map(|args| Vec::from_iter(args.into_iter().map(|it| projection.add(it))));
    let args = Vec::from_iter(args);

    let mut over =
        Over { partitions: RunsBy(keys.of_partitions), peers: RunsBy(keys.of_peers), key: None };
    if let [key] = first.order_by() {
        let at = keys.all.iter().position(|it| it.expr.eq(&key.expr)).expect("it is a key");
        let data_type = value_type(&key.expr.data_type(&input.input.schema())?).clone();
        over.key = Some((Typed { expr: sort_keys[at].value.clone(), data_type }, key.options));
    }
    let are_dense = calls.iter().map(Call::is_dense_rank).collect::<Option<Vec<_>>>();
    let ranking = are_dense.map(|are_dense| Ranking {
        partition_keys: keys.of_partitions,
        peer_keys: keys.of_peers,
        is_dense: are_dense.contains(&true),
        max_rank: None,
    });
    let mut window = Window { keeps_order, ranking, ..Window::new(projection.0.len(), sort_keys) };
    for (call, args) in calls.iter().zip(args) {
        output.push(call.add_to(&mut window, &over, args)?);
    }

    let names = |keys: &[_]| Detail::Names(keys.iter().map(ToString::to_string).collect());
    let partition_by =
        Detail::Names(first.partition_by().iter().map(ToString::to_string).collect());
    let mut details = vec![
        ("partition_by", partition_by),
        ("order_by", names(first.order_by())),
        ("wdw", Detail::Names(exprs.iter().map(|expr| expr.name().into()).collect())),
    ];
    details.extend(keeps_order.then(|| ("keeps_order", Detail::text(true))));
    let arguments = calls.into_iter().flat_map(|call| call.arguments);
    let operator = Operator {
        nodes: vec![Node::Project(projection.0), Node::Window(window), Node::Project(output)],
        details,
        expressions: keys.all.into_iter().map(|key| key.expr).chain(arguments).collect(),
        ..Operator::default()
    };
    Ok((operator, vec![input]))
}

fn has_limit_in_each_partition(mut plan: &PlanRef) -> bool {
    while let (None, &[input]) = (plan.fetch(), &plan.children()[..]) {
        plan = input;
    }
    plan.fetch().is_some() && partitions(plan) > 1
}

/// The exchanges below them stay, in case the CPU has columns to compute.
fn skip_sorts(mut plan: &PlanRef) -> &PlanRef {
    while (plan.is::<SortExec>() || plan.is::<SortPreservingMergeExec>()) && plan.fetch().is_none()
    {
        plan = plan.children()[0];
    }
    plan
}
