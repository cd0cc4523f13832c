//! Sorts stored rows, and finds their runs of equal keys.

use datafusion::error::Result;

use super::interface::Stage;
use crate::codegen::Kernel;
use crate::column::args::MaterializedColumn;
use crate::device::Buffer;
use crate::ir::{self, RunsStage, SortStage, StageId};
use crate::runtime::run::{Relation, Run, StageResult};
use crate::sort::{Keys, Runs, SORT_SOURCES, SortColumn, find_runs, sort};

impl Stage for SortStage {
    fn inputs(&self) -> Vec<StageId> {
        vec![self.rows]
    }

    fn static_kernels(&self) -> Vec<String> {
        SORT_SOURCES.map(String::from).into()
    }

    fn run(&self, run: &mut Run, _: &[Kernel]) -> Result<StageResult> {
        let order = run.timed("sort", |run| sort(&keys(run, self.rows, &self.keys)?))?;
        let kept = self.limit.positions(run.relation(self.rows).len);
        let mut order = numbers(kept.len(), vec![order]);
        order.columns[0].values += (kept.start * size_of::<u32>()) as u64;
        Ok(StageResult::OnDevice(order))
    }
}

impl Stage for RunsStage {
    fn inputs(&self) -> Vec<StageId> {
        vec![self.rows, self.sorted]
    }

    fn run(&self, run: &mut Run, _: &[Kernel]) -> Result<StageResult> {
        if self.keys.is_empty() {
            return one_run(run, run.relation(self.rows).len);
        }
        let Runs { numbers: runs, starts } = run.timed("runs of equal keys", |run| {
            let order = run.relation(self.sorted).columns[0].values;
            // SAFETY: that stage has sorted these rows.
            unsafe { find_runs(&keys(run, self.rows, &self.keys)?, order) }
        })?;
        Ok(StageResult::OnDevice(numbers(run.relation(self.rows).len, vec![runs, starts])))
    }
}

/// Every row reads the same number, which is also the first start.
fn one_run(run: &Run, len: usize) -> Result<StageResult> {
    let starts = Buffer::queued(&run.stream, &[0, len as u32])?;
    let column = |stride| MaterializedColumn { values: starts.address(), validity: 0, stride };
    let columns = vec![column(0), column(size_of::<u32>() as u64)];
    Ok(StageResult::OnDevice(Relation {
        len,
        columns,
        buffers: vec![starts],
        ..Relation::default()
    }))
}

/// They must be used within the stage.
fn keys(run: &Run, id: StageId, keys: &[ir::StoredKey]) -> crate::Result<Keys> {
    let (rows, types) = (run.relation(id), run.program.stages[id].columns());
    let column = |&(at, options): &ir::StoredKey| SortColumn {
        column: rows.columns[at],
        ty: types[at].0,
        options,
    };
    // SAFETY: a sink has stored the rows, and nothing is released within a stage.
    unsafe { Keys::new(&run.stream, &Vec::from_iter(keys.iter().map(column)), rows.len) }
}

fn numbers(len: usize, buffers: Vec<Buffer>) -> Relation {
    let stride = size_of::<u32>() as u64;
    let column = |it: &Buffer| MaterializedColumn { values: it.address(), validity: 0, stride };
    let columns = buffers.iter().map(column).collect();
    Relation { len, columns, buffers, ..Relation::default() }
}
