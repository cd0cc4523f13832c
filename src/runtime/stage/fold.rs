//! Aggregates over a window's frames, with a segment tree for each accumulator.

use std::sync::LazyLock;

use datafusion::error::Result;

use super::interface::Stage;
use crate::codegen::{Kernel, define_reductions};
use crate::column::args::MaterializedColumn;
use crate::device::{Buffer, Module, Stream};
use crate::ir::{Fold, FoldStage, StageId};
use crate::runtime::run::{Relation, Run, StageResult};
use crate::sort::args::FoldArgs;

pub static FOLD_SOURCE: LazyLock<String> =
    LazyLock::new(|| define_reductions() + "#include \"dfcuda/sort/fold.cuh\"\n");

impl Stage for FoldStage {
    fn inputs(&self) -> Vec<StageId> {
        vec![self.rows]
    }

    fn static_kernels(&self) -> Vec<String> {
        vec![FOLD_SOURCE.clone()]
    }

    fn run(&self, run: &mut Run, _: &[Kernel]) -> Result<StageResult> {
        let buffers: Vec<_> = run.timed("segment trees", |run| {
            self.folds.iter().map(|it| fold(&run.stream, run.relation(self.rows), it)).collect()
        })?;
        let column = |&(fold, offset): &(usize, usize)| MaterializedColumn {
            values: buffers[fold].address() + offset as u64,
            validity: 0,
            stride: self.folds[fold].reduction.bytes() as u64,
        };
        let (len, columns) =
            (run.relation(self.rows).len, self.columns.iter().map(column).collect());
        Ok(StageResult::OnDevice(Relation { len, columns, buffers, ..Relation::default() }))
    }
}

fn fold(stream: &Stream, rows: &Relation, fold: &Fold) -> crate::Result<Buffer> {
    let bytes = rows.len * fold.reduction.bytes();
    let (tree, results) = (Buffer::new(stream, bytes)?, Buffer::new(stream, bytes)?);
    let [begins, ends] = fold.bounds.map(|at| rows.columns[at].values);
    let args = FoldArgs {
        reduction: fold.reduction.number().into(),
        count: rows.len as u64,
        values: rows.columns[fold.values],
        begins,
        ends,
        tree: tree.address(),
        level: 0,
        results: results.address(),
    };
    let kernels = Module::load(stream.gpu(), &FOLD_SOURCE)?;
    for level in (0..rows.len.next_power_of_two().ilog2()).rev().map(|depth| 1 << depth) {
        // SAFETY: the tree has a node for each row, and the levels below are built.
        unsafe {
            kernels.launch(stream, "build_level", level, &FoldArgs { level: level as u64, ..args })
        }?;
    }
    // SAFETY: the bounds are positions among the rows.
    unsafe { kernels.launch(stream, "fold_frames", rows.len, &args) }?;
    Ok(results)
}
