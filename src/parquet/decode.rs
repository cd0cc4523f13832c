//! Uploads a batch, and launches the kernels that decode it.

use std::ops::Range;

use super::args::{self, DecodeArgs, DecodeStatus};
use super::column_chunk::ChunkName;
use crate::column::Chunk;
use crate::device::{Buffer, Grid, Module, Staging, Stream};
use crate::error::Result;

pub const DECODE_SOURCE: &str = "#include \"dfcuda/parquet/pages.cuh\"\n";

/// Two warps, so that the emulator tests the barriers between them.
const MIN_THREADS: usize = 64;

/// An array among the uploaded bytes.
#[derive(Clone, Copy)]
pub(super) struct Items {
    pub position: usize,
    pub count: usize,
}

/// Pages in pinned memory, and the work that makes a chunk of them.
pub struct Batch {
    pub rows: usize,
    /// The start of the chunk, and from `head_bytes` on what the kernels read: first their status.
    pub(super) staging: Staging,
    pub(super) head_bytes: usize,
    pub(super) arrow_bytes: usize,
    pub(super) bitmaps: Vec<Range<usize>>,
    pub(super) chunk_bytes: usize,
    pub(super) scratch_bytes: usize,
    pub(super) owners: Vec<ChunkName>,
    pub(super) compressed: Items,
    pub(super) dictionaries: Items,
    pub(super) pages: Items,
    /// Whether some strings must be put together, in memory whose size only the device can tell.
    pub(super) needs_heap: bool,
}

struct Decoder<'a> {
    stream: &'a Stream,
    kernels: Module,
    uploaded: Buffer,
    scratch: Buffer,
    chunk: Buffer,
    /// Its position in the chunk.
    heap: usize,
}

impl Batch {
    /// The chunk is complete on return. After a failure for lack of memory, it may be called again.
    pub fn decode(&mut self, stream: &Stream) -> Result<Chunk> {
        // A copy may still be reading the staged bytes.
        self.try_decode(stream).inspect_err(|_| stream.synchronize_or_log())
    }

    fn try_decode(&mut self, stream: &Stream) -> Result<Chunk> {
        let kernels = Module::load(stream.gpu(), DECODE_SOURCE)?;
        let (staged_bytes, heap) = (self.staging.len(), self.chunk_bytes);
        let (head, rest) = self.staging.slice::<u8>(0, staged_bytes).split_at(self.head_bytes);
        let mut chunk = Buffer::new(stream, self.chunk_bytes)?;
        let scratch = Buffer::new(stream, self.scratch_bytes)?;
        let mut uploaded = Buffer::new(stream, rest.len())?;
        // SAFETY: `decode` waits for the stream, however this ends.
        unsafe { uploaded.start_write(rest).and_then(|()| chunk.start_write(head)) }?;
        self.bitmaps.iter().try_for_each(|bitmap| chunk.fill_range(bitmap.clone(), 0xff))?;
        let mut decoder = Decoder { stream, kernels, uploaded, scratch, chunk, heap };

        decoder.launch("decompress_pages", self.compressed)?;
        if self.needs_heap {
            decoder.launch("measure_pages", self.pages)?;
            let heap_bytes = decoder.wait(&self.owners)?.heap_bytes as usize;
            decoder.chunk.resize(heap + heap_bytes, heap)?;
        }
        decoder.launch("decode_pages", self.dictionaries)?;
        decoder.launch("decode_pages", self.pages)?;
        decoder.wait(&self.owners)?;
        let (rows, arrow_bytes) = (self.rows, self.arrow_bytes);
        Ok(Chunk { memory: decoder.chunk, rows, arrow_bytes, uploaded_bytes: staged_bytes })
    }
}

impl Decoder<'_> {
    fn launch(&self, kernel: &str, items: Items) -> Result<()> {
        let properties = self.stream.gpu().properties();
        let grid = Grid {
            blocks: items.count.min(properties.max_blocks),
            block_threads: properties.block_threads.clamp(MIN_THREADS, args::PAGE_THREADS as usize),
            shared_bytes: args::PAGE_SHARED_BYTES as usize,
        };
        let args = DecodeArgs {
            items: self.uploaded.address() + items.position as u64,
            count: items.count as u64,
            uploaded: self.uploaded.address(),
            scratch: self.scratch.address(),
            chunk: self.chunk.address(),
            heap: self.heap as u64,
            status: self.uploaded.address(),
        };
        // SAFETY: `BatchBuilder` gave each item room at its positions, and the heap has the size that
        // measuring gave. The kernels check all that a page itself says.
        unsafe { self.kernels.launch_grid(self.stream, kernel, grid, &args) }
    }

    fn wait(&self, owners: &[ChunkName]) -> Result<DecodeStatus> {
        self.stream.sleep_until_idle()?;
        let status: DecodeStatus = self.uploaded.read_one()?;
        let cause = match status.damage as u32 {
            0 => return Ok(status),
            args::DAMAGED_COMPRESSION => "a page cannot be decompressed",
            args::DAMAGED_LEVELS => "a page's definition levels are invalid or cut off",
            args::DAMAGED_INDEX => "a value is not in its dictionary",
            args::DAMAGED_UTF8 => "a string is not UTF-8",
            args::DAMAGED_VALUES => "a page's values are invalid or cut off",
            other => unreachable!("no kernel reports damage of kind {other}"),
        };
        Err(owners[(status.damage >> 32) as usize].damaged(cause))
    }
}
