//! A stage's sink while it fills, and the relation that it leaves on the device.

use super::args::{JoinArgs, ProbeNotes, SinkArgs};
use super::groups::Groups;
use super::program::{Sink, Stage};
use crate::Result;
use crate::column::args::Stored;
use crate::column::{HostRows, MOVE_TEXT_SOURCE, RowStore, Type};
use crate::device::{Buffer, Module, Stream};
use crate::table::{Layout, RawMultimap};

pub struct OpenSink<'a> {
    stream: Stream,
    stage: &'a Stage,
    pub rows: RowStore,
    groups: Option<Groups>,
}

/// A finished stage.
pub struct Relation {
    pub len: usize,
    pub columns: Vec<Stored>,
    /// Set for a join's build side.
    pub join: JoinArgs,
    multimap: Option<RawMultimap>,
    _memory: (RowStore, Vec<Buffer>),
}

impl Relation {
    /// Whether it is a build side that no key can match.
    pub fn matches_nothing(&self) -> bool {
        self.multimap.as_ref().is_some_and(RawMultimap::is_empty)
    }
}

impl<'a> OpenSink<'a> {
    /// The kernels that a sink needs besides its pipelines'.
    pub fn sources(stage: &Stage) -> Vec<String> {
        let mut sources = match stage.sink {
            Sink::Build => RawMultimap::sources::<u32>().into(),
            Sink::Aggregate(_) if !stage.types.is_empty() => {
                vec![Layout::numbers().access_source()]
            }
            _ => Vec::new(),
        };
        let has_texts = matches!(&stage.sink, Sink::Aggregate(state) if !state.texts.is_empty());
        sources.extend(
            (has_texts || stage.types.contains(&Type::Text)).then(|| MOVE_TEXT_SOURCE.into()),
        );
        sources
    }

    /// # Safety
    /// Here and below, `kernels` were generated for one of this stage's pipelines.
    pub unsafe fn new(stream: &Stream, stage: &'a Stage, kernels: &Module) -> Result<Self> {
        let mut rows = RowStore::new(stream, &stage.types)?;
        let mut groups = None;
        if let Sink::Aggregate(state) = &stage.sink {
            let groups = groups.insert(Groups::new(stream, state, !stage.types.is_empty())?);
            if stage.types.is_empty() {
                rows.reserve(1)?;
                // SAFETY: the caller's promise, and the one group has no column to write.
                unsafe {
                    groups.reserve(1, 0, kernels)?;
                    rows.set_len(1);
                }
            }
        }
        Ok(Self { stream: stream.clone(), stage, rows, groups })
    }

    /// Makes room for `count` more rows or groups, so that only fan-out can fill the sink.
    /// Returns the sink's part of the arguments, and the shared memory that it needs.
    ///
    /// # Safety
    /// As for [`Self::new`].
    pub unsafe fn prepare(&mut self, count: usize, kernels: &Module) -> Result<(SinkArgs, usize)> {
        let shape = self.stream.gpu().shape();
        let (room, beyond_limit) = match self.stage.sink {
            Sink::Output { .. } | Sink::Bounds(_) | Sink::Build => (count, 0),
            Sink::Aggregate(_) if !self.stage.types.is_empty() => {
                (count, count.min(shape.max_blocks * shape.block_threads))
            }
            Sink::Aggregate(_) | Sink::Discard => (0, 0),
        };
        self.rows.reserve(room + beyond_limit)?;
        let (len, capacity) = (self.rows.len(), self.rows.capacity());
        let (groups, shared_bytes) = match &mut self.groups {
            Some(groups) => {
                // SAFETY: the caller's promise.
                unsafe { groups.reserve(capacity, len, kernels) }?;
                groups.args(len)
            }
            None => Default::default(),
        };
        let limit = (capacity - beyond_limit) as u64;
        Ok((SinkArgs { columns: self.rows.targets(), limit, groups }, shared_bytes))
    }

    /// Empties an output sink, if it has rows. One that filled up grows, to make launches fewer.
    pub fn take_output(&mut self) -> Result<Option<HostRows>> {
        let (Sink::Output { order_columns }, 1..) = (&self.stage.sink, self.rows.len()) else {
            return Ok(None);
        };
        let rows = HostRows::take(&mut self.rows)?;
        if rows.len() == self.rows.capacity() {
            self.rows.reserve(self.stream.gpu().shape().chunk_rows)?;
        }
        Ok(Some(rows.sorted_by_last(*order_columns)))
    }

    /// Takes over from a chunk that has been read, since the rows from `first_new` on and the
    /// states may point into it. Returns a heap that must outlive those rows.
    pub fn release_chunk(&mut self, chunk: Buffer, first_new: usize) -> Result<Buffer> {
        let (len, addresses) =
            (self.rows.len(), chunk.address()..chunk.address() + chunk.len() as u64);
        let heap = self.rows.move_text(first_new..len, addresses)?;
        if let (Some(groups), Sink::Aggregate(state)) = (&mut self.groups, &self.stage.sink) {
            groups.keep_chunk(chunk, state, len)?;
        }
        Ok(heap)
    }

    pub fn has_enough(&self) -> bool {
        matches!(&self.stage.sink, Sink::Aggregate(state) if state.enough_groups.is_some_and(|n| self.rows.len() >= n))
    }

    pub fn is_output(&self) -> bool {
        matches!(self.stage.sink, Sink::Output { .. })
    }

    pub fn is_ordered(&self) -> bool {
        matches!(self.stage.sink, Sink::Output { order_columns: 1.. })
    }

    /// Adds to `heaps` what later stages' strings may point into.
    pub fn finish(self, heaps: &mut Vec<Buffer>) -> Result<Relation> {
        let len = self.rows.len();
        let mut columns = self.rows.stored()?;
        let (mut join, mut buffers, mut multimap) = (JoinArgs::default(), Vec::new(), None);
        match (&self.stage.sink, self.groups, columns.last()) {
            (Sink::Aggregate(state), Some(groups), _) => {
                let (states, texts, state_columns) = groups.finish(state);
                heaps.extend(texts);
                buffers.push(states);
                columns.extend(state_columns);
            }
            (Sink::Build, _, Some(hash)) => {
                // SAFETY: a build side's last column holds a 32-bit hash for each of its rows.
                let map = unsafe {
                    RawMultimap::build::<u32>(&self.stream, hash.values, hash.validity, len)
                }?;
                let matched = Buffer::filled(&self.stream, len, 0)?;
                let notes = Buffer::filled(&self.stream, size_of::<ProbeNotes>(), 0)?;
                join = JoinArgs {
                    rows: map.view(),
                    matched: matched.address(),
                    notes: notes.address(),
                };
                buffers.extend([matched, notes]);
                multimap = Some(map);
            }
            _ => {}
        }
        Ok(Relation { len, columns, join, multimap, _memory: (self.rows, buffers) })
    }
}
