//! Grouping sets, rollup and cube: each row comes once for each set, without the other keys.

use datafusion::physical_plan::aggregates::AggregateExec;

use crate::column::Type;
use crate::functions::intrinsics::BIT_IS_CLEAR;
use crate::functions::{Supported, device_type, refuse};
use crate::ir::{Expr, Grouping, Node};

/// Returns the node that repeats each row with each set's `__grouping_id`, in `id_column`. An id has
/// a bit for each key that the set lacks, the first key's highest, and above those the number of
/// equal sets before it.
///
/// The id becomes the last key of `grouping`. A set with no key is a default group: it has a row
/// even if the input has none.
pub fn with_grouping_sets(
    exec: &AggregateExec,
    Grouping { keys, default_groups, .. }: &mut Grouping,
    id_column: usize,
) -> Supported<Node> {
    let (group_by, input) = (exec.group_expr(), exec.input().schema());
    let id_type = device_type(group_by.group_schema(&input)?.field(keys.len()).data_type())?;
    let mut ids = Vec::new();
    for (position, lacks) in group_by.groups().iter().enumerate() {
        let earlier = group_by.groups()[..position].iter().filter(|&set| set == lacks).count();
        let id = lacks
            .iter()
            .try_fold(earlier as u64, |id, &bit| Some(id.checked_mul(2)? + u64::from(bit)));
        let (Some(id), ..=64) = (id, keys.len()) else {
            refuse!("its grouping sets need more than 64 bits to tell apart");
        };
        ids.push(id);
        if !lacks.contains(&false) {
            let nulls = keys.iter().map(|key| Expr::null(key.ty));
            default_groups.push(nulls.chain([Expr::number(id_type, id.into())]).collect());
        }
    }

    let id = Expr::column(Type::U64, id_column);
    let masked = keys.iter().zip((0..keys.len() as i128).rev()).map(|(key, bit)| {
        let operands = [id.clone(), Expr::number(Type::U64, bit)];
        key.clone().only_if(Expr::call(&BIT_IS_CLEAR, Type::Bool, operands))
    });
    *keys = masked.chain([id.clone().converted(id_type)]).collect();
    Ok(Node::Expand(ids))
}
