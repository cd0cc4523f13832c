//! The memory of groups whose packed keys address their states.

use super::args::{GroupArgs, ResetArgs};
use super::local_states::LocalStates;
use super::program::{Addressing, State};
use crate::device::{Buffer, Module, Stream};
use crate::{Error, Result};

/// At this load a linear probe seldom leaves its first sector.
const SLOTS_PER_GROUP: usize = 2;
const FEWEST_SLOTS: usize = 1 << 12;
/// A longer probe means that the slots are about four fifths full.
const FIRST_PROBE_CAP: usize = 256;
/// The slots and the probe cap grow by this much after an overflow.
const GROWTH: usize = 4;
/// A guess may take only this share of the memory, and so many bytes.
const GUESS_SHARE: usize = 8;
const MOST_GUESSED_BYTES: usize = 4 << 30;

pub struct Slots {
    states: Buffer,
    args: GroupArgs,
    shared_bytes: usize,
}

impl Slots {
    /// `attempt` counts the times that smaller slots have overflowed.
    ///
    /// # Safety
    /// `kernels` were generated for this state.
    pub unsafe fn new(
        stream: &Stream,
        state: &State,
        kernels: &Module,
        attempt: u32,
    ) -> Result<Self> {
        let (local, growth) = (LocalStates::new(stream, state), GROWTH.saturating_pow(attempt));
        let (slots, (args, shared_bytes)) = match state.addressing {
            Addressing::Hashed { expected, most } => {
                let bytes = (stream.gpu().memory_limit() / GUESS_SHARE).min(MOST_GUESSED_BYTES);
                let guess = (SLOTS_PER_GROUP * expected).min(bytes / state.bytes).max(FEWEST_SLOTS);
                let enough = most.saturating_mul(SLOTS_PER_GROUP).max(FEWEST_SLOTS);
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
        if slots >= u32::MAX as usize {
            return Err(Error::InvalidInput(format!(
                "an aggregate's groups need {slots} slots, and the limit is {}",
                u32::MAX - 1
            )));
        }
        let states = Buffer::new(stream, slots * state.bytes)?;
        let reset = ResetArgs { states: states.address(), count: slots as u64 };
        // SAFETY: the kernels lay out the states as `State` does.
        unsafe { kernels.launch(stream, "reset_states", slots, &reset) }?;
        let probe_cap = FIRST_PROBE_CAP.saturating_mul(growth).min(slots) as u64;
        let args = GroupArgs { states: states.address(), slots: slots as u64, probe_cap, ..args };
        Ok(Self { states, args, shared_bytes })
    }

    pub fn len(&self) -> usize {
        self.args.slots as usize
    }

    /// Returns the arguments and the shared memory for a launch.
    pub fn args(&self) -> (GroupArgs, usize) {
        (self.args, self.shared_bytes)
    }

    pub fn finish(self) -> Buffer {
        self.states
    }
}
