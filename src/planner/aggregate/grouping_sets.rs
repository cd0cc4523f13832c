//! Grouping sets, rollup and cube: each row comes once for each set, without the other keys.

use arrow::datatypes::Schema;
use datafusion::physical_plan::aggregates::PhysicalGroupBy;

use crate::column::Type;
use crate::functions::intrinsics::BIT_IS_CLEAR;
use crate::functions::{Supported, device_type, refuse};
use crate::ir::Expr;

pub struct GroupingSets {
    /// Each set's `__grouping_id`: a bit for each key that it lacks, the first key's highest, and
    /// above those the number of equal sets before it.
    pub ids: Vec<u64>,
    /// The keys and the id, for a row that has its set's id in the given column.
    pub keys: Vec<Expr>,
    /// The same for the sets with no key, which have a row even if the input has none.
    pub seeds: Vec<Vec<Expr>>,
}

pub fn translate(
    group_by: &PhysicalGroupBy,
    input: &Schema,
    keys: &[Expr],
    id_column: usize,
) -> Supported<GroupingSets> {
    let id_type = device_type(group_by.group_schema(input)?.field(keys.len()).data_type())?;
    let (mut ids, mut seeds) = (Vec::new(), Vec::new());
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
            seeds.push(nulls.chain([Expr::number(id_type, id.into())]).collect());
        }
    }

    let id = Expr::column(Type::U64, id_column);
    let masked = keys.iter().zip((0..keys.len() as u128).rev()).map(|(key, bit)| {
        let operands = [id.clone(), Expr::number(Type::U64, bit)];
        key.clone().only_if(Expr::call(&BIT_IS_CLEAR, Type::Bool, operands))
    });
    Ok(GroupingSets { keys: masked.chain([id.clone().converted(id_type)]).collect(), ids, seeds })
}
