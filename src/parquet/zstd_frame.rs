//! Reads the headers of a ZSTD frame (RFC 8878), so that the device can decode its blocks side by side.

use super::args::{self, ZSTD_BLOCK_BYTES, ZSTD_MAX_OFFSET, ZstdBlock};

const MAGIC: u64 = 0xfd2f_b528;
const MIN_MATCH_BYTES: u64 = 3;
/// The mode of a table that is the same as before.
const REPEATED: u64 = 3;
/// A frame may have one block, and one more for each of these many bytes of its output.
const MIN_BLOCK_BYTES: usize = 256;

/// `None` unless `frame` is one ordinary frame of `size` bytes, as far as its headers tell. The CPU
/// then decompresses it, or refuses it.
pub fn blocks(frame: &[u8], size: usize) -> Option<Vec<ZstdBlock>> {
    let mut reader = Reader { frame, at: 0, tree_at: None, tables_at: [None; 3] };
    reader.frame_header(size).filter(|()| size < ZSTD_MAX_OFFSET as usize - 3)?;
    let (mut blocks, mut least_bytes) = (Vec::new(), 0);
    while blocks.len() <= size / MIN_BLOCK_BYTES && least_bytes <= size as u64 {
        let header = reader.number(3)?;
        let block = reader.block(header >> 1 & 3, header >> 3)?;
        least_bytes +=
            u64::from(block.literal_count) + u64::from(block.sequence_count) * MIN_MATCH_BYTES;
        blocks.push(block);
        if header & 1 == 1 {
            return (reader.at == frame.len() && least_bytes <= size as u64).then_some(blocks);
        }
    }
    None
}

struct Reader<'a> {
    frame: &'a [u8],
    at: usize,
    /// What a later block may use again.
    tree_at: Option<u32>,
    tables_at: [Option<u32>; 3],
}

impl Reader<'_> {
    fn skip(&mut self, bytes: u64) -> Option<&[u8]> {
        let skipped = self.frame[self.at..].get(..bytes as usize)?;
        self.at += skipped.len();
        Some(skipped)
    }

    fn number(&mut self, bytes: u64) -> Option<u64> {
        Some(self.skip(bytes)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn frame_header(&mut self, size: usize) -> Option<()> {
        let (magic, flags) = (self.number(4)?, self.number(1)?);
        let has_window = flags >> 5 & 1 == 0;
        self.skip(has_window.into())?;
        let claimed = match flags >> 6 {
            0 if has_window => size as u64,
            1 => self.number(2)? + 256,
            log => self.number(1 << log)?,
        };
        // The low bits ask for a dictionary or a checksum.
        (magic == MAGIC && flags & 15 == 0 && claimed == size as u64).then_some(())
    }

    fn block(&mut self, kind: u64, size: u64) -> Option<ZstdBlock> {
        let end = self.at + size as usize;
        let mut block = match kind {
            0 | 1 => self.plain_literals(kind == 1, size)?,
            2 if size <= ZSTD_BLOCK_BYTES.into() => {
                let literals = self.literals_section()?;
                let block = self.sequences_section(literals)?;
                let rest = end.checked_sub(self.at)?;
                self.skip(rest as u64).filter(|_| (rest > 0) == (block.sequence_count > 0))?;
                block
            }
            _ => return None,
        };
        block.end = self.at as u32;
        Some(block)
    }

    fn literals(&mut self, kind: u32, count: u64, stored_bytes: u64) -> Option<ZstdBlock> {
        let literals_at = self.at as u32;
        self.skip(stored_bytes).filter(|_| count <= ZSTD_BLOCK_BYTES.into())?;
        Some(ZstdBlock {
            literals_kind: kind,
            literal_count: count as u32,
            literals_at,
            literals_end: self.at as u32,
            ..ZstdBlock::default()
        })
    }

    fn plain_literals(&mut self, is_run: bool, count: u64) -> Option<ZstdBlock> {
        match is_run {
            true => self.literals(args::LITERALS_RLE, count, 1),
            false => self.literals(args::LITERALS_RAW, count, count),
        }
    }

    fn literals_section(&mut self) -> Option<ZstdBlock> {
        let first = self.number(1)?;
        let (kind, format) = (first & 3, first >> 2 & 3);
        if kind < 2 {
            let count = match format {
                0 | 2 => first >> 3,
                _ => first >> 4 | self.number(format.div_ceil(2))? << 4,
            };
            return self.plain_literals(kind == 1, count);
        }
        let (bytes, bits) = [(2, 10), (2, 10), (3, 14), (4, 18)][format as usize];
        let sizes = first >> 4 | self.number(bytes)? << 4;
        let has_own_tree = kind == 2;
        self.tree_at = has_own_tree.then_some(self.at as u32).or(self.tree_at);
        let kind =
            if format == 0 { args::LITERALS_ONE_STREAM } else { args::LITERALS_FOUR_STREAMS };
        let block = self.literals(kind, sizes % (1 << bits), sizes >> bits)?;
        Some(ZstdBlock { tree_at: self.tree_at?, ..block })
    }

    /// Stops after the modes.
    fn sequences_section(&mut self, block: ZstdBlock) -> Option<ZstdBlock> {
        let count = match self.number(1)? {
            few @ ..128 => few,
            255 => self.number(2)? + 0x7f00,
            high => (high - 128) << 8 | self.number(1)?,
        };
        if count == 0 {
            return Some(block);
        }
        let modes_at = self.at as u32;
        let modes = self.number(1).filter(|modes| modes & 3 == 0)?;
        for (table, shift) in self.tables_at.iter_mut().zip([6, 4, 2]) {
            *table = (modes >> shift & 3 != REPEATED).then_some(modes_at).or(*table);
        }
        let [literal_lengths_at, offsets_at, match_lengths_at] = self.tables_at;
        Some(ZstdBlock {
            sequence_count: count as u32,
            modes_at,
            literal_lengths_at: literal_lengths_at?,
            offsets_at: offsets_at?,
            match_lengths_at: match_lengths_at?,
            ..block
        })
    }
}
