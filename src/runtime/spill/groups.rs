//! Finishes a spilled aggregate, a partition at a time. One that still has too many groups spills
//! again.

use datafusion::error::Result;

use crate::ir::StageId;
use crate::runtime::executor::{execute, fill};
use crate::runtime::partition::SpillPartition;
use crate::runtime::run::{Run, SpilledGroups, StageResult, Visit};
use crate::runtime::sink::{self, SinkLimits};
use crate::runtime::source;

/// Calls `visit` with each batch of groups on the device. They are kept, and returned, only if
/// they are shared, or if their one reader that is not optional may start again.
pub fn scan_groups(
    run: &mut Run,
    id: StageId,
    groups: SpilledGroups,
    visit: Visit,
) -> Result<Option<SpilledGroups>> {
    let stage = run.program.stages[id].as_pipelines().expect("only a sink spills");
    let (sink, pipeline) = (sink::of(stage), stage.reloading_pipeline());
    let kernel = sink.kernel(run.stream.gpu(), &pipeline);
    let aggregate = |run: &mut Run, rows: &SpillPartition| {
        let limits = SinkLimits::for_partition(&run.stream, rows.rows(), rows.level);
        let state = fill(run, sink.as_ref(), &kernel, limits, |run, state| {
            let uploads = rows.upload(run.stream.gpu(), &pipeline.columns, Vec::new())?;
            execute(run, &pipeline, &kernel, &mut source::spilled(uploads), state)
        })?;
        state.finish(run)
    };

    let mut kept = SpilledGroups::default();
    let is_kept = run.may_restart || run.program.shared_stages.contains(&id);
    if let Some(finished) = groups.finished {
        kept.finished = Some(run.visit_batch(id, finished, &mut *visit)?).filter(|_| is_kept);
    }
    // A stack, each entry with whether it is to be kept.
    let mut pending =
        Vec::from_iter(groups.partitions.into_iter().rev().map(|rows| (rows, is_kept)));
    while let Some((rows, is_kept)) = pending.pop() {
        if rows.rows() == 0 {
            continue;
        }
        let SpilledGroups { finished, partitions } = match aggregate(run, &rows)? {
            StageResult::OnDevice(all) => {
                SpilledGroups { finished: Some(all), partitions: Vec::new() }
            }
            StageResult::SpilledGroups(some) => some,
            StageResult::SpilledBuild(_) => unreachable!("the stage is an aggregate"),
        };
        kept.partitions.extend(is_kept.then_some(rows));
        finished.map(|finished| run.visit_batch(id, finished, &mut *visit)).transpose()?;
        pending.extend(partitions.into_iter().map(|rows| (rows, false)));
    }
    Ok(is_kept.then_some(kept))
}
