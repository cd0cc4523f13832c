//! The one table under [`super::HashTable`], joins and aggregates: its memory, growth and kernels.

use super::args::{
    BUCKET_BYTES, EMPTY_BYTE, EntriesArgs, InsertArgs, InsertCounts, LookupArgs, MoveArgs, Pairs,
    TableMemory,
};
use super::parameters::sealed::Passes;
use super::{Key, Policy, Reduction, Value};
use crate::device::{Buffer, Module, Stream};
use crate::{Error, Result};

/// The share of slots in use at which a table grows. Below 1, so a free slot always exists.
const MAX_LOAD: f64 = 0.75;
/// In buckets. Well-spread keys all but never travel this far.
const FIRST_PROBE_CAP: u64 = 128;
/// Input goes in by pieces that would fit even if every key were new. The lower bound keeps
/// launches large; the upper one keeps the room for handed-back pairs small.
const PIECE_ROWS: std::ops::Range<usize> = 1 << 20..1 << 24;

/// A table's type parameters, erased.
#[derive(Clone)]
pub struct Layout {
    pub source: String,
    key_bytes: usize,
    value_bytes: usize,
    passes: Passes,
}

impl Layout {
    pub fn of<K: Key, V: Value, R: Reduction, P: Policy>() -> Self {
        let [key, value, reduction, policy] =
            [K::CUDA_NAME, V::CUDA_NAME, R::CUDA_NAME, P::CUDA_NAME];
        Self {
            source: format!(
                "#include \"dfcuda/table/view.cuh\"\n\
                 namespace dfcuda {{ using Table = View<{key}, {reduction}<{value}>, {policy}>; }}\n\
                 #include \"dfcuda/table/bulk.cuh\"\n"
            ),
            key_bytes: size_of::<K>(),
            value_bytes: size_of::<V>(),
            passes: R::PASSES,
        }
    }

    fn slot_bytes(&self) -> usize {
        2 * self.key_bytes.max(self.value_bytes)
    }

    fn slots(&self, buckets: usize) -> usize {
        buckets * (BUCKET_BYTES as usize / self.slot_bytes())
    }
}

pub struct RawTable {
    stream: Stream,
    kernels: Module,
    layout: Layout,
    memory: Buffer,
    buckets: usize,
    len: usize,
    pub(super) max_load: f64,
    pub(super) probe_cap: u64,
}

