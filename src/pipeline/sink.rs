//! A stage's sink while it fills, and the relation that it leaves on the device.

use super::args::{JoinArgs, PipelineArgs, ProbeNotes, SinkArgs};
use super::flow::bitmap_bytes;
use super::groups::Groups;
use super::program::{Addressing, Sink, Stage, State};
use super::slots::Slots;
use crate::Result;
use crate::column::args::Stored;
use crate::column::{HostRows, MOVE_TEXT_SOURCE, RowStore, Type};
use crate::device::{Buffer, Grid, Module, Stream};
use crate::table::{Layout, RawMultimap};

/// A slice is the most rows that a sink makes room for at once, or that wait to be sorted.
pub const CHUNKS_PER_SLICE: usize = 16;

pub struct OpenSink<'a> {
    stream: Stream,
    stage: &'a Stage,
    pub rows: RowStore,
    states: Option<(&'a State, States)>,
    /// Set when a group found no slot. The stage must then start again.
    pub has_overflowed: bool,
}

enum States {
    Groups(Groups),
    Slots(Slots),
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

impl Stage {
    /// Whether its rows or groups are stored, so that a launch may find no room for one.
    pub(super) fn can_fill(&self) -> bool {
        match &self.sink {
            Sink::Aggregate(state) => state.addressing == Addressing::Numbered,
            sink => !matches!(sink, Sink::Discard),
        }
    }

    fn has_wide_index(&self) -> bool {
        self.columns.last().is_some_and(|&(ty, _)| ty == Type::U64)
    }

    /// The kernels that its sink needs besides its pipelines'.
    pub(super) fn sink_sources(&self) -> Vec<String> {
        let mut sources = match &self.sink {
            Sink::Build if self.has_wide_index() => RawMultimap::sources::<u64>().into(),
            Sink::Build => RawMultimap::sources::<u32>().into(),
            Sink::Aggregate(_) if self.can_fill() => vec![Layout::numbers().access_source()],
            _ => Vec::new(),
        };
        let has_texts = matches!(&self.sink, Sink::Aggregate(state) if !state.texts.is_empty());
        let stores_text = self.columns.iter().any(|&(ty, _)| ty == Type::Text);
        sources.extend((has_texts || stores_text).then(|| MOVE_TEXT_SOURCE.into()));
        sources
    }
}

impl<'a> OpenSink<'a> {
    /// `attempt` counts the times that the stage has overflowed.
    ///
    /// # Safety
    /// Here and below, `kernels` were generated for one of this stage's pipelines.
    pub unsafe fn new(
        stream: &Stream,
        stage: &'a Stage,
        kernels: &Module,
        attempt: u32,
    ) -> Result<Self> {
        let types: Vec<_> = stage.columns.iter().map(|&(ty, _)| ty).collect();
        let mut rows = RowStore::new(stream, &types)?;
        let state = if let Sink::Aggregate(state) = &stage.sink { Some(state) } else { None };
        let open = |state: &'a State| -> Result<_> {
            Ok((
                state,
                match state.addressing {
                    Addressing::Single => {
                        let mut groups = Groups::new(stream, state, false)?;
                        rows.reserve(1)?;
                        // SAFETY: the caller's promise, and the one group has no column to write.
                        unsafe {
                            groups.reserve(1, 0, kernels)?;
                            rows.set_len(1);
                        }
                        States::Groups(groups)
                    }
                    Addressing::Numbered => States::Groups(Groups::new(stream, state, true)?),
                    // SAFETY: the caller's promise.
                    _ => States::Slots(unsafe { Slots::new(stream, state, kernels, attempt) }?),
                },
            ))
        };
        let states = state.map(open).transpose()?;
        Ok(Self { stream: stream.clone(), stage, rows, states, has_overflowed: false })
    }

