//! The kernels that are the same for all queries, and so compile once for each release and card.

use super::stage::FOLD_SOURCE;
use crate::codegen::interpreter_source;
use crate::column::MOVE_TEXT_SOURCE;
use crate::device::Gpu;
use crate::parquet::DECODE_SOURCE;
use crate::sort::SORT_SOURCES;
use crate::table::{Layout, RawMultimap};

pub fn fixed_kernels(gpu: &Gpu) -> Vec<String> {
    let others = [interpreter_source(gpu), DECODE_SOURCE, MOVE_TEXT_SOURCE, &FOLD_SOURCE];
    let others = others.into_iter().chain(SORT_SOURCES).map(String::from);
    let joins = [RawMultimap::sources::<u32>(), RawMultimap::sources::<u64>()].concat();
    others.chain(joins).chain([Layout::numbers().access_source()]).collect()
}

/// Whether [`compile_fixed_kernels`](crate::compile_fixed_kernels) would have nothing to compile.
pub fn has_fixed_kernels(gpu: &Gpu) -> bool {
    fixed_kernels(gpu).iter().all(|source| gpu.has_compiled(source))
}
