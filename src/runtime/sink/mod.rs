//! A stage's sink while it fills.

mod room;

use std::ops::Range;

use super::groups::Groups;
use super::relation::Relation;
use super::slots::Slots;
use crate::Result;
use crate::codegen::args::{PipelineArgs, SinkArgs};
use crate::column::{MOVE_TEXT_SOURCE, RowStore, Type};
use crate::device::{Buffer, Module, Stream};
use crate::ir::{Addressing, Sink, Stage, State};
use crate::table::{Layout, RawMultimap};
pub use room::SinkLimits;

pub struct OpenSink<'a> {
    pub stream: Stream,
    pub stage: &'a Stage,
    pub terms: SinkLimits,
    pub rows: RowStore,
    states: Option<(&'a State, States)>,
    /// What the rows' strings have been copied to.
    heaps: Vec<Buffer>,
    /// Set when a group found no slot. The stage must then start again.
    pub has_overflowed: bool,
    /// Set when an aggregate has room for no more groups.
    pub is_frozen: bool,
}

enum States {
    Groups(Groups),
    Slots(Slots),
}

impl Stage {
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
    /// It is frozen from the start if there is no room for its slots.
    ///
    /// # Safety
    /// Here and below, the kernels were generated for one of this stage's pipelines.
    pub unsafe fn new(
        stream: &Stream,
        stage: &'a Stage,
        source: &str,
        terms: SinkLimits,
    ) -> Result<Self> {
        let types: Vec<_> = stage.columns.iter().map(|&(ty, _)| ty).collect();
        let (mut rows, mut states) = (RowStore::new(stream, &types)?, None);
        if let Sink::Aggregate(state) = &stage.sink {
            let kernels = Module::load(stream.gpu(), source)?;
            let opened = match state.addressing {
                Addressing::Single => {
                    let mut groups = Groups::new(stream, state, false)?;
                    rows.reserve(1)?;
                    // SAFETY: the caller's promise, and the one group has no column to write.
                    unsafe {
                        groups.reserve(1, 0, &kernels)?;
                        rows.set_len(1);
                    }
                    Some(States::Groups(groups))
                }
                Addressing::Numbered => Some(States::Groups(Groups::new(stream, state, true)?)),
                // SAFETY: the caller's promise.
                _ => unsafe { Slots::new(stream, state, &kernels, terms) }?.map(States::Slots),
            };
            states = opened.map(|opened| (state, opened));
        }
        let (stream, is_frozen) =
            (stream.clone(), stage.addressing().is_some() && states.is_none());
        Ok(Self {
            stream,
            stage,
            terms,
            rows,
            states,
            heaps: Vec::new(),
            has_overflowed: false,
            is_frozen,
        })
    }

    /// Makes room for the rows or groups of a launch over `count` rows: for all if `places_rows`.
    /// Returns the sink's part of the arguments, and the shared memory that it needs.
    ///
    /// # Safety
    /// As for [`Self::new`].
    pub unsafe fn prepare(
        &mut self,
        count: usize,
        places_rows: bool,
        kernels: &Module,
    ) -> Result<(SinkArgs, usize)> {
        let (limit, blocks) = (self.make_room(count, places_rows)?, self.grid(count).blocks);
        let (len, capacity) = (self.rows.len(), self.rows.capacity());
        let (groups, shared_bytes) = match &mut self.states {
            Some((state, States::Groups(groups))) => {
                // SAFETY: the caller's promise.
                unsafe { groups.reserve(capacity, len, kernels) }?;
                groups.args(state, len)
            }
            Some((_, States::Slots(slots))) => slots.prepare(count, blocks)?,
            None => Default::default(),
        };
        let (columns, len, limit) = (self.rows.targets(), len as u64, limit as u64);
        Ok((SinkArgs { columns, len, limit, groups }, shared_bytes))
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

    /// Copies those of the strings from row `first` on that lie at these addresses.
    pub fn copy_strings(&mut self, first: usize, addresses: Range<u64>) -> Result<()> {
        if !addresses.is_empty() {
            let heap = self.rows.move_text(first..self.rows.len(), addresses)?;
            self.heaps.extend((heap.len() > 0).then_some(heap));
        }
        Ok(())
    }

    /// Takes over a chunk that has been read, since the states may point into it.
    pub fn keep_chunk(&mut self, chunk: Buffer) -> Result<()> {
        match &mut self.states {
            Some((state, States::Groups(groups))) => {
                groups.keep_chunk(chunk, state, self.rows.len())
            }
            _ => Ok(()),
        }
    }

    /// Leaves the states pointing into nothing but the sink's own memory.
    pub fn copy_state_strings(&mut self) -> Result<()> {
        match &mut self.states {
            Some((state, States::Groups(groups))) => groups.copy_strings(state, self.rows.len()),
            _ => Ok(()),
        }
    }

    /// Frees the memory of rows that have gone to the host.
    pub fn discard_rows(&mut self) -> Result<()> {
        self.heaps.clear();
        self.rows.clear();
        self.rows.set_capacity(0)
    }

    /// Whether more input would be wasted.
    pub fn is_closed(&self) -> bool {
        let enough = self.states.as_ref().and_then(|(state, _)| state.enough_groups);
        self.has_overflowed || enough.is_some_and(|enough| self.rows.len() >= enough)
    }

    pub fn finish(mut self, is_probed: bool) -> Result<Relation> {
        self.give_up_slack()?;
        let mut relation = Relation::new(self.rows, self.heaps)?;
        Ok(match (self.states, &self.stage.sink) {
            (Some((state, States::Groups(groups))), _) => {
                let ((states, texts), len) = (groups.finish(), relation.len);
                relation.heaps.extend(texts);
                relation.with_states(len, state, states)
            }
            (Some((state, States::Slots(slots))), _) => {
                relation.with_states(slots.len(), state, slots.finish())
            }
            (None, Sink::Build) => relation.for_join(&self.stream, self.stage, is_probed)?,
            (None, _) => relation,
        })
    }
}
