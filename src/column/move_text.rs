//! Copies strings out of memory that is about to go.

use std::ops::Range;

use super::args::MoveTextArgs;
use crate::Result;
use crate::device::{Buffer, Stream};

pub const MOVE_TEXT_SOURCE: &str = "#include \"dfcuda/column/move_text.cuh\"\n";

/// Wherever a string may lie. A NULL one points to neither end.
pub const ANY_ADDRESS: Range<u64> = 1..u64::MAX;

/// Where the first string's address and length are. The others' follow, `stride` bytes apart.
pub struct Texts {
    pub addresses: u64,
    pub lengths: u64,
    pub stride: usize,
}

/// Copies those of each column's first `count` strings that lie within `from` into a new heap,
/// which is returned and must outlive them.
///
/// # Safety
/// The columns have that many strings, on `stream`, and their bytes are alive.
pub unsafe fn move_text(
    stream: &Stream,
    columns: &[Texts],
    count: usize,
    from: Range<u64>,
) -> Result<Buffer> {
    // SAFETY: the caller's promise.
    let heap = unsafe { move_text_within(stream, columns, count, from, usize::MAX) }?;
    Ok(heap.expect("any size will do"))
}

/// `None`, with nothing moved, if the heap would be larger than `most_bytes`.
///
/// # Safety
/// As for [`move_text`].
pub unsafe fn move_text_within(
    stream: &Stream,
    columns: &[Texts],
    count: usize,
    from: Range<u64>,
    most_bytes: usize,
) -> Result<Option<Buffer>> {
    // SAFETY: the caller's promise.
    let bytes = unsafe { measure_text(stream, columns, count, &from) }?;
    if bytes > most_bytes {
        return Ok(None);
    }
    let heap = Buffer::new(stream, bytes)?;
    if heap.len() > 0 {
        // SAFETY: the caller's promise, and the heap has the size that measuring gave.
        unsafe { launch("move_text", stream, columns, count, &from, heap.address()) }?;
    }
    Ok(Some(heap))
}

/// The size of the heap that [`move_text`] would make.
///
/// # Safety
/// As for [`move_text`].
pub unsafe fn measure_text(
    stream: &Stream,
    columns: &[Texts],
    count: usize,
    from: &Range<u64>,
) -> Result<usize> {
    if columns.is_empty() || count == 0 {
        return Ok(0);
    }
    // SAFETY: the caller's promise, and this kernel has no use for a heap.
    let used = unsafe { launch("measure_text", stream, columns, count, from, 0) }?;
    Ok(used.read_one::<u64>()? as usize)
}

/// Returns the counter of the heap's bytes.
///
/// # Safety
/// As for [`move_text`], and `heap` has room for what the kernel writes.
unsafe fn launch(
    kernel: &'static str,
    stream: &Stream,
    columns: &[Texts],
    count: usize,
    from: &Range<u64>,
    heap: u64,
) -> Result<Buffer> {
    let (kernels, used) = (stream.gpu().module(MOVE_TEXT_SOURCE)?, Buffer::zeroed::<u64>(stream)?);
    for &Texts { addresses, lengths, stride } in columns {
        let args = MoveTextArgs {
            addresses,
            lengths,
            stride: stride as u64,
            count: count as u64,
            begin: from.start,
            end: from.end,
            heap,
            used: used.address(),
        };
        // SAFETY: the caller's promise.
        unsafe { kernels.launch(stream, kernel, count, &args) }?;
    }
    Ok(used)
}