impl RawTable {
    pub fn new(stream: &Stream, layout: Layout, keys: usize) -> Result<Self> {
        let mut table = Self {
            stream: stream.clone(),
            kernels: stream.gpu().module(&layout.source)?,
            layout,
            memory: Buffer::new(stream, 0)?,
            buckets: 0,
            len: 0,
            max_load: MAX_LOAD,
            probe_cap: FIRST_PROBE_CAP,
        };
        table.reserve(keys.max(1))?;
        Ok(table)
    }

    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// The keys that [`Self::insert`] has added.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn capacity(&self) -> usize {
        (self.layout.slots(self.buckets) as f64 * self.max_load) as usize
    }

    /// For kernels that look up, or that insert within [`Self::capacity`] and so need no cap.
    pub fn view(&self) -> TableMemory {
        let buckets = self.buckets as u64;
        TableMemory { slots: self.memory.address(), buckets, probe_cap: buckets }
    }

    /// Makes room for `keys` keys in all. On failure the table is as it was.
    pub fn reserve(&mut self, keys: usize) -> Result<()> {
        if keys <= self.capacity() {
            return Ok(());
        }
        let slots = (keys as f64 / self.max_load) as usize;
        let buckets = (slots / self.layout.slots(1)).saturating_add(1).max(2 * self.buckets);
        if buckets > u32::MAX as usize {
            return Err(Error::InvalidInput(format!(
                "{keys} keys are too many: a table has at most {} buckets",
                u32::MAX
            )));
        }
        let bytes = (self.layout.slots(buckets) + 1) * self.layout.slot_bytes();
        let memory = Buffer::filled(&self.stream, bytes, EMPTY_BYTE)?;
        let count = self.memory.len() / self.layout.slot_bytes();
        let buckets = buckets as u64;
        let args = MoveArgs {
            table: TableMemory { slots: memory.address(), buckets, probe_cap: buckets },
            slots: self.memory.address(),
            count: count as u64,
            counts: 0,
        };
        // SAFETY: both tables have this layout, and the new one is the larger.
        unsafe { self.kernels.launch(&self.stream, "rehash", count, &args) }?;
        (self.memory, self.buckets) = (memory, buckets as usize);
        Ok(())
    }

    /// Inserts all pairs, growing as needed. If it fails for lack of memory, some first rows are
    /// in and the others are not; nothing is lost.
    ///
    /// # Safety
    /// `pairs` points to that many keys and values of the table's types, on the table's stream.
    pub unsafe fn insert(&mut self, mut pairs: Pairs) -> Result<()> {
        while pairs.count > 0 {
            let left = pairs.count as usize;
            self.reserve(self.len + left.min(PIECE_ROWS.start))?;
            let count = left.min(self.capacity() - self.len).min(PIECE_ROWS.end) as u64;
            // SAFETY: the piece is a part of `pairs`.
            unsafe { self.insert_piece(Pairs { count, ..pairs }) }?;
            pairs.first += count;
            pairs.count -= count;
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Self::insert`], and the table has room for every pair.
    unsafe fn insert_piece(&mut self, pairs: Pairs) -> Result<()> {
        let rows = pairs.count as usize;
        let (first_pass, later_passes): (_, &[_]) = match self.layout.passes {
            Passes::One => ("insert_pairs", &[]),
            Passes::KeysThenValues => ("insert_keys", &["apply_values"]),
            Passes::LastRowWins => ("insert_pairs", &["elect_last", "write_last"]),
        };
        // Everything is allocated first: a piece must not stop halfway.
        let counts = Buffer::filled(&self.stream, size_of::<InsertCounts>(), 0)?;
        let handed_back = Buffer::new(&self.stream, rows * self.layout.slot_bytes())?;
        let elects = matches!(self.layout.passes, Passes::LastRowWins);
        let electors = if elects { self.layout.slots(self.buckets) + 1 } else { 0 };
        let last_writer = Buffer::filled(&self.stream, electors * size_of::<u32>(), 0)?;
        let args = InsertArgs {
            table: TableMemory {
                probe_cap: self.probe_cap.min(self.buckets as u64),
                ..self.view()
            },
            pairs,
            counts: counts.address(),
            handed_back: handed_back.address(),
            last_writer: last_writer.address(),
        };
        // SAFETY: the caller vouches for the pairs, and the scratch is sized for them above.
        unsafe { self.kernels.launch(&self.stream, first_pass, rows, &args) }?;

        let homeless = counts.read_one::<InsertCounts>()?.handed_back;
        let absorb = MoveArgs {
            table: self.view(),
            slots: handed_back.address(),
            count: homeless,
            counts: counts.address(),
        };
        // SAFETY: the first pass wrote that many slots. Later passes need every key to be in.
        unsafe {
            self.kernels.launch(&self.stream, "absorb", homeless as usize, &absorb)?;
            for pass in later_passes {
                self.kernels.launch(&self.stream, pass, rows, &args)?;
            }
        }
        self.len += counts.read_one::<InsertCounts>()?.filled as usize;
        if homeless > 0 {
            self.relieve_long_probes();
        }
        Ok(())
    }

    /// Growth shortens probes only in a crowded table: it never separates equal hashes.
    fn relieve_long_probes(&mut self) {
        let crowded = 2 * self.len >= self.layout.slots(self.buckets);
        if !crowded || self.reserve(self.capacity() + 1).is_err() {
            self.probe_cap = self.probe_cap.saturating_mul(2);
        }
    }

    /// Returns a value and a found byte for each key.
    pub fn lookup(&self, keys: &Buffer) -> Result<(Buffer, Buffer)> {
        let count = keys.len() / self.layout.key_bytes;
        let values = Buffer::new(&self.stream, count * self.layout.value_bytes)?;
        let found = Buffer::new(&self.stream, count)?;
        let args = LookupArgs {
            table: self.view(),
            keys: keys.address(),
            count: count as u64,
            values: values.address(),
            found: found.address(),
        };
        // SAFETY: each buffer holds `count` items, and the caller's is borrowed until the wait.
        unsafe { self.kernels.launch(&self.stream, "lookup", count, &args) }?;
        self.stream.synchronize()?;
        Ok((values, found))
    }

    /// Returns the keys and their values.
    pub fn entries(&self) -> Result<(Buffer, Buffer)> {
        let keys = Buffer::new(&self.stream, self.len * self.layout.key_bytes)?;
        let values = Buffer::new(&self.stream, self.len * self.layout.value_bytes)?;
        let count = Buffer::filled(&self.stream, size_of::<u64>(), 0)?;
        let args = EntriesArgs {
            table: self.view(),
            keys: keys.address(),
            values: values.address(),
            count: count.address(),
        };
        let slots = self.layout.slots(self.buckets);
        // SAFETY: exactly `len` slots are in use.
        unsafe { self.kernels.launch(&self.stream, "list_entries", slots, &args) }?;
        Ok((keys, values))
    }
}
