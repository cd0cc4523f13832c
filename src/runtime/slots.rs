//! The memory of groups whose packed keys address their states.

use super::local_states::LocalStates;
use super::partitions::Partitions;
use super::sink::SinkLimits;
use crate::Result;
use crate::codegen::args::{GroupArgs, PipelineArgs, ResetArgs};
use crate::device::{Buffer, Module, Stream};
use crate::ir::{Addressing, State};

/// At this load a linear probe seldom leaves its first sector.
const SLOTS_PER_GROUP: usize = 2;
const FEWEST_SLOTS_PER_GROUP: f64 = 1.4;
/// A warp waits for its longest probe, so slots are sparser while they fit this share of the cache.
const SPARSE_SLOTS_PER_GROUP: usize = 8;
const SPARSE_SHARE: usize = 4;
const FEWEST_SLOTS: usize = 1 << 12;
/// A longer probe means that the slots are about four fifths full.
const FIRST_PROBE_CAP: usize = 256;
/// The slots and the probe cap grow by this much after an overflow.
const GROWTH: usize = 4;
/// A guess may take only this share of the memory, and so many bytes. So may partitions.
const GUESS_SHARE: usize = 8;
const MOST_GUESSED_BYTES: usize = 4 << 30;

pub struct Slots {
    stream: Stream,
    states: Buffer,
    args: GroupArgs,
    shared_bytes: usize,
    suit_partitions: bool,
    /// Those of the launch in progress.
    partitions: Option<Partitions>,
}

fn guess_bytes(stream: &Stream) -> usize {
    let budget = stream.gpu().budget();
    (budget.capacity() / GUESS_SHARE).min(MOST_GUESSED_BYTES).min(budget.available_to_query())
}

impl Slots {
    /// `None` if smaller slots have overflowed, and there is no room for more.
    ///
    /// # Safety
    /// `kernels` were generated for this state.
    pub unsafe fn new(
        stream: &Stream,
        state: &State,
        kernels: &Module,
        terms: SinkLimits,
    ) -> Result<Option<Self>> {
        let (local, growth) =
            (LocalStates::new(stream, state), GROWTH.saturating_pow(terms.overflows));
        let (slots, (args, shared_bytes)) = match state.addressing {
            Addressing::Hashed { expected, most } => {
                let (bytes, most) = (guess_bytes(stream), most.min(terms.most_rows));
                let fewest = FEWEST_SLOTS.min(stream.gpu().properties().chunk_rows);
                let cached = stream.gpu().properties().l2_bytes / SPARSE_SHARE / state.bytes;
                let wanted =
                    cached.clamp(SLOTS_PER_GROUP * expected, SPARSE_SLOTS_PER_GROUP * expected);
                // Longer probes cost less than partitions do.
                let unpartitioned = Partitions::most_bytes_without(stream) / state.bytes;
                let is_close = unpartitioned as f64 >= FEWEST_SLOTS_PER_GROUP * expected as f64;
                let wanted = if is_close { wanted.min(unpartitioned) } else { wanted };
                let guess = wanted.min(bytes / state.bytes).max(fewest);
                let enough = most.saturating_mul(SLOTS_PER_GROUP).max(fewest);
                (
                    guess.saturating_mul(growth).min(enough),
                    local.keyed(expected.saturating_mul(growth).min(most)),
                )
            }
            Addressing::Direct(slots) => {
                (slots, local.all(slots).unwrap_or_else(|| local.keyed(slots)))
            }
            Addressing::Single | Addressing::Numbered => unreachable!("these groups have no slots"),
        };
        let room = stream.gpu().budget().unreserved().max(stream.batch_bytes());
        let fits = slots < u32::MAX as usize && slots * state.bytes <= room;
        if terms.overflows > 0 && !fits {
            return Ok(None);
        }
        let states = Buffer::new(stream, slots * state.bytes)?;
        let reset = ResetArgs { states: states.address(), count: slots as u64 };
        // SAFETY: the kernels lay out the states as `State` does.
        unsafe { kernels.launch(stream, "reset_states", slots, &reset) }?;
        let probe_cap = FIRST_PROBE_CAP.saturating_mul(growth).min(slots) as u64;
        let args = GroupArgs { states: states.address(), slots: slots as u64, probe_cap, ..args };
        // Dense keys often come in order, and then have no random access to spare.
        let suit_partitions = matches!(state.addressing, Addressing::Hashed { .. })
            && states.len() > Partitions::most_bytes_without(stream);
        let stream = stream.clone();
        Ok(Some(Self { stream, states, args, shared_bytes, suit_partitions, partitions: None }))
    }

    pub fn len(&self) -> usize {
        self.args.slots as usize
    }

    /// The most rows that one launch should have.
    pub fn launch_rows(&self) -> usize {
        let rows = guess_bytes(&self.stream) / self.slot_bytes();
        if self.partitions_pay(rows) { rows } else { usize::MAX }
    }

    /// Returns the arguments and the shared memory for a launch.
    pub fn prepare(&mut self, rows: usize, blocks: usize) -> Result<(GroupArgs, usize)> {
        let rows = rows.min(guess_bytes(&self.stream) / self.slot_bytes());
        if !self.partitions_pay(rows) {
            return Ok((self.args, self.shared_bytes));
        }
        let partitions = Partitions::new(&self.stream, blocks, rows, self.slot_bytes())?;
        let (partitions, shared_bytes) = self.partitions.insert(partitions).args(self.shared_bytes);
        Ok((GroupArgs { partitions, ..self.args }, shared_bytes))
    }

    /// # Safety
    /// The pipeline in `kernels` has been launched with these arguments, from [`Self::prepare`].
    pub unsafe fn complete(&mut self, kernels: &Module, args: &PipelineArgs) -> Result<()> {
        // SAFETY: the caller's promise.
        self.partitions
            .take()
            .map_or(Ok(()), |lists| unsafe { lists.drain(&self.stream, kernels, args) })
    }

    /// Draining reads nearly all the slots, which fewer rows than groups would not.
    fn partitions_pay(&self, rows: usize) -> bool {
        self.suit_partitions && rows * SLOTS_PER_GROUP >= self.len()
    }

    fn slot_bytes(&self) -> usize {
        (self.states.len() / self.len()).max(1)
    }

    pub fn finish(self) -> Buffer {
        self.states
    }
}
