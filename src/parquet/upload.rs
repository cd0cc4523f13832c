//! The bytes of a batch's pages, on their way to the device.
//!
//! Those that were read into pinned memory are uploaded from there. The others are staged first.

use std::cmp::Reverse;
use std::ops::Range;

use bytes::Bytes;
use zstd::bulk::Decompressor;

use super::args::{self, CompressedBytes, ZstdBlock};
use super::column_chunk::ChunkName;
use super::section::{Codec, Section, ZSTD_FACTOR};
use super::zstd_frame;
use crate::device::Staging;
use crate::error::Result;

/// One copy takes pages that have no more than a header between them. Other pages would take device
/// memory that no one has counted on.
const MAX_GAP_BYTES: usize = 1024;

pub struct UploadBuilder {
    pinned: Bytes,
    sections: Vec<(Section, CompressedBytes)>,
    zstd_blocks: Vec<ZstdBlock>,
}

/// On the device, the spans lie end to end, and the staged bytes follow.
pub struct Upload {
    pub spans: Vec<Bytes>,
    pub staged_at: usize,
    /// The longest first, so that it does not end last.
    pub items: Vec<CompressedBytes>,
    pub zstd_blocks: Vec<ZstdBlock>,
}

impl UploadBuilder {
    /// Any of the sections may be a slice of `pinned`.
    pub fn new(pinned: Bytes) -> Self {
        Self { pinned, sections: Vec::new(), zstd_blocks: Vec::new() }
    }

    /// It is to be decompressed to position `to`.
    pub fn add(&mut self, section: Section, to: u64, owner: u32) {
        let item = CompressedBytes {
            to,
            from_bytes: section.uploaded_bytes() as u32,
            to_bytes: section.uncompressed_bytes as u32,
            codec: if let Codec::Device(codec) = section.codec { codec } else { args::CODEC_NONE },
            owner,
            ..CompressedBytes::default()
        };
        self.sections.push((section, item));
    }

    /// Leaves the host `host_bytes` of ZSTD's output, and hands the rest to the device. The host has
    /// the longest pages, for which the device would take longest.
    pub fn share_zstd(&mut self, mut host_bytes: usize, scratch_bytes: &mut usize) {
        let mut allocate = |bytes: usize| {
            let position = scratch_bytes.next_multiple_of(size_of::<u64>());
            *scratch_bytes = position + bytes;
            position as u64
        };
        let mut sections = Vec::from_iter(
            self.sections.iter_mut().filter(|(section, _)| matches!(section.codec, Codec::Zstd)),
        );
        sections.sort_by_key(|(section, _)| Reverse(section.uncompressed_bytes));
        for (section, item) in sections {
            if let Some(rest) = host_bytes.checked_sub(section.uncompressed_bytes) {
                host_bytes = rest;
            } else if let Some(blocks) =
                zstd_frame::blocks(&section.bytes, section.uncompressed_bytes)
                && section.bytes.len() + blocks.iter().flat_map(scratch_sizes).sum::<usize>()
                    <= ZSTD_FACTOR * section.uncompressed_bytes
            {
                section.codec = Codec::Device(args::CODEC_ZSTD);
                (item.codec, item.from_bytes) = (args::CODEC_ZSTD, section.bytes.len() as u32);
                (item.first_block, item.blocks) =
                    (self.zstd_blocks.len() as u32, blocks.len() as u32);
                self.zstd_blocks.extend(blocks.into_iter().map(|block| {
                    let [literals, sequences] = scratch_sizes(&block).map(&mut allocate);
                    ZstdBlock { literals, sequences, owner: item.owner, ..block }
                }));
            }
        }
    }

    /// `staging` is uploaded from `head_bytes` on. It gets room for `extra_bytes` more.
    pub fn finish(
        self,
        staging: &mut Staging,
        head_bytes: usize,
        extra_bytes: usize,
        owners: &[ChunkName],
    ) -> Result<Upload> {
        let (mut in_place, mut staged) = (Vec::new(), Vec::new());
        for (section, item) in self.sections {
            match (section.codec, range_within(&self.pinned, &section.bytes)) {
                (Codec::Device(_), Some(range)) => in_place.push((range, item)),
                _ => staged.push((section, item)),
            }
        }
        let mut upload = Upload::of_spans(&self.pinned, in_place);

        let bytes: usize = staged.iter().map(|(section, _)| section.uploaded_bytes()).sum();
        let item_bytes = (upload.items.len() + staged.len()) * size_of::<CompressedBytes>()
            + size_of_val(&*self.zstd_blocks);
        staging.ensure_capacity(staging.len() + bytes + item_bytes + extra_bytes)?;
        let mut zstd = None;
        for (section, item) in staged {
            let from = (upload.staged_at + staging.len() - head_bytes) as u64;
            let to = staging.extend(section.uploaded_bytes())?;
            if let Codec::Zstd = section.codec {
                let zstd = zstd.get_or_insert_with(Decompressor::default);
                if zstd.decompress_to_buffer(&section.bytes, to).ok() != Some(to.len()) {
                    let owner = &owners[item.owner as usize];
                    return Err(owner.damaged("a page cannot be decompressed"));
                }
            } else {
                to.copy_from_slice(&section.bytes);
            }
            upload.items.push(CompressedBytes { from, ..item });
        }
        upload.zstd_blocks = self.zstd_blocks;
        for item in &upload.items {
            let blocks =
                &mut upload.zstd_blocks[item.first_block as usize..][..item.blocks as usize];
            blocks.iter_mut().for_each(|block| block.frame = item.from);
        }
        upload.items.sort_by_key(|item| Reverse(item.to_bytes));
        Ok(upload)
    }
}

impl Upload {
    fn of_spans(pinned: &Bytes, mut sections: Vec<(Range<usize>, CompressedBytes)>) -> Self {
        sections.sort_unstable_by_key(|(range, _)| range.start);
        let (mut spans, mut items, mut position) = (Vec::new(), Vec::new(), 0);
        for near in sections.chunk_by(|(a, _), (b, _)| b.start <= a.end + MAX_GAP_BYTES) {
            let start = near[0].0.start;
            let end = near.iter().map(|(range, _)| range.end).fold(start, usize::max);
            items.extend(near.iter().map(|(range, item)| CompressedBytes {
                from: (position + range.start - start) as u64,
                ..*item
            }));
            spans.push(pinned.slice(start..end));
            position += end - start;
        }
        let staged_at = position.next_multiple_of(align_of::<u128>());
        Self { spans, staged_at, items, zstd_blocks: Vec::new() }
    }
}

/// Of its decoded literals and sequences.
fn scratch_sizes(block: &ZstdBlock) -> [usize; 2] {
    let literals = if block.literals_kind == args::LITERALS_RAW { 0 } else { block.literal_count };
    [literals as usize, (block.sequence_count as usize + 1) * size_of::<u64>()]
}

fn range_within(whole: &[u8], part: &[u8]) -> Option<Range<usize>> {
    let start = whole.element_offset(part.first()?)?;
    Some(start..start + part.len())
}
