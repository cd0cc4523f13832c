//! An aggregate in parts. The groups that it had when it froze stay, and take in all their rows.
//! Other rows are cut by their keys' hash, so each group is whole in one block, and no state is
//! ever merged.

use std::time::Instant;

use super::part::{Part, supply, uploads};
use super::{FAN_OUT, Loader, Rule, Visit};
use crate::column::Type;
use crate::pipeline::Function;
use crate::pipeline::filling::Filling;
use crate::pipeline::host::{Host, Report};
use crate::pipeline::launcher::{SourceChunk, Work};
use crate::pipeline::program::{Addressing, Pipeline, StageId};
use crate::pipeline::relation::Relation;
use crate::pipeline::runner::Run;
use crate::pipeline::sink::{OpenSink, Terms};
use crate::pipeline::supply::Supply;

pub struct GroupParts<E> {
    groups: Groups<E>,
    loader: Loader,
}

/// Those that are finished, and the rows of the others.
struct Groups<E> {
    finished: Option<Relation>,
    others: Vec<Part<E>>,
}

impl<'a, H: Host> Run<'a, H> {
    /// Spills the rest of the rows that were on their way to a frozen sink.
    pub(in crate::pipeline) fn divert(
        &mut self,
        pipeline: &Pipeline,
        supply: Supply<H::Error>,
        filling: &mut Filling<H::Error>,
    ) -> Result<(), H::Error> {
        let (stage, mut keyed) = (filling.sink.stage, pipeline.clone());
        let (key, parts) = match stage.addressing() {
            Some(Addressing::Numbered) => (
                Function::HASH_WITH_NULLS.call(Type::U32, &keyed.columns[..stage.columns.len()]),
                1,
            ),
            _ => (keyed.columns[0].clone(), FAN_OUT),
        };
        keyed.columns.push(key);
        let rule = Rule::Hash { level: filling.sink.terms.level };
        let spool = filling.spool.take().unwrap_or_else(|| self.spool(parts, rule));
        filling.spool = Some(self.spill(keyed, Some(supply), spool)?);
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
        part: &Part<H::Error>,
        visit: Visit<'_, 'a, H>,
    ) -> Result<Vec<Part<H::Error>>, H::Error> {
        if part.rows() == 0 {
            return Ok(Vec::new());
        }
        let Loader { stage, kernel, types } = loader;
        let terms = Terms::for_part(&self.stream, part.rows(), part.level);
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
        Filling { mut sink, spool }: Filling<H::Error>,
        loader: &Loader,
    ) -> Result<Groups<H::Error>, H::Error> {
        let mut others = Vec::new();
        if let Some(spool) = spool {
            others = spool.finish(self.host)?;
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
        rows: Part<H::Error>,
    ) -> Result<Vec<Part<H::Error>>, H::Error> {
        let mut launcher = self.launcher(&loader.kernel)?;
        let mut others = self.spool(FAN_OUT, Rule::Hash { level: sink.terms.level });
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
