//! The bytes of a batch's pages, on their way to the device.
//!
//! Those that were read into pinned memory are uploaded from there. The others are staged first.

use std::cmp::Reverse;
use std::ops::Range;

use bytes::Bytes;
use rayon::prelude::*;
use zstd::bulk::Decompressor;

use super::args::{self, CompressedBytes, ZstdBlock};
use super::column_chunk::ChunkName;
use super::section::{Codec, Section, ZSTD_FACTOR};
use super::zstd_frame;
use crate::device::{Staging, THREAD_POOL};
use crate::error::Result;

/// One copy takes pages that have no more than a header between them. Other pages would take device
/// memory that no one has counted on.
const MAX_GAP_BYTES: usize = 1024;

pub struct UploadBuilder {
    pinned: Vec<Bytes>,
    sections: Vec<(Section, CompressedBytes)>,
    zstd_blocks: Vec<ZstdBlock>,
}

/// On the device, the spans lie end to end, and the staged bytes follow.
#[derive(Default)]
pub struct Upload {
    pub spans: Vec<Bytes>,
    pub staged_at: usize,
    /// The longest first, so that it does not end last.
    pub items: Vec<CompressedBytes>,
    pub zstd_blocks: Vec<ZstdBlock>,
}

impl UploadBuilder {
    /// Any of the sections may be a slice of one of `pinned`.
    pub fn new(pinned: Vec<Bytes>) -> Self {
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

    /// Hands the ZSTD to the device, unless its output has at most `host_bytes`.
    pub fn share_zstd(&mut self, host_bytes: usize, scratch_bytes: &mut usize) {
        let mut allocate = |bytes: usize| {
            let position = scratch_bytes.next_multiple_of(size_of::<u64>());
            *scratch_bytes = position + bytes;
            position as u64
        };
        let sections = Vec::from_iter(
            self.sections.iter_mut().filter(|(section, _)| matches!(section.codec, Codec::Zstd)),
        );
        if sections.iter().map(|(it, _)| it.uncompressed_bytes).sum::<usize>() <= host_bytes {
            return;
        }
        for (section, item) in sections {
            if let Some(blocks) = zstd_frame::blocks(&section.bytes, section.uncompressed_bytes)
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
        let (mut in_place, mut staged) = (vec![Vec::new(); self.pinned.len()], Vec::new());
        for (section, item) in self.sections {
            let mut buffers = self.pinned.iter().zip(&mut in_place);
            let found =
                buffers.find_map(|(all, own)| Some((own, range_within(all, &section.bytes)?)));
            match (section.codec, found) {
                (Codec::Device(_), Some((own, range))) => own.push((range, item)),
                _ => staged.push((section, item)),
            }
        }
        let mut upload = Upload::default();
        self.pinned.iter().zip(in_place).for_each(|(all, own)| upload.add_spans(all, own));
        upload.staged_at = upload.staged_at.next_multiple_of(align_of::<u128>());

        let bytes: usize = staged.iter().map(|(section, _)| section.uploaded_bytes()).sum();
        let item_bytes = (upload.items.len() + staged.len()) * size_of::<CompressedBytes>()
            + size_of_val(&*self.zstd_blocks);
        staging.ensure_capacity(staging.len() + bytes + item_bytes + extra_bytes)?;
        let mut from = (upload.staged_at + staging.len() - head_bytes) as u64;
        let (mut rest, mut compressed) = (staging.extend(bytes)?, Vec::new());
        for (section, item) in &staged {
            let to = rest.split_off_mut(..section.uploaded_bytes()).expect("each has its room");
            upload.items.push(CompressedBytes { from, ..*item });
            from += to.len() as u64;
            match section.codec {
                Codec::Zstd => compressed.push((&section.bytes, to, item.owner)),
                Codec::Device(_) => to.copy_from_slice(&section.bytes),
            }
        }
        if let Some(owner) = decompress_zstd(compressed) {
            return Err(owners[owner as usize].damaged("a page cannot be decompressed"));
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
    fn add_spans(&mut self, pinned: &Bytes, mut sections: Vec<(Range<usize>, CompressedBytes)>) {
        sections.sort_unstable_by_key(|(range, _)| range.start);
        for near in sections.chunk_by(|(a, _), (b, _)| b.start <= a.end + MAX_GAP_BYTES) {
            let start = near[0].0.start;
            let end = near.iter().map(|(range, _)| range.end).fold(start, usize::max);
            self.items.extend(near.iter().map(|(range, item)| CompressedBytes {
                from: (self.staged_at + range.start - start) as u64,
                ..*item
            }));
            self.spans.push(pinned.slice(start..end));
            self.staged_at += end - start;
        }
    }
}

/// On all cores. Returns the owner of a section that is damaged.
fn decompress_zstd(sections: Vec<(&Bytes, &mut [u8], u32)>) -> Option<u32> {
    if sections.is_empty() {
        return None;
    }
    let damaged = |zstd: &mut Decompressor, (from, to, owner): (&Bytes, &mut [u8], _)| {
        (zstd.decompress_to_buffer(from, to).ok() != Some(to.len())).then_some(owner)
    };
    let sections = sections.into_par_iter().map_init(Decompressor::default, damaged);
    THREAD_POOL.install(|| sections.flatten_iter().min())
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
