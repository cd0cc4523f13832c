//! Translates a `HashJoinExec`.

use std::sync::Arc;

use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::joins::utils::JoinFilter;

use super::expr::{Translator, keeps_zeros_apart};
use super::host_columns::HostColumns;
use super::kernel_size::{check_columns, check_keys_and_calls};
use super::row_operators::select;
use super::{dynamic_filter, short_circuit};
use crate::column::unpacked;
use crate::functions::{Supported, check_same_type, refuse};
use crate::ir::{Expr, Join, JoinKind, Keep, Node};
use crate::operators::{Detail, Operator};
use crate::runtime::HostFilter;

pub fn translate(
    exec: &HashJoinExec,
    keeps_order: bool,
    may_reorder: bool,
) -> Supported<(Operator, [HostColumns<'_>; 2])> {
    check_columns(exec.left().schema().fields().len() + exec.right().schema().fields().len())?;
    check_keys_and_calls(exec.on().len())?;
    let (mut left, mut right) = (HostColumns::new(exec.left())?, HostColumns::new(exec.right())?);
    let (mut build_keys, mut probe_keys) = (Vec::new(), Vec::new());
    for (build, probe) in exec.on() {
        let types =
            [build.data_type(&exec.left().schema())?, probe.data_type(&exec.right().schema())?];
        if keeps_zeros_apart(&types[0]) != keeps_zeros_apart(&types[1]) {
            refuse!("a key mixes {} and {}", types[0], types[1]);
        }
        check_same_type(unpacked(&types[0]), unpacked(&types[1]))?;
        build_keys.push(left.join_key(build, &types[0])?);
        probe_keys.push(right.join_key(probe, &types[1])?);
    }

    let sides = [left.read_all()?, right.read_all()?];
    let on_device =
        exec.filter().map(|filter| translate_filter(filter, &sides, left.width())).transpose();
    let on_device =
        on_device.inspect_err(|reason| log::info!("the CPU applies a join's filter: {reason}"));
    let host_filter = exec.filter().filter(|_| on_device.is_err());
    let host_filter = host_filter.map(short_circuit::join_filter).transpose()?;
    let join = Join {
        kind: kind(exec)?,
        build_keys,
        probe_keys,
        filter: on_device.unwrap_or_default(),
        nulls_match: exec.null_equality() == NullEquality::NullEqualsNull,
        keeps_order,
        lists_candidates: host_filter.is_some(),
        // A limit may leave most of the probe side unread.
        may_reorder: may_reorder && exec.fetch().is_none(),
        bounds: None,
    };

    // The columns that the CPU computed go no further. A host filter applies the projection itself.
    let own = |side: usize, width| (0..width).map(|at| Some(sides[side].get(at)?.ty)).collect();
    let (build, probe): (Vec<_>, Vec<_>) = (own(0, left.width()), own(1, right.width()));
    let types = join.layout().arrange(build, probe, join.layout().added.iter().copied().map(Some));
    let columns = (0..).zip(types).filter_map(|(at, ty)| Some(Expr::column(ty?, at))).collect();
    let output = select(columns, exec.projection.as_deref().filter(|_| !join.lists_candidates));
    let filter = exec.filter().map(|filter| Arc::clone(filter.expression()));

    let mut details = vec![
        ("join_type", Detail::text(exec.join_type())),
        ("on", Detail::KeyPairs(exec.on().into())),
    ];
    details.extend(filter.clone().map(|filter| ("filter", Detail::Expr(filter))));
    details.extend(join.nulls_match.then(|| ("nulls_equal", Detail::text(true))));
    details.extend(keeps_order.then(|| ("keeps_order", Detail::text(true))));
    details.extend(exec.null_aware.then(|| ("null_aware", Detail::text(true))));
    details.extend(join.lists_candidates.then(|| ("filter_on_cpu", Detail::text(true))));
    let keys = exec.on().iter().flat_map(|(build, probe)| [build, probe]).cloned();
    let operator = Operator {
        host_filter: host_filter.map(|filter| HostFilter::new(exec, join.kind, filter).into()),
        dynamic_filter: dynamic_filter::translate(exec)?.map(Arc::new),
        nodes: vec![Node::Join(join), output],
        details,
        expressions: keys.chain(filter).collect(),
    };
    Ok((operator, [left, right]))
}

fn kind(exec: &HashJoinExec) -> Supported<JoinKind> {
    let pairs =
        |unmatched_build, unmatched_probe| JoinKind::Pairs { unmatched_build, unmatched_probe };
    let nulls_differ = exec.null_equality() == NullEquality::NullEqualsNothing;
    Ok(match exec.join_type() {
        JoinType::LeftAnti if exec.null_aware && exec.on().len() == 1 && nulls_differ => {
            JoinKind::NotIn
        }
        other if exec.null_aware => {
            refuse!("this null-aware {other} join has no GPU implementation")
        }
        JoinType::Inner => pairs(false, false),
        JoinType::Left => pairs(true, false),
        JoinType::Right => pairs(false, true),
        JoinType::Full => pairs(true, true),
        JoinType::LeftSemi => JoinKind::BuildRows(Keep::Matched),
        JoinType::LeftAnti => JoinKind::BuildRows(Keep::Unmatched),
        JoinType::LeftMark => JoinKind::BuildRows(Keep::Marked),
        JoinType::RightSemi => JoinKind::ProbeRows(Keep::Matched),
        JoinType::RightAnti => JoinKind::ProbeRows(Keep::Unmatched),
        JoinType::RightMark => JoinKind::ProbeRows(Keep::Marked),
    })
}

/// A filter has a schema of its own. The result is over the `left_width` left columns, then the right.
fn translate_filter(
    filter: &JoinFilter,
    sides: &[Vec<Expr>; 2],
    left_width: usize,
) -> Supported<Expr> {
    let columns = filter.column_indices().iter().map(|column| match column.side {
        JoinSide::Left => Ok(sides[0][column.index].clone()),
        JoinSide::Right => Ok(Expr::column(sides[1][column.index].ty, left_width + column.index)),
        JoinSide::None => refuse!("its filter reads the join's own mark"),
    });
    let columns = columns.collect::<Supported<Vec<_>>>()?;
    Ok(Translator::new(filter.schema()).translate(filter.expression())?.bind(&columns))
}
