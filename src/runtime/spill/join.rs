//! A Grace hash join. The probe side is partitioned as the build side was, and each pair of
//! partitions is joined in turn.
//!
//! A large build partition comes back in several batches, and its probe rows pass each of them. If
//! those are many, both are partitioned again first.

use std::{iter, mem};

use datafusion::error::Result;

use super::split::Split;
use crate::codegen::Kernel;
use crate::column::Type;
use crate::device::Buffer;
use crate::error::Error;
use crate::functions::intrinsics::{has_bit, set_bit};
use crate::ir::{Expr, Op, Pipeline, StageId, Step, bitmap_bytes};
use crate::runtime::executor::execute;
use crate::runtime::partition::{
    FAN_OUT, Leaf, Partitioning, SpillPartition, SpilledBuild, Tree, repartition,
};
use crate::runtime::run::{Run, StageResult, Visit};
use crate::runtime::sink::SinkStatus::{Finished, NeedsRestart};
use crate::runtime::sink::{self, BuildState, SinkLimits, SinkState};
use crate::runtime::source;

/// Calls `visit` with each batch of build rows on the device.
pub fn scan_build(
    run: &mut Run,
    id: StageId,
    build: &mut SpilledBuild,
    visit: Visit,
) -> Result<()> {
    let leaves = build.trees.iter_mut().flat_map(Tree::leaves);
    let mut leaves = leaves.filter(|leaf| leaf.partition.rows() > 0);
    leaves.try_for_each(|leaf| for_each_batch(run, id, &build.flags, leaf, false, visit))
}

/// Runs the second half of `split` into `sink`. The `probes` are the rows of its first half, and
/// `generate` makes a kernel for the sink.
pub fn probe_build(
    run: &mut Run,
    split: &Split,
    probes: Vec<SpillPartition>,
    generate: &dyn Fn(&Pipeline) -> Kernel,
    sink: &mut dyn SinkState,
) -> Result<()> {
    let Some(StageResult::SpilledBuild(mut build)) = run.results[split.build].take() else {
        unreachable!("only a build side is probed")
    };
    let SpilledBuild { trees, flags, row_bytes, .. } = &mut build;
    GraceJoin { split, flags, row_bytes: *row_bytes, generate, sink }.join(run, trees, probes)?;
    run.results[split.build] = Some(StageResult::SpilledBuild(build));
    Ok(())
}

struct GraceJoin<'a> {
    split: &'a Split,
    flags: &'a Buffer,
    row_bytes: usize,
    generate: &'a dyn Fn(&Pipeline) -> Kernel,
    sink: &'a mut dyn SinkState,
}

