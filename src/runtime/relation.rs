//! What a finished stage leaves on the device.

use crate::Result;
use crate::codegen::args::{JoinArgs, ProbeNotes};
use crate::column::args::Stored;
use crate::column::{RowStore, Type};
use crate::device::{Buffer, Stream};
use crate::ir::{Stage, State, bitmap_bytes};
use crate::table::RawMultimap;

pub struct Relation {
    pub len: usize,
    pub columns: Vec<Stored>,
    /// What its strings point into.
    pub heaps: Vec<Buffer>,
    /// These are set for a join's build side.
    pub join: JoinArgs,
    pub marks: Option<Buffer>,
    multimap: Option<RawMultimap>,
    _rows: RowStore,
    /// Its groups' states, or its join's notes.
    _other_memory: Option<Buffer>,
}

impl Relation {
    pub fn new(rows: RowStore, heaps: Vec<Buffer>) -> Result<Self> {
        let (len, columns) = (rows.len(), rows.stored()?);
        let (join, marks, multimap, _other_memory) = Default::default();
        Ok(Self { len, columns, heaps, join, marks, multimap, _rows: rows, _other_memory })
    }

    /// Adds the columns of this many groups' states.
    pub fn with_states(mut self, len: usize, state: &State, states: Buffer) -> Self {
        self.columns.extend(state.columns.iter().map(|&offset| Stored {
            values: states.address() + offset as u64,
            validity: 0,
            stride: state.bytes as u64,
        }));
        Self { len, _other_memory: Some(states), ..self }
    }

    /// Makes a build side of it. One that is only scanned needs no index.
    pub fn for_join(mut self, stream: &Stream, stage: &Stage, is_probed: bool) -> Result<Self> {
        if let (true, Some(key)) = (is_probed, self.columns.last()) {
            let build = if stage.has_wide_index() {
                RawMultimap::build::<u64>
            } else {
                RawMultimap::build::<u32>
            };
            // SAFETY: a build side's last column holds such a key for each of its rows.
            self.multimap = Some(unsafe { build(stream, key.values, key.validity, self.len) }?);
        }
        let marks = Buffer::filled(stream, bitmap_bytes(self.len), 0)?;
        let notes = Buffer::zeroed::<ProbeNotes>(stream)?;
        let rows = self.multimap.as_ref().map(RawMultimap::view).unwrap_or_default();
        let join = JoinArgs { rows, matched: marks.address(), notes: notes.address() };
        Ok(Self { join, marks: Some(marks), _other_memory: Some(notes), ..self })
    }

    /// Whether it is a build side that no key can match.
    pub fn matches_nothing(&self) -> bool {
        self.multimap.as_ref().is_some_and(RawMultimap::is_empty)
    }
}

impl Stage {
    pub(super) fn has_wide_index(&self) -> bool {
        self.columns.last().is_some_and(|&(ty, _)| ty == Type::U64)
    }
}
