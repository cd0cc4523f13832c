//! Copies strings out of memory that is about to go.

use std::mem::offset_of;
use std::ops::Range;

use super::args::{DistinctText, MoveTextArgs, TEXT_PIECE_BYTES, TextCounts, TextPiece};
use super::size::ORDINARY_ROW_BYTES;
use crate::device::{Buffer, Module, Stream};
use crate::error::Result;

pub const MOVE_TEXT_SOURCE: &str =
    "#include \"dfcuda/column/move_text.cuh\"\n#include \"dfcuda/column/pack_text.cuh\"\n";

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
            this.launch("list_distinct_text", &this.strings, Default::default())?;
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
            self.copy(&self.distinct_strings(), &heap)?;
            self.launch("follow_distinct_text", &self.strings, Default::default())?;
        } else if self.heap_bytes > 0 {
            self.copy(&self.strings, &heap)?;
        }
        Ok(heap)
    }

    fn copy(&self, strings: &Selection, heap: &Buffer) -> Result<()> {
        // Only a string's last piece is short, and it follows a full one.
        let max_pieces = 2 * (heap.len() / TEXT_PIECE_BYTES as usize);
        let pieces = Buffer::of::<TextPiece>(&self.stream, max_pieces)?;
        let args =
            MoveTextArgs { heap: heap.address(), pieces: pieces.address(), ..Default::default() };
        let used = self.launch("move_text", strings, args)?;
        let args = MoveTextArgs { used: used.address(), ..args };
        let kernels = Module::load(self.stream.gpu(), MOVE_TEXT_SOURCE)?;
        let threads = max_pieces * self.stream.gpu().properties().block_threads;
        // SAFETY: `move_text` has listed pieces of the strings, and their places in the heap.
        unsafe { kernels.launch(&self.stream, "copy_text_pieces", threads, &args) }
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
        let used = self.launch("measure_text", strings, Default::default())?;
        Ok(used.read_one::<TextCounts>()?.bytes as usize)
    }

    /// Returns its [`TextCounts`]. Only `move_text` needs a `target`: a heap and a list of pieces.
    fn launch(
        &self,
        kernel: &'static str,
        strings: &Selection,
        target: MoveTextArgs,
    ) -> Result<Buffer> {
        let kernels = Module::load(self.stream.gpu(), MOVE_TEXT_SOURCE)?;
        let used = Buffer::zeroed::<TextCounts>(&self.stream)?;
        for &Texts { addresses, lengths, stride } in &strings.columns {
            let args = MoveTextArgs {
                addresses,
                lengths,
                stride: stride as u64,
                count: strings.count as u64,
                begin: strings.from.start,
                end: strings.from.end,
                used: used.address(),
                distinct: self.distinct.address(),
                slots: self.slots() as u64,
                ..target
            };
            // SAFETY: the promise made to `new`, and a heap has the size that measuring gave.
            unsafe { kernels.launch(&self.stream, kernel, strings.count, &args) }?;
        }
        Ok(used)
    }
}
