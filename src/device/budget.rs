//! A device's memory, as tables and queries share it.
//!
//! Each running query is promised a share: half for its launches, and half for one block of a join
//! or aggregate that it does in parts. State that lasts may grow only into what is left. Where the
//! promise cannot be kept, the query's buffers [overflow](super::overflow) to the host.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::{Error, Result};

/// A query's share is this fraction of the memory, up to so many bytes.
const SHARES: usize = 4;
const LARGEST_SHARE: usize = 1 << 30;
/// Launches that are too short cost more than overflowing does, so a share shrinks only this much.
const MOST_SHRINKING: usize = 8;
/// The driver needs memory of its own for kernels and streams: this fraction, up to so many bytes.
const DRIVER_PART: usize = 16;
const MOST_DRIVER_BYTES: usize = 512 << 20;

const POLL: Duration = Duration::from_millis(1);
/// A running query may be waiting for one that has yet to start, in the same client. So the next
/// one starts anyway if all have been idle for this long.
const STALL: Duration = Duration::from_millis(250);
/// For the same reason, all of a run's allocations together wait no longer than this.
const PATIENCE: Duration = Duration::from_millis(250);

pub struct Budget {
    capacity: usize,
    in_use: AtomicUsize,
    peak: AtomicUsize,
    /// The bytes of buffers that are on the host for lack of room. While they last, less is spare.
    pub(super) overflowed: AtomicUsize,
    runs: Mutex<Runs>,
}

#[derive(Default)]
struct Runs {
    /// The query of each. A query may have several.
    seated: Vec<usize>,
    queries: usize,
    /// What they were planned to need beyond their shares, whether or not they have it yet.
    claimed: usize,
    /// How many wait for the host, and when one last began to.
    idle: usize,
    idle_since: Option<Instant>,
    /// The tickets of those that wait to start.
    line: VecDeque<usize>,
    tickets: usize,
}

impl Budget {
    pub fn new(limit: usize, free: usize) -> Self {
        let capacity = limit.min(free - (free / DRIVER_PART).min(MOST_DRIVER_BYTES));
        let (in_use, peak, overflowed, runs) = Default::default();
        Self { capacity, in_use, peak, overflowed, runs }
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn in_use(&self) -> usize {
        self.in_use.load(Relaxed)
    }

    pub fn peak(&self) -> usize {
        self.peak.load(Relaxed)
    }

    /// The most for one block, or for one launch, of a query that starts now.
    pub(super) fn batch_bytes(&self) -> usize {
        let (share, free) = (self.share(), self.capacity - self.in_use());
        free.clamp(share / MOST_SHRINKING, share) / 2
    }

    /// What is neither in use nor promised to a query.
    pub fn unreserved(&self) -> usize {
        self.beyond_shares(self.runs.lock().queries.max(1))
    }

    /// What a query may take for one purpose: all that is spare, or a part of its share.
    pub fn available_to_query(&self) -> usize {
        self.unreserved().max(self.batch_bytes() / 2)
    }

    fn share(&self) -> usize {
        (self.capacity / SHARES).min(LARGEST_SHARE)
    }

    fn beyond_shares(&self, queries: usize) -> usize {
        let taken = self.in_use() + self.overflowed.load(Relaxed) + queries * self.share();
        self.capacity.saturating_sub(taken)
    }

    /// Counts `bytes` as in use, unless the limit forbids it or `allocate` gives `None`.
    pub(super) fn take(
        &self,
        bytes: usize,
        allocate: impl FnOnce() -> Result<Option<u64>>,
    ) -> Result<u64> {
        let budget = self.capacity;
        let full = |in_use| Error::OutOfMemory { requested: bytes, in_use, budget, progress: None };
        let grown = |used: usize| used.checked_add(bytes).filter(|&sum| sum <= budget);
        let before = self.in_use.fetch_update(Relaxed, Relaxed, grown).map_err(full)?;
        let address = allocate().and_then(|address| address.ok_or_else(|| full(before)));
        let address = address.inspect_err(|_| self.give_back(bytes))?;
        self.peak.fetch_max(before + bytes, Relaxed);
        Ok(address)
    }

    pub(super) fn give_back(&self, bytes: usize) {
        self.in_use.fetch_sub(bytes, Relaxed);
    }

    /// Waits in line until there is a share for `query` and room for the `claim` that it was planned
    /// with, or until `waited` fails.
    pub(super) fn seat<E>(
        self: &Arc<Self>,
        query: usize,
        claim: usize,
        mut waited: impl FnMut(Duration) -> Result<(), E>,
    ) -> Result<Seat, E> {
        let claim = claim.saturating_sub(self.share() / 2);
        let mut runs = self.runs.lock();
        runs.tickets += 1;
        let ticket = runs.tickets;
        runs.line.push_back(ticket);
        let outcome = loop {
            if runs.seated.contains(&query) {
                break Ok(());
            }
            let needed = if claim > 0 { runs.claimed + claim } else { 0 };
            let has_share = runs.queries == 0 || self.beyond_shares(runs.queries + 1) > needed;
            let is_stalled = runs.idle >= runs.seated.len()
                && runs.idle_since.is_some_and(|since| since.elapsed() > STALL);
            if runs.line[0] == ticket && (has_share || is_stalled) {
                runs.queries += 1;
                break Ok(());
            }
            drop(runs);
            let start = Instant::now();
            sleep(POLL);
            let goes_on = waited(start.elapsed());
            runs = self.runs.lock();
            if goes_on.is_err() {
                break goes_on;
            }
        };
        runs.line.retain(|&other| other != ticket);
        outcome?;
        runs.seated.push(query);
        runs.claimed += claim;
        Ok(Seat { budget: Arc::clone(self), query, claim, patience: PATIENCE.into() })
    }
}

/// One run's hold on its query's share.
pub struct Seat {
    budget: Arc<Budget>,
    query: usize,
    claim: usize,
    /// How much longer its allocations may wait.
    patience: Mutex<Duration>,
}

impl Seat {
    /// For a wait that may never end unless another query starts.
    pub fn idle<T>(&self, wait: impl FnOnce() -> T) -> T {
        let mut runs = self.budget.runs.lock();
        (runs.idle, runs.idle_since) = (runs.idle + 1, Some(Instant::now()));
        drop(runs);
        let outcome = wait();
        self.budget.runs.lock().idle -= 1;
        outcome
    }

    /// Repeats an allocation that found no room, while another query may yet free some.
    pub fn insist<T>(&self, mut allocate: impl FnMut() -> Result<T>) -> Result<T> {
        let mut patience = self.patience.lock();
        loop {
            let outcome = allocate();
            let is_short = matches!(outcome, Err(Error::OutOfMemory { .. }));
            if !is_short || patience.is_zero() || self.budget.runs.lock().queries == 1 {
                return outcome;
            }
            sleep(POLL);
            *patience = patience.saturating_sub(POLL);
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut runs = self.budget.runs.lock();
        let place = runs.seated.iter().position(|&query| query == self.query);
        runs.seated.swap_remove(place.expect("it is seated"));
        runs.claimed -= self.claim;
        runs.queries -= usize::from(!runs.seated.contains(&self.query));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_that_were_planned_against_the_same_memory_take_turns() {
        let budget = Arc::new(Budget::new(64 << 30, usize::MAX));
        let at_once = |query, claim| budget.seat(query, claim, Err).ok();
        let first = at_once(1, 40 << 30).unwrap();
        assert!(at_once(2, 40 << 30).is_none() && at_once(3, 1 << 20).is_some());
        drop(first);
        assert!(at_once(2, 40 << 30).is_some());
    }
}
