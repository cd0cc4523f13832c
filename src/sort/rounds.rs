//! A sort by keys of any length. Each round sorts the rows that are still tied by one word: the number
//! of their tie, then the next bits of their keys.

use std::collections::VecDeque;

use super::args::{KEY_PARTS, KeyField, LENGTH_BITS, SortArgs};
use super::keys::Keys;
use super::radix::Pairs;
use crate::device::{Buffer, WARP_LANES};
use crate::error::Result;
use crate::table::Offsets;

/// Up to a chunk's rows over this, comparing all pairs takes less time than a round's waits.
const SMALL_SORTS_PER_CHUNK: usize = 128;

/// Returns the rows' 32-bit numbers in order. Ties keep the order that they are stored in.
pub fn sort(keys: &Keys) -> Result<Buffer> {
    let stream = &keys.stream;
    if keys.rows <= stream.gpu().full_chunk_rows() / SMALL_SORTS_PER_CHUNK {
        let order = Buffer::of::<u32>(stream, keys.rows)?;
        let args = SortArgs { order: order.address(), ..keys.args() };
        // SAFETY: each row has a place.
        unsafe { keys.launch("rank_rows", WARP_LANES, args) }?;
        return Ok(order);
    }
    let mut sorter =
        Sorter { keys, args: keys.args(), fields: keys.fields()?, ties: 1, lists: None };
    let Pairs { mut words, rows: order, .. } = sorter.round()?;
    sorter.args.order = order.address();
    while !sorter.fields.is_empty() && sorter.keep_ties(words)? {
        let sorted = sorter.round()?;
        // SAFETY: there is a sorted row for each place.
        unsafe {
            keys.launch("place_rows", 1, SortArgs { rows: sorted.rows.address(), ..sorter.args })
        }?;
        words = sorted.words;
    }
    Ok(order)
}

struct Sorter<'a> {
    keys: &'a Keys,
    /// For a kernel over the rows that are still tied.
    args: SortArgs,
    /// What no round has sorted by yet.
    fields: VecDeque<KeyField>,
    ties: usize,
    /// Their places and their ties, after the first round.
    lists: Option<[Buffer; 2]>,
}

impl Sorter<'_> {
    fn round(&mut self) -> Result<Pairs> {
        let (stream, fields) = (&self.keys.stream, self.take_word()?);
        let mut pairs = Pairs::new(stream, self.args.count as usize)?;
        let (listed, seen) =
            (Buffer::queued(stream, &fields)?, Buffer::zeroed::<[u64; 2]>(stream)?);
        let args = SortArgs {
            fields: listed.address(),
            field_count: fields.len() as u64,
            words: pairs.words.address(),
            rows: pairs.rows.address(),
            report: seen.address(),
            ..self.args
        };
        // SAFETY: there is a pair for each tied row.
        unsafe { self.keys.launch("make_words", 1, args) }?;
        let [set, clear]: [u64; 2] = seen.read_one()?;
        pairs.sort(stream, set & clear)?;
        Ok(pairs)
    }

    /// As many of the next bits as fit beside the number of a tie.
    fn take_word(&mut self) -> Result<Vec<KeyField>> {
        let (mut room, mut taken) = ((self.ties as u64 - 1).leading_zeros(), Vec::new());
        while let Some(field) = self.fields.pop_front_if(|field| room >= least_bits(field)) {
            if field.part < KEY_PARTS {
                let (bits, rest) = (field.bits.min(room), field.bits.saturating_sub(room));
                taken.push(KeyField { shift: rest, bits, ..field });
                room -= bits;
                if rest > 0 {
                    self.fields.push_front(KeyField { bits: rest, ..field });
                }
            } else if let Some(base) = self.first_difference(field)? {
                // The strings may go on, so nothing can follow them in this word.
                let bytes = (room - LENGTH_BITS) / u8::BITS;
                taken.push(KeyField { base, bits: bytes * u8::BITS + LENGTH_BITS, ..field });
                self.fields.push_front(KeyField { base: base + u64::from(bytes), ..field });
                break;
            }
        }
        Ok(taken)
    }

    /// Where any two tied rows' strings do. Skipping to there spares a round for each few bytes of a
    /// long common prefix.
    fn first_difference(&self, field: KeyField) -> Result<Option<u64>> {
        let stream = &self.keys.stream;
        let (field, least) =
            (Buffer::queued(stream, &[field])?, Buffer::queued(stream, &[u64::MAX])?);
        let args = SortArgs { fields: field.address(), report: least.address(), ..self.args };
        // SAFETY: the field is of a string.
        unsafe { self.keys.launch("find_difference", 1, args) }?;
        Ok(Some(least.read_one()?).filter(|&at| at != u64::MAX))
    }

    /// Goes on with only the rows whose word another has too. False if there are none.
    fn keep_ties(&mut self, words: Buffer) -> Result<bool> {
        let stream = &self.keys.stream;
        let mut marks = Offsets::new(stream, self.args.count as usize)?;
        let args = SortArgs { words: words.address(), marks: marks.address(), ..self.args };
        // SAFETY: there is a word and a mark for each row of the last round.
        unsafe { self.keys.launch("mark_ties", 1, args) }?;
        let totals = marks.accumulate()?;
        let (count, ties) = (totals as u32 as usize, (totals >> u32::BITS) as usize);

        let lists = [Buffer::of::<u32>(stream, count)?, Buffer::of::<u32>(stream, count)?];
        let [next_places, next_ties] = lists.each_ref().map(Buffer::address);
        // SAFETY: the lists have room for the rows that are marked.
        unsafe { self.keys.launch("list_ties", 1, SortArgs { next_places, next_ties, ..args }) }?;
        self.args =
            SortArgs { count: count as u64, places: next_places, ties: next_ties, ..self.args };
        (self.ties, self.lists) = (ties, Some(lists));
        Ok(count > 0)
    }
}

fn least_bits(field: &KeyField) -> u32 {
    if field.part < KEY_PARTS { 1 } else { u8::BITS + LENGTH_BITS }
}