impl GraceJoin<'_> {
    fn join(
        &mut self,
        run: &mut Run,
        trees: &mut [Tree],
        probes: Vec<SpillPartition>,
    ) -> Result<()> {
        let working_memory = run.stream.working_memory().max(1);
        for (tree, probe) in trees.iter_mut().zip(probes) {
            if probe.rows() == 0 || matches!(self.sink.status(), Finished | NeedsRestart) {
                continue;
            }
            if matches!(tree, Tree::Leaf(leaf) if leaf.is_worth_repartitioning(probe.rows(), working_memory))
                && let Tree::Leaf(leaf) = mem::replace(tree, Tree::Split(Vec::new()))
            {
                let count = (leaf.batches.len() + 1).min(FAN_OUT);
                let partitioning = Partitioning::Hash { level: leaf.partition.level };
                let smaller = repartition(run.context, leaf.partition, count, partitioning)?;
                *tree = Tree::Split(Tree::of(smaller, self.row_bytes, working_memory));
            }
            match tree {
                Tree::Leaf(leaf) => self.join_leaf(run, leaf, &probe)?,
                Tree::Split(trees) => {
                    let partitioning = Partitioning::Hash { level: probe.level };
                    let probes = repartition(run.context, probe, trees.len(), partitioning)?;
                    self.join(run, trees, probes)?;
                }
            }
        }
        Ok(())
    }

    fn join_leaf(&mut self, run: &mut Run, leaf: &mut Leaf, probe: &SpillPartition) -> Result<()> {
        let (split, mut batches_left) = (self.split, leaf.batches.len());
        let (_key, columns) = split.before.columns.split_last().expect("it ends with the key");
        // Two bitmaps of the probe rows: those that have matched so far, and before this batch.
        let bitmaps = run.scratch.len();
        let tracks_probes =
            batches_left > 1 && !matches!(split.probe_step(), Step::Probe { outer: false, .. });
        if tracks_probes {
            let message = || format!("over {} rows probe one key of a spilled join", u32::MAX);
            let rows = u32::try_from(probe.rows()).map_err(|_| Error::InvalidInput(message()))?;
            let cleared = || Buffer::filled(&run.stream, bitmap_bytes(rows as usize), 0).map(Some);
            run.scratch.extend([cleared()?, cleared()?]);
        }
        for_each_batch(run, split.build, self.flags, leaf, true, &mut |run| {
            batches_left -= 1;
            let added = tracks_probes.then(|| across_batches(split, bitmaps, batches_left == 0));
            let pipeline = split.after(added.unwrap_or_default());
            let mut rows = source::spilled(probe.upload(run.stream.gpu(), columns, Vec::new())?);
            execute(run, &pipeline, &(self.generate)(&pipeline), &mut rows, self.sink)?;
            if let [Some(so_far), Some(before)] = &run.scratch[bitmaps..] {
                // SAFETY: both have the same length, and are this stream's.
                unsafe { so_far.copy_to(before.address(), before.len()) }?;
            }
            Ok(())
        })?;
        run.scratch.truncate(bitmaps);
        Ok(())
    }
}

/// Each batch's match bits wait on the host between its visits.
fn for_each_batch(
    run: &mut Run,
    id: StageId,
    flags: &Buffer,
    leaf: &mut Leaf,
    is_probed: bool,
    visit: Visit,
) -> Result<()> {
    let stage = run.program.stages[id].as_pipelines().expect("only a sink spills");
    let pipeline = stage.reloading_pipeline();
    let kernel = sink::of(stage).kernel(run.stream.gpu(), &pipeline);
    let runs = leaf.batches.iter().map(|batch| batch.record_batches).collect();
    let mut uploads = leaf.partition.upload(run.stream.gpu(), &pipeline.columns, runs)?;
    for batch in &mut leaf.batches {
        let mut state = BuildState::new(&run.stream, stage, SinkLimits::UNLIMITED)?;
        state.reserve(batch.rows)?;
        let mut rows_left = batch.rows;
        let own = iter::from_fn(|| {
            let upload = (rows_left > 0).then(|| uploads.next())??;
            Some(upload.inspect(|upload| rows_left -= upload.chunk.rows()))
        });
        execute(run, &pipeline, &kernel, &mut source::spilled(own), &mut state)?;
        let mut relation = state.into_relation(is_probed)?;
        relation.join.flags = flags.address();
        relation.matched.iter_mut().try_for_each(|bits| bits.write(&batch.matched))?;
        let relation = run.visit_batch(id, relation, &mut *visit)?;
        if let (true, Some(bits)) = (is_probed, relation.matched) {
            batch.matched = bits.read(bits.len())?;
        }
    }
    Ok(())
}

/// The steps after a probe that let a row through as unmatched only if no batch has a match, and
/// that keep only its first match if the probe wants no more.
fn across_batches(split: &Split, bitmaps: usize, is_last: bool) -> Vec<Step> {
    let [so_far, before] = [0, 1].map(|at| Expr::leaf(Type::U64, Op::Scratch(bitmaps + at)));
    let row = Expr::leaf(Type::U64, Op::RowNumber).converted(Type::U32);
    let (has_match, is_new) = (split.has_match(), has_bit(&before, row.clone()).not());
    let or_match = |other| Expr::new(Type::Bool, Op::Or, [has_match.clone(), other]);
    let passes = match split.probe_step() {
        Step::Probe { .. } => or_match(Expr::boolean(is_last).and(is_new)),
        _ => or_match(Expr::boolean(is_last)).and(is_new),
    };
    vec![Step::Effect(set_bit(&so_far, row.only_if(has_match))), Step::Filter(passes)]
}
