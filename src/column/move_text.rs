//! Copies strings out of memory that is about to go.

use std::mem::offset_of;
use std::ops::Range;

use super::args::{DistinctText, MoveTextArgs};
use super::size::ORDINARY_ROW_BYTES;
use crate::device::{Buffer, Module, Stream};
use crate::error::Result;

pub const MOVE_TEXT_SOURCE: &str = "#include \"dfcuda/column/move_text.cuh\"\n";

/// Selects every string but the NULLs, whose address is 0.
pub const ANY_ADDRESS: Range<u64> = 1..u64::MAX;

/// Where the first string's address and length are. The others' follow, `stride` bytes apart.
pub struct Texts {
    pub addresses: u64,
    pub lengths: u64,
    pub stride: usize,
}

/// Those of each column's first `count` strings that lie within `from`.
struct Selection {
    columns: Vec<Texts>,
    count: usize,
    from: Range<u64>,
}

/// Strings that have been measured, and can be copied.
///
/// A join or a dictionary may give one long string to many rows. It is then copied only once.
pub struct TextMove {
    stream: Stream,
    strings: Selection,
    /// A hash table of [`DistinctText`]s, or empty if each string is copied for itself.
    distinct: Buffer,
    total_bytes: usize,
    heap_bytes: usize,
}

impl TextMove {
    /// Measures those of each column's first `count` strings that lie within `from`.
    ///
    /// # Safety
    /// The columns have that many strings, on `stream`. They and their bytes outlive the result.
    pub unsafe fn new(
        stream: &Stream,
        columns: Vec<Texts>,
        count: usize,
        from: Range<u64>,
    ) -> Result<Self> {
        let (strings, distinct) = (Selection { columns, count, from }, Buffer::new(stream, 0)?);
        let mut this =
            Self { stream: stream.clone(), strings, distinct, total_bytes: 0, heap_bytes: 0 };
        this.total_bytes = this.measure(&this.strings)?;
        this.heap_bytes = this.total_bytes;
        if this.total_bytes > count * ORDINARY_ROW_BYTES {
            let slots = count * this.strings.columns.len() * 3 / 2 + 1;
            this.distinct = Buffer::filled(stream, slots * size_of::<DistinctText>(), 0)?;
            this.launch("list_distinct_text", &this.strings, 0)?;
            this.heap_bytes = this.measure(&this.distinct_strings())?;
        }
        Ok(this)
    }

    pub fn total_bytes(&self) -> usize {
        self.total_bytes
    }

    pub fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }

    /// Copies them into a new heap, which must outlive them.
    pub fn run(self) -> Result<Buffer> {
        let heap = Buffer::new(&self.stream, self.heap_bytes)?;
        if self.heap_bytes < self.total_bytes {
            self.launch("move_text", &self.distinct_strings(), heap.address())?;
            self.launch("follow_distinct_text", &self.strings, 0)?;
        } else if self.heap_bytes > 0 {
            self.launch("move_text", &self.strings, heap.address())?;
        }
        Ok(heap)
    }

    fn slots(&self) -> usize {
        self.distinct.len() / size_of::<DistinctText>()
    }

    fn distinct_strings(&self) -> Selection {
        let [addresses, lengths] =
            [offset_of!(DistinctText, bytes), offset_of!(DistinctText, length)]
                .map(|offset| self.distinct.address() + offset as u64);
        let columns = vec![Texts { addresses, lengths, stride: size_of::<DistinctText>() }];
        Selection { columns, count: self.slots(), from: ANY_ADDRESS }
    }

    fn measure(&self, strings: &Selection) -> Result<usize> {
        if strings.columns.is_empty() || strings.count == 0 {
            return Ok(0);
        }
        Ok(self.launch("measure_text", strings, 0)?.read_one::<u64>()? as usize)
    }

    /// Returns the counter of the heap's bytes. Only `move_text` has a use for a heap.
    fn launch(&self, kernel: &'static str, strings: &Selection, heap: u64) -> Result<Buffer> {
        let kernels = Module::load(self.stream.gpu(), MOVE_TEXT_SOURCE)?;
        let used = Buffer::zeroed::<u64>(&self.stream)?;
        for &Texts { addresses, lengths, stride } in &strings.columns {
            let args = MoveTextArgs {
                addresses,
                lengths,
                stride: stride as u64,
                count: strings.count as u64,
                begin: strings.from.start,
                end: strings.from.end,
                heap,
                used: used.address(),
                distinct: self.distinct.address(),
                slots: self.slots() as u64,
            };
            // SAFETY: the promise made to `new`, and a heap has the size that measuring gave.
            unsafe { kernels.launch(&self.stream, kernel, strings.count, &args) }?;
        }
        Ok(used)
    }
}
