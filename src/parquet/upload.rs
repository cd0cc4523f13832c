//! The bytes of a batch's pages, on their way to the device.
//!
//! Those that were read into pinned memory are uploaded from there. The others are staged first.

use std::ops::Range;

use bytes::Bytes;
use zstd::bulk::Decompressor;

use super::args::{self, CompressedBytes};
use super::column_chunk::ChunkName;
use super::section::{Codec, Section};
use crate::device::Staging;
use crate::error::Result;

/// To upload this much that no one needs takes as long as to start another copy.
const MAX_GAP_BYTES: usize = 256 << 10;

pub struct UploadBuilder {
    pinned: Bytes,
    sections: Vec<(Section, CompressedBytes)>,
}

/// On the device, the spans lie end to end, and the staged bytes follow.
pub struct Upload {
    pub spans: Vec<Bytes>,
    pub staged_at: usize,
    /// The longest first, so that it does not end last.
    pub items: Vec<CompressedBytes>,
}

impl UploadBuilder {
    /// Any of the sections may be a slice of `pinned`.
    pub fn new(pinned: Bytes) -> Self {
        Self { pinned, sections: Vec::new() }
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
        let item_bytes = (upload.items.len() + staged.len()) * size_of::<CompressedBytes>();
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
        upload.items.sort_by_key(|item| std::cmp::Reverse(item.to_bytes));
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
        Self { spans, staged_at: position.next_multiple_of(align_of::<u128>()), items }
    }
}

fn range_within(whole: &[u8], part: &[u8]) -> Option<Range<usize>> {
    let start = whole.element_offset(part.first()?)?;
    Some(start..start + part.len())
}
