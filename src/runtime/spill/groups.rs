//! An aggregate in parts. The groups that it had when it froze stay, and take in all their rows.
//! Other rows are cut by their keys' hash, so each group is whole in one block, and no state is
//! ever merged.

use std::time::Instant;

use super::FAN_OUT;
use super::partition::{SpillPartition, supply, uploads};
use super::partitioner::Rule;
use super::{Loader, Visit};
use crate::column::Type;
use crate::functions::intrinsics::HASH_WITH_NULLS;
use crate::ir::{Addressing, Expr, Pipeline, StageId};
use crate::runtime::filling::Filling;
use crate::runtime::host::{Host, Report};
use crate::runtime::launcher::{SourceChunk, Work};
use crate::runtime::relation::Relation;
use crate::runtime::runner::Run;
use crate::runtime::sink::OpenSink;
use crate::runtime::sink::SinkLimits;
use crate::runtime::supply::SourceState;

pub struct GroupParts<E> {
    groups: Groups<E>,
    loader: Loader,
}

/// Those that are finished, and the rows of the others.
struct Groups<E> {
    finished: Option<Relation>,
    others: Vec<SpillPartition<E>>,
}

impl<'a, H: Host> Run<'a, H> {
    /// Spills the rest of the rows that were on their way to a frozen sink.
    pub fn divert(
        &mut self,
        pipeline: &Pipeline,
        supply: SourceState<H::Error>,
        filling: &mut Filling<H::Error>,
    ) -> Result<(), H::Error> {
        let (stage, mut keyed) = (filling.sink.stage, pipeline.clone());
        let (key, parts) = match stage.addressing() {
            Some(Addressing::Numbered) => {
                (Expr::call(&HASH_WITH_NULLS, Type::U32, &keyed.columns[..stage.columns.len()]), 1)
            }
            _ => (keyed.columns[0].clone(), FAN_OUT),
        };
        keyed.columns.push(key);
        let rule = Rule::Hash { level: filling.sink.terms.level };
        let partitioner =
            filling.partitioner.take().unwrap_or_else(|| self.partitioner(parts, rule));
        filling.partitioner = Some(self.spill(keyed, Some(supply), partitioner)?);
        Ok(())
    }

    pub(super) fn keep_group_parts(
        &mut self,
        filling: Filling<H::Error>,
        loader: Loader,
    ) -> Result<GroupParts<H::Error>, H::Error> {
        Ok(GroupParts { groups: self.close(filling, &loader)?, loader })
    }

    /// Groups have one reader that is not optional, so they are returned only if it may start again.
    pub(super) fn scan_group_parts(
        &mut self,
        id: StageId,
        GroupParts { groups, loader }: GroupParts<H::Error>,
        visit: Visit<'_, 'a, H>,
    ) -> Result<Option<GroupParts<H::Error>>, H::Error> {
        let (mut kept, is_kept) =
            (Groups { finished: None, others: Vec::new() }, self.may_start_again);
        if let Some(finished) = groups.finished {
            kept.finished = Some(self.with_block(id, finished, &mut *visit)?).filter(|_| is_kept);
        }
        for part in groups.others {
            let mut smaller = self.scan_part(id, &loader, &part, visit)?;
            kept.others.extend(is_kept.then_some(part));
            while let Some(part) = smaller.pop() {
                smaller.extend(self.scan_part(id, &loader, &part, visit)?);
            }
        }
        Ok(is_kept.then_some(GroupParts { groups: kept, loader }))
    }

    /// Visits as many of the part's groups as fit, and returns the rows of the others.
    fn scan_part(
        &mut self,
        id: StageId,
        loader: &Loader,
        part: &SpillPartition<H::Error>,
        visit: Visit<'_, 'a, H>,
    ) -> Result<Vec<SpillPartition<H::Error>>, H::Error> {
        if part.rows() == 0 {
            return Ok(Vec::new());
        }
        let Loader { stage, kernel, types } = loader;
        let terms = SinkLimits::for_part(&self.stream, part.rows(), part.level);
        let filling = self.fill(stage, kernel, terms, |run, filling| {
            let supply = supply(run.stream.gpu(), types, part.batches()?);
            run.feed(&stage.pipelines[0], kernel, supply, filling)
        })?;
        let Groups { finished, others } = self.close(filling, loader)?;
        finished.map(|finished| self.with_block(id, finished, visit)).transpose()?;
        Ok(others)
    }

    fn close(
        &mut self,
        Filling { mut sink, partitioner }: Filling<H::Error>,
        loader: &Loader,
    ) -> Result<Groups<H::Error>, H::Error> {
        let mut others = Vec::new();
        if let Some(partitioner) = partitioner {
            others = partitioner.finish(self.host)?;
            if sink.stage.addressing() != Some(Addressing::Numbered) {
                return Ok(Groups { finished: None, others });
            }
            others = self.offer_to_frozen(&mut sink, loader, others.remove(0))?;
        }
        Ok(Groups { finished: Some(sink.finish(false)?), others })
    }

    /// Adds to a frozen sink the rows of its own groups, and returns the others.
    fn offer_to_frozen(
        &mut self,
        sink: &mut OpenSink,
        loader: &Loader,
        rows: SpillPartition<H::Error>,
    ) -> Result<Vec<SpillPartition<H::Error>>, H::Error> {
        let mut launcher = self.launcher(&loader.kernel)?;
        let mut others = self.partitioner(FAN_OUT, Rule::Hash { level: sink.terms.level });
        for upload in uploads(self.stream.gpu().clone(), &loader.types, rows.batches()?, Vec::new())
        {
            let (batches, chunk) = upload?;
            let (chunk, start) = (chunk.move_to(&self.stream)?, Instant::now());
            let source = SourceChunk { address: chunk.memory.address(), rows_before: 0 };
            // SAFETY: the loader has this sink's keys and states, and reads only the chunk.
            let left = unsafe { launcher.launch(sink, Work::new(source, 0..chunk.rows)) }?;
            self.host.report(Report::Launched(start.elapsed()));
            self.host.ensure_wanted()?;
            sink.keep_chunk(chunk.memory)?;
            if let Some(left) = left {
                others.push_some(batches, left.suspended_rows()?)?;
            }
        }
        others.finish(self.host)
    }
}
