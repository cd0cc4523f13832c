//! Gives each column an id, and has expressions name columns by id instead of by position.

use super::bound_plan::{BoundPlan, Shared, exactly};
use super::cardinality::DEFAULT_DISTINCT;
use super::columns::{Columns, id_of};
use crate::column::Type;
use crate::ir::{
    Expr, Grouping, Interval, Join, Node, Op, Plan, PrimitiveAggregate, Scan, WindowColumn,
};

/// A plan, and a reference to the column at each position of its output.
type Bound = (BoundPlan, Vec<Expr>);

pub fn bind(Plan { node, inputs, counted_operators, class }: Plan, columns: &mut Columns) -> Bound {
    let inputs: Vec<_> = inputs.into_iter().map(|input| bind(input, columns)).collect();
    let (mut plan, output) = bind_node(node, inputs, columns);
    plan.counted_operators.extend(counted_operators);
    if let Some(class) = class {
        plan.shared = Some(Shared { class, output: output.iter().map(id_of).collect() });
    }
    (plan, output)
}

fn bind_node(mut node: Node, inputs: Vec<Bound>, columns: &mut Columns) -> Bound {
    match node {
        Node::Join(join) => return bind_join(join, exactly(inputs), columns),
        Node::Union(lists) => return bind_union(&lists, inputs, columns),
        _ => {}
    }
    let (inputs, outputs): (Vec<_>, Vec<_>) = inputs.into_iter().unzip();
    let mut output = outputs.concat();
    node.exprs_mut().into_iter().for_each(|expr| *expr = expr.bind(&output));
    let new = match &node {
        Node::Project(exprs) => {
            let [input] = exactly(inputs);
            return project(input, exprs.clone(), columns);
        }
        Node::Scan(scan) => scan_columns(scan, columns),
        Node::Expand(ids) => vec![columns.add(Type::U64, None, ids.len() as f64).expr.clone()],
        Node::Aggregate(grouping) => {
            output.clear();
            aggregate_columns(grouping, inputs[0].estimate.size.rows, columns)
        }
        Node::Window(window) => {
            let rows = inputs[0].estimate.size.rows;
            let add = |column: &WindowColumn| {
                let range =
                    if let WindowColumn::Value(it) = column { it.properties.range } else { None };
                columns.add(column.ty(), range, rows).expr.clone()
            };
            window.columns.iter().map(add).collect()
        }
        Node::Filter(_) | Node::TopK(_) | Node::Sort(_) | Node::Join(_) | Node::Union(_) => {
            Vec::new()
        }
    };
    let plan = BoundPlan::new(node, inputs, new.iter().map(id_of).collect(), columns);
    (plan, [output, new].concat())
}

/// Needs a node only for those of `exprs` that are not plain columns.
fn project(input: BoundPlan, mut exprs: Vec<Expr>, columns: &mut Columns) -> Bound {
    let (mut computed, mut new_ids) = (Vec::new(), Vec::new());
    for expr in exprs.iter_mut().filter(|expr| expr.as_column().is_none()) {
        let new = columns.add(expr.ty, expr.properties.range, columns.distinct(expr)).expr.clone();
        new_ids.push(id_of(&new));
        computed.push(std::mem::replace(expr, new));
    }
    if computed.is_empty() {
        return (input, exprs);
    }
    (BoundPlan::new(Node::Project(computed), vec![input], new_ids, columns), exprs)
}

fn bind_join(mut join: Join, sides: [Bound; 2], columns: &mut Columns) -> Bound {
    let [(build, build_output), (probe, probe_output)] = sides;
    let mut with_keys = |side, output: &[Expr], keys: &mut Vec<Expr>| {
        let (side, plain) = project(side, keys.iter().map(|k| k.bind(output)).collect(), columns);
        *keys = plain;
        side
    };
    let build = with_keys(build, &build_output, &mut join.build_keys);
    let probe = with_keys(probe, &probe_output, &mut join.probe_keys);
    join.filter =
        join.filter.map(|filter| filter.bind(&[&build_output[..], &probe_output].concat()));

    let layout = join.layout();
    let added = layout.added.iter().map(|&ty| columns.add(ty, None, 2.0).expr.clone());
    let added: Vec<_> = added.collect();
    let new_ids = added.iter().map(id_of).collect();
    let plan = BoundPlan::new(Node::Join(join), vec![build, probe], new_ids, columns);
    (plan, layout.arrange(build_output, probe_output, added))
}

fn bind_union(lists: &[Vec<Expr>], inputs: Vec<Bound>, columns: &mut Columns) -> Bound {
    let bound = lists.iter().zip(inputs).map(|(list, (input, output))| {
        project(input, list.iter().map(|column| column.bind(&output)).collect(), columns)
    });
    let (inputs, lists): (Vec<_>, Vec<_>) = bound.unzip();
    let sources = |at: usize| Vec::from_iter(lists.iter().map(|list| id_of(&list[at])));
    let new = Vec::from_iter((0..lists[0].len()).map(|at| columns.add_union(&sources(at))));
    let new_ids = new.iter().map(id_of).collect();
    (BoundPlan::new(Node::Union(lists), inputs, new_ids, columns), new)
}

fn scan_columns(scan: &Scan, columns: &mut Columns) -> Vec<Expr> {
    let add = |(at, read): (usize, &Expr)| {
        let statistics = scan.statistics.as_ref().map(|all| &all[at]);
        let range = statistics.and_then(|known| known.range.as_ref()).map(Interval::from);
        let counted = statistics.map(|known| known.distinct).or_else(|| *scan.distinct.get(at)?);
        let distinct = counted.map_or(DEFAULT_DISTINCT, |distinct| distinct as f64);
        let column = columns.add(read.ty, range, distinct);
        column.is_counted = counted.is_some();
        column.table_rows = scan.rows.map_or(distinct, |rows| rows as f64);
        if let Op::Cached(resident) = &read.op {
            column.resident = Some(resident.clone());
        }
        column.expr.clone()
    };
    scan.columns.iter().enumerate().map(add).collect()
}

fn aggregate_columns(grouping: &Grouping, input_rows: f64, columns: &mut Columns) -> Vec<Expr> {
    use PrimitiveAggregate::*;
    let groups = columns.groups(grouping, input_rows);
    let like = |value: &Expr| (value.ty, value.properties.range, columns.distinct(value));
    // A default group's key may lie outside the range of the rows' keys.
    let has_defaults = !grouping.default_groups.is_empty();
    let keys = grouping.keys.iter().map(like);
    let keys = keys.map(|(ty, range, distinct)| (ty, range.filter(|_| !has_defaults), distinct));
    let aggregates = grouping.aggregates.iter().map(|aggregate| match aggregate {
        CountRows | Count(_) => (Type::I64, Some(Interval::new(0, i64::MAX.into())), groups),
        Sum(value) => {
            let range = value.properties.range.and_then(|range| range.summed(u64::MAX));
            (value.ty, range.filter(|range| range.fits(value.ty)), groups)
        }
        Min(value) | Max(value) | FirstOrLast { value, .. } => like(value),
        BitAnd(_) | BitOr(_) | BitXor(_) => (Type::U64, None, groups),
        Deviations { .. } => (Type::F64, None, groups),
    });
    let new: Vec<_> = keys.chain(aggregates).collect();
    new.into_iter().map(|(ty, range, n)| columns.add(ty, range, n).expr.clone()).collect()
}