    /// Makes room for the rows or groups of a launch over `count` rows, up to a slice.
    /// Returns the sink's part of the arguments, and the shared memory that it needs.
    ///
    /// # Safety
    /// As for [`Self::new`].
    pub unsafe fn prepare(
        &mut self,
        count: usize,
        grid: Grid,
        kernels: &Module,
    ) -> Result<(SinkArgs, usize)> {
        let slice = CHUNKS_PER_SLICE * self.stream.gpu().shape().chunk_rows;
        let room = if self.can_fill() { count.min(slice) } else { 0 };
        let beyond_limit =
            if self.states.is_some() { room.min(grid.blocks * grid.block_threads) } else { 0 };
        self.rows.reserve(room + beyond_limit)?;
        let (len, capacity) = (self.rows.len(), self.rows.capacity());
        let (groups, shared_bytes) = match &mut self.states {
            Some((state, States::Groups(groups))) => {
                // SAFETY: the caller's promise.
                unsafe { groups.reserve(capacity, len, kernels) }?;
                groups.args(state, len)
            }
            Some((_, States::Slots(slots))) => slots.prepare(count, grid.blocks)?,
            None => Default::default(),
        };
        let limit = (capacity - beyond_limit) as u64;
        Ok((SinkArgs { columns: self.rows.targets(), limit, groups }, shared_bytes))
    }

    /// # Safety
    /// The pipeline in `kernels` has been launched with these arguments, from [`Self::prepare`].
    pub unsafe fn complete(&mut self, kernels: &Module, args: &PipelineArgs) -> Result<()> {
        match &mut self.states {
            // SAFETY: the caller's promise.
            Some((_, States::Slots(slots))) => unsafe { slots.complete(kernels, args) },
            _ => Ok(()),
        }
    }

    /// The rows of each launch, for a sink that cannot fill.
    pub fn launch_rows(&self) -> Option<usize> {
        match &self.states {
            Some((_, States::Slots(slots))) => Some(slots.launch_rows()),
            _ => (!self.can_fill()).then_some(usize::MAX),
        }
    }

    pub fn can_fill(&self) -> bool {
        self.stage.can_fill()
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
        if let Some((state, States::Groups(groups))) = &mut self.states {
            groups.keep_chunk(chunk, state, len)?;
        }
        Ok(heap)
    }

    /// Whether more input would be wasted.
    pub fn is_closed(&self) -> bool {
        let enough = self.states.as_ref().and_then(|(state, _)| state.enough_groups);
        self.has_overflowed || enough.is_some_and(|enough| self.rows.len() >= enough)
    }

    pub fn has_keys(&self) -> bool {
        self.states.as_ref().is_some_and(|(state, _)| state.addressing != Addressing::Single)
    }

    pub fn is_output(&self) -> bool {
        matches!(self.stage.sink, Sink::Output { .. })
    }

    pub fn is_ordered(&self) -> bool {
        matches!(self.stage.sink, Sink::Output { order_columns: 1.. })
    }

    /// Adds to `heaps` what later stages' strings may point into.
    pub fn finish(self, heaps: &mut Vec<Buffer>) -> Result<Relation> {
        let (mut len, mut columns) = (self.rows.len(), self.rows.stored()?);
        let (mut join, mut buffers, mut multimap) = (JoinArgs::default(), Vec::new(), None);
        if let Some((state, states)) = self.states {
            let states = match states {
                States::Groups(groups) => {
                    let (states, texts) = groups.finish();
                    heaps.extend(texts);
                    states
                }
                States::Slots(slots) => {
                    len = slots.len();
                    slots.finish()
                }
            };
            columns.extend(state.columns.iter().map(|&offset| Stored {
                values: states.address() + offset as u64,
                validity: 0,
                stride: state.bytes as u64,
            }));
            buffers.push(states);
        } else if let (Sink::Build, Some(key)) = (&self.stage.sink, columns.last()) {
            let build = if self.stage.has_wide_index() {
                RawMultimap::build::<u64>
            } else {
                RawMultimap::build::<u32>
            };
            // SAFETY: a build side's last column holds such a key for each of its rows.
            let map = unsafe { build(&self.stream, key.values, key.validity, len) }?;
            let matched = Buffer::filled(&self.stream, bitmap_bytes(len), 0)?;
            let notes = Buffer::zeroed::<ProbeNotes>(&self.stream)?;
            join =
                JoinArgs { rows: map.view(), matched: matched.address(), notes: notes.address() };
            buffers.extend([matched, notes]);
            multimap = Some(map);
        }
        Ok(Relation { len, columns, join, multimap, _memory: (self.rows, buffers) })
    }
}
