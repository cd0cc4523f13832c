//! Translates a `HashJoinExec`.

use std::sync::Arc;

use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::joins::utils::JoinFilter;

use super::expr::{Translator, check_same_type, list};
use super::refusal::{Supported, device_columns, refuse};
use super::row_operators::select;
use crate::operators::{Operation, Operator};
use crate::pipeline::{Expr, Join, JoinKind, Keep};

pub fn translate(exec: &HashJoinExec, keeps_order: bool) -> Supported<Operator> {
    let (left, right) = (exec.left().schema(), exec.right().schema());
    let sides = [device_columns(&left)?, device_columns(&right)?];
    for (build, probe) in exec.on() {
        check_same_type(&build.data_type(&left)?, &probe.data_type(&right)?)?;
    }
    let (build_keys, probe_keys): (Vec<_>, Vec<_>) = exec.on().iter().cloned().unzip();
    let join = Join {
        kind: kind(exec)?,
        keeps_order,
        build_keys: Translator::new(&left).translate_all(&build_keys)?,
        probe_keys: Translator::new(&right).translate_all(&probe_keys)?,
        nulls_match: exec.null_equality() == NullEquality::NullEqualsNull,
        filter: exec.filter().map(|filter| translate_filter(filter, &sides)).transpose()?,
    };
    let filter = exec.filter().map(|filter| Arc::clone(filter.expression()));

    let mut details = vec![
        ("join_type", exec.join_type().to_string()),
        ("on", list(exec.on().iter().map(|(build, probe)| format!("({build}, {probe})")))),
    ];
    details.extend(filter.as_ref().map(|filter| ("filter", filter.to_string())));
    details.extend(join.nulls_match.then(|| ("nulls_equal", true.to_string())));
    details.extend(keeps_order.then(|| ("keeps_order", true.to_string())));
    details.extend(exec.null_aware.then(|| ("null_aware", true.to_string())));
    Ok(Operator {
        operation: Operation::Join(join),
        columns: select(device_columns(exec.join_schema())?, exec.projection.as_deref()),
        details,
        expressions: build_keys.into_iter().chain(probe_keys).chain(filter).collect(),
    })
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

/// A filter has a schema of its own. The result is over the left columns, then the right.
fn translate_filter(filter: &JoinFilter, [left, right]: &[Vec<Expr>; 2]) -> Supported<Expr> {
    let columns = filter.column_indices().iter().map(|column| match column.side {
        JoinSide::Left => Ok(left[column.index].clone()),
        JoinSide::Right => Ok(Expr::column(right[column.index].ty, left.len() + column.index)),
        JoinSide::None => refuse!("its filter reads the join's own mark"),
    });
    let columns = columns.collect::<Supported<Vec<_>>>()?;
    Ok(Translator::new(filter.schema()).translate(filter.expression())?.bind(&columns))
}
