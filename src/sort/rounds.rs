//! A sort by keys of any length. Each round sorts the rows that are still tied by one word: the number
//! of their tie, then the next bits of their keys.

use std::collections::VecDeque;

use super::args::{KEY_PARTS, KeyField, LENGTH_BITS, RankTiesArgs, SortArgs};
use super::keys::{Keys, SOURCE};
use super::radix::{Pairs, Width};
use crate::device::{Buffer, Module, WARP_LANES};
use crate::error::Result;
use crate::table::Offsets;

/// Up to a chunk's rows over this, comparing all pairs takes less time than a round's waits.
const SMALL_SORTS_PER_CHUNK: usize = 128;
/// Numbers with more bits than this are first sorted by a narrow word, which tells most rows apart
/// for a third of a wide one's time.
const MAX_WHOLE_BITS: u32 = 48;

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
    let mut sorter = Sorter { keys, args: keys.args(), fields: keys.fields()?, ties: None };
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
    /// After the first round.
    ties: Option<Ties>,
}

struct Ties {
    count: u32,
    are_short: bool,
    /// What the sorter's arguments point to.
    _lists: [Buffer; 3],
}

impl Sorter<'_> {
    fn round(&mut self) -> Result<Pairs> {
        let are_short = self.ties.as_ref().is_some_and(|ties| ties.are_short);
        let last_tie = self.ties.as_ref().filter(|_| !are_short).map_or(0, |ties| ties.count - 1);
        let tie_bits = u32::BITS - last_tie.leading_zeros();
        let width = if are_short { Width::Wide } else { self.radix_width(tie_bits) };
        let (stream, fields) = (&self.keys.stream, self.take_bits(width.bits() - tie_bits)?);
        let mut pairs = Pairs::new(stream, self.args.count as usize, width)?;
        self.args.word_bytes = width as u64;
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
        if are_short {
            return self.rank_in_ties(&pairs);
        }
        let [set, clear]: [u64; 2] = seen.read_one()?;
        pairs.sort(stream, set & clear)?;
        Ok(pairs)
    }

    fn radix_width(&self, tie_bits: u32) -> Width {
        let numbers = self.fields.iter().take_while(|field| field.part < KEY_PARTS);
        let bits = tie_bits + numbers.clone().map(|field| field.bits).sum::<u32>();
        let all_fit = numbers.count() == self.fields.len() && bits <= Width::Narrow.bits();
        match all_fit || (self.ties.is_none() && bits > MAX_WHOLE_BITS) {
            true => Width::Narrow,
            false => Width::Wide,
        }
    }

    fn rank_in_ties(&self, pairs: &Pairs) -> Result<Pairs> {
        let (stream, SortArgs { count, ties, tie_starts, .. }) = (&self.keys.stream, self.args);
        let sorted = Pairs::new(stream, count as usize, Width::Wide)?;
        let args = RankTiesArgs {
            words: pairs.words.address(),
            rows: pairs.rows.address(),
            sorted_words: sorted.words.address(),
            sorted_rows: sorted.rows.address(),
            count,
            ties,
            tie_starts,
        };
        let kernels = Module::load(stream.gpu(), SOURCE)?;
        // SAFETY: both lists have a wide pair for each tied row.
        unsafe { kernels.launch(stream, "rank_in_ties", count as usize, &args) }?;
        Ok(sorted)
    }

    /// As many of the next fields' bits as there is room for.
    fn take_bits(&mut self, mut room: u32) -> Result<Vec<KeyField>> {
        let mut taken = Vec::new();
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
        let mut marks = Offsets::new(stream, (self.args.count as usize).div_ceil(WARP_LANES))?;
        let any_long = Buffer::zeroed::<u64>(stream)?;
        let [words, report] = [&words, &any_long].map(Buffer::address);
        let args = SortArgs { words, report, marks: marks.address(), ..self.args };
        // SAFETY: there is a word for each row of the last round, and a mark for each warpful.
        unsafe { self.keys.launch("mark_ties", 1, args) }?;
        let totals = marks.accumulate()?;
        let (count, ties) = (totals as u32, (totals >> u32::BITS) as u32);

        let list = |len: u32| Buffer::of::<u32>(stream, len as usize);
        let lists = [list(count)?, list(count)?, list(ties + 1)?];
        let [next_places, next_ties, tie_starts] = lists.each_ref().map(Buffer::address);
        let args = SortArgs { next_places, next_ties, tie_starts, ..args };
        // SAFETY: the lists have room for the rows and the ties that are marked.
        unsafe { self.keys.launch("list_ties", 1, args) }?;
        let (places, are_short) = (next_places, any_long.read_one::<u64>()? == 0);
        self.args =
            SortArgs { count: count.into(), places, ties: next_ties, tie_starts, ..self.args };
        self.ties = Some(Ties { count: ties, are_short, _lists: lists });
        Ok(count > 0)
    }
}

fn least_bits(field: &KeyField) -> u32 {
    if field.part < KEY_PARTS { 1 } else { u8::BITS + LENGTH_BITS }
}
