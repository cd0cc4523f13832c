//! An open sink, and the partitioner that takes the rows that it has no room for.

use std::ops::Range;
use std::time::Instant;

use super::host::{Host, Report};
use super::sink::OpenSink;
use super::spill::FAN_OUT;
use super::spill::{Partitioner, Rule};
use crate::Error;
use crate::column::{HostRows, RowStore, download, download_pinned};
use crate::ir::Sink;

/// Fewer rows than this share of a chunk wait for more before they are dealt out to parts.
const LOTS_PER_CHUNK: usize = 8;

pub struct Filling<'s, E> {
    pub sink: OpenSink<'s>,
    pub partitioner: Option<Partitioner<E>>,
}

impl<E: From<Error>> Filling<'_, E> {
    /// Call before a launch over `count` rows. A build side that has outgrown the device moves to
    /// a partitioner, and groups freeze.
    pub fn make_way(&mut self, count: usize, host: &mut impl Host<Error = E>) -> Result<(), E> {
        if self.partitioner.is_some() || !self.sink.is_outgrown(count) {
            return Ok(());
        }
        if let Sink::Aggregate(_) = self.sink.stage.sink {
            self.sink.is_frozen = true;
            return Ok(());
        }
        let gpu = self.sink.stream.gpu().clone();
        self.partitioner = Some(Partitioner::new(&gpu, host, FAN_OUT, Rule::Hash { level: 0 }));
        self.move_to_partitioner(0..self.sink.rows.len(), host)?;
        Ok(self.sink.discard_rows()?)
    }

    /// Call after a launch. Returns how many rows went to the host.
    pub fn pass_on(&mut self, host: &mut impl Host<Error = E>) -> Result<usize, E> {
        let len = self.sink.rows.len();
        match self.sink.stage.sink {
            _ if len == 0 => return Ok(0),
            Sink::Output { order_columns } => self.emit(0..len, order_columns, host)?,
            _ if self.partitioner.is_some() => self.move_to_partitioner(0..len, host)?,
            _ => return Ok(0),
        }
        self.sink.clear_for_more()?;
        Ok(len)
    }

    /// Rows that are yet to be sorted must go together.
    fn emit(
        &mut self,
        rows: Range<usize>,
        order_columns: usize,
        host: &mut impl Host<Error = E>,
    ) -> Result<(), E> {
        if order_columns == 0 && self.sink.rows.is_worth_halving(&rows)? {
            let middle = rows.start.midpoint(rows.end);
            self.emit(rows.start..middle, 0, host)?;
            return self.emit(middle..rows.end, 0, host);
        }
        let rows = self.download(download, rows, host)?.sorted_by_last(order_columns);
        self.sink.stream.idle(|| host.emit(rows))
    }

    /// A chunk at a time, since a batch in a partitioner is never divided between blocks.
    fn move_to_partitioner(
        &mut self,
        rows: Range<usize>,
        host: &mut impl Host<Error = E>,
    ) -> Result<(), E> {
        if rows.is_empty() {
            return Ok(());
        }
        if rows.len() > 1 && self.sink.rows.exceeds_a_chunk(&rows)? {
            let middle = rows.start.midpoint(rows.end);
            self.move_to_partitioner(rows.start..middle, host)?;
            return self.move_to_partitioner(middle..rows.end, host);
        }
        let is_many = rows.len() * LOTS_PER_CHUNK >= self.sink.stream.gpu().properties().chunk_rows;
        let take = if is_many { download_pinned } else { download };
        let rows = self.download(take, rows, host)?;
        let partitioner = self.partitioner.as_mut().expect("it has begun to spill");
        match is_many {
            true => partitioner.push_at_once(rows),
            false => partitioner.push(rows.to_plain_batch().map_err(Error::from)?),
        }
    }

    fn download(
        &mut self,
        take: fn(&mut RowStore, Range<usize>) -> crate::Result<HostRows>,
        rows: Range<usize>,
        host: &mut impl Host<Error = E>,
    ) -> Result<HostRows, E> {
        let start = Instant::now();
        let rows = take(&mut self.sink.rows, rows)?;
        host.report(Report::Downloaded { bytes: rows.bytes(), time: start.elapsed() });
        host.ensure_wanted()?;
        Ok(rows)
    }
}
