//! Uploads a batch, and launches the kernels that decode it.

use std::ops::Range;

use bytes::Bytes;

use super::args::{self, DecodeArgs, DecodeStatus};
use super::column_chunk::ChunkName;
use crate::column::Chunk;
use crate::device::{Buffer, Grid, Module, Staging, Stream};
use crate::error::Result;

pub const DECODE_SOURCE: &str = "#include \"dfcuda/parquet/pages.cuh\"\n";

/// So many of ZSTD's thread blocks run in the place of an ordinary one.
const SMALL_BLOCKS: usize = 4;

/// An array among the uploaded bytes.
#[derive(Clone, Copy)]
pub(super) struct Items {
    pub position: usize,
    pub count: usize,
}

/// Pages in pinned memory, and the work that makes a chunk of them.
pub struct Batch {
    pub rows: usize,
    /// The uploaded bytes start with these.
    pub(super) spans: Vec<Bytes>,
    pub(super) staged_at: usize,
    /// The start of the chunk. From `head_bytes` on, the uploaded bytes from `staged_at` on, which
    /// start with the kernels' status.
    pub(super) staging: Staging,
    pub(super) head_bytes: usize,
    pub(super) arrow_bytes: usize,
    pub(super) bitmaps: Range<usize>,
    pub(super) chunk_bytes: usize,
    pub(super) scratch_bytes: usize,
    pub(super) owners: Vec<ChunkName>,
    pub(super) zstd_blocks: Items,
    pub(super) compressed: Items,
    pub(super) dictionaries: Items,
    pub(super) pages: Items,
    /// Whether some strings must be put together, in memory whose size only the device can tell.
    pub(super) needs_heap: bool,
}

struct Decoder<'a> {
    stream: &'a Stream,
    kernels: Module,
    /// The uploaded bytes, and then scratch memory.
    uploaded: Buffer,
    chunk: Buffer,
    /// Its position in the chunk.
    heap: usize,
    /// Positions in `uploaded`.
    status: usize,
    zstd_blocks: usize,
    scratch: usize,
}

impl Batch {
    /// The chunk is complete on return. After a failure for lack of memory, it may be called again.
    pub fn decode(&mut self, stream: &Stream) -> Result<Chunk> {
        // A copy may still be reading the staged bytes.
        self.try_decode(stream).inspect_err(|_| stream.synchronize_or_log())
    }

    fn try_decode(&mut self, stream: &Stream) -> Result<Chunk> {
        let kernels = Module::load(stream.gpu(), DECODE_SOURCE)?;
        let (staged_bytes, heap, status) = (self.staging.len(), self.chunk_bytes, self.staged_at);
        self.staging.slice(self.head_bytes, 1)[0] = DecodeStatus::default();
        let (head, rest) = self.staging.slice::<u8>(0, staged_bytes).split_at(self.head_bytes);
        let mut chunk = Buffer::new(stream, self.chunk_bytes)?;
        let scratch = (self.staged_at + rest.len()).next_multiple_of(align_of::<u128>());
        let mut uploaded = Buffer::new(stream, scratch + self.scratch_bytes)?;
        let mut position = 0;
        // SAFETY: `decode` waits for the stream, however this ends.
        unsafe {
            for span in &self.spans {
                uploaded.start_write(position, span)?;
                position += span.len();
            }
            uploaded.start_write(self.staged_at, rest)?;
            chunk.start_write(0, head)?;
        }
        chunk.fill_range(self.bitmaps.clone(), 0xff)?;
        let zstd_blocks = self.zstd_blocks.position;
        let mut decoder =
            Decoder { stream, kernels, uploaded, chunk, heap, status, zstd_blocks, scratch };

        decoder.launch_zstd(self.zstd_blocks)?;
        decoder.launch("decompress_pages", self.compressed)?;
        if self.needs_heap {
            decoder.launch("measure_pages", self.pages)?;
            let heap_bytes = self.wait(&decoder)?.heap_bytes as usize;
            decoder.chunk.resize(heap + heap_bytes, heap)?;
        }
        decoder.launch("decode_pages", self.dictionaries)?;
        decoder.launch("decode_pages", self.pages)?;
        self.wait(&decoder)?;
        let (rows, arrow_bytes) = (self.rows, self.arrow_bytes);
        let uploaded_bytes = position + staged_bytes;
        Ok(Chunk { memory: decoder.chunk, rows, arrow_bytes, uploaded_bytes })
    }

    /// A copy to ordinary memory would keep its core busy, so the status comes back to `staging`.
    fn wait(&mut self, decoder: &Decoder) -> Result<DecodeStatus> {
        let status = self.staging.slice::<DecodeStatus>(self.head_bytes, 1);
        // SAFETY: `decode` waits for the stream, however this ends.
        unsafe { decoder.uploaded.start_read(decoder.status, status) }?;
        decoder.stream.sleep_until_idle()?;
        let status = status[0];
        let cause = match status.damage as u32 {
            0 => return Ok(status),
            args::DAMAGED_COMPRESSION => "a page cannot be decompressed",
            args::DAMAGED_LEVELS => "a page's definition levels are invalid or cut off",
            args::DAMAGED_INDEX => "a value is not in its dictionary",
            args::DAMAGED_UTF8 => "a string is not UTF-8",
            args::DAMAGED_VALUES => "a page's values are invalid or cut off",
            other => unreachable!("no kernel reports damage of kind {other}"),
        };
        Err(self.owners[(status.damage >> 32) as usize].damaged(cause))
    }
}

impl Decoder<'_> {
    fn launch(&self, kernel: &str, items: Items) -> Result<()> {
        let properties = self.stream.gpu().properties();
        let grid = Grid {
            blocks: items.count.min(properties.max_blocks),
            block_threads: properties.bulk_threads,
            shared_bytes: properties.bulk_threads * args::SHARED_BYTES_PER_THREAD as usize,
        };
        self.launch_grid(kernel, items, grid)
    }

    fn launch_zstd(&self, items: Items) -> Result<()> {
        let grid = Grid {
            blocks: items.count.min(SMALL_BLOCKS * self.stream.gpu().properties().max_blocks),
            block_threads: args::ZSTD_THREADS as usize,
            shared_bytes: args::ZSTD_SHARED_BYTES as usize,
        };
        self.launch_grid("decode_zstd_blocks", items, grid)
    }

    fn launch_grid(&self, kernel: &str, items: Items, grid: Grid) -> Result<()> {
        let args = DecodeArgs {
            items: self.uploaded.address() + items.position as u64,
            count: items.count as u64,
            uploaded: self.uploaded.address(),
            scratch: self.uploaded.address() + self.scratch as u64,
            zstd_blocks: self.uploaded.address() + self.zstd_blocks as u64,
            chunk: self.chunk.address(),
            heap: self.heap as u64,
            status: self.uploaded.address() + self.status as u64,
        };
        // SAFETY: `BatchBuilder` gave each item room at its positions, and the heap has the size that
        // measuring gave. The kernels check all that a page itself says.
        unsafe { self.kernels.launch_grid(self.stream, kernel, grid, &args) }
    }
}
