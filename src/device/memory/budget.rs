//! Accounts for a device's memory, and admits queries to it.
//!
//! Each admitted query has a reservation: half for its launches, and half for one batch of spilled
//! rows. Hash tables and other lasting state may grow only into unreserved memory. Where a
//! reservation cannot be honoured, the query's buffers [overflow](super::overflow) to the host.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::error::{Error, Result};

const RESERVATION_DIVISOR: usize = 4;
const MAX_RESERVATION: usize = 1 << 30;
/// Very short launches cost more than overflowing does, so batches shrink by this factor at most.
const MAX_SHRINK_FACTOR: usize = 8;
/// The driver needs memory of its own, for kernels and streams.
const DRIVER_DIVISOR: usize = 16;
const MAX_DRIVER_BYTES: usize = 512 << 20;

/// An admitted query may be waiting for a queued one, in the same client. So the next query is
/// admitted anyway once all have been idle for this long.
const STALL_TIMEOUT: Duration = Duration::from_millis(250);
/// For the same reason, all allocations under one permit together wait no longer than this.
const MAX_ALLOCATION_WAIT: Duration = Duration::from_millis(250);
/// Cancellation and stalls signal nothing, so a queued query looks for them this often.
const CHECK_INTERVAL: Duration = Duration::from_millis(20);

/// Gives an address, or `None` if the device is full.
type Allocator<'a> = &'a dyn Fn() -> Result<Option<u64>>;

pub struct Budget {
    capacity: usize,
    check_interval: Duration,
    state: Mutex<State>,
    /// Wakes allocations, when memory or a permit is released.
    released: Condvar,
    /// Wakes queued queries, when one of them may be admitted.
    admissible: Condvar,
}

#[derive(Default)]
struct State {
    in_use: usize,
    peak: usize,
    /// The bytes of buffers that overflowed to the host. They count against unreserved memory.
    overflowed: usize,
    /// The query of each permit. A query may have several permits, and still has one reservation.
    permits: Vec<usize>,
    queries: usize,
    /// What their plans need beyond their reservations, whether or not it is allocated yet.
    planned: usize,
    /// How many permits' holders wait for the host, and when one last began to.
    idle: usize,
    idle_since: Option<Instant>,
    /// The ticket and the planned bytes of each request for a permit.
    queue: VecDeque<(usize, usize)>,
    last_ticket: usize,
}

impl Budget {
    pub fn new(limit: usize, free: usize) -> Self {
        let capacity = limit.min(free - (free / DRIVER_DIVISOR).min(MAX_DRIVER_BYTES));
        let (state, released, admissible) = Default::default();
        Self { capacity, check_interval: CHECK_INTERVAL, state, released, admissible }
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn in_use(&self) -> usize {
        self.state.lock().in_use
    }

    pub fn peak(&self) -> usize {
        self.state.lock().peak
    }

    /// What is not in use, reserved or not. The driver may have less.
    pub fn free_bytes(&self) -> usize {
        self.capacity - self.in_use()
    }

    /// The most for one launch, or one batch of spilled rows, of a query that starts now.
    pub fn working_memory(&self) -> usize {
        self.free_bytes().clamp(self.reservation() / MAX_SHRINK_FACTOR, self.reservation()) / 2
    }

    /// What is neither in use nor reserved for a query.
    pub fn unreserved(&self) -> usize {
        let state = self.state.lock();
        self.unreserved_with(&state, state.queries.max(1))
    }

    /// What a query may take for one purpose: all that is unreserved, or some of its reservation.
    pub fn available_to_query(&self) -> usize {
        self.unreserved().max(self.working_memory() / 2)
    }

    pub fn out_of_memory(&self, requested: usize, in_use: usize) -> Error {
        Error::OutOfMemory { requested, in_use, budget: self.capacity, progress: None }
    }

    fn reservation(&self) -> usize {
        (self.capacity / RESERVATION_DIVISOR).min(MAX_RESERVATION)
    }

    fn unreserved_with(&self, state: &State, queries: usize) -> usize {
        self.capacity.saturating_sub(state.in_use + state.overflowed + queries * self.reservation())
    }

    /// Counts `bytes` as in use, unless the limit forbids it or `allocate` gives `None`.
    pub fn allocate(&self, bytes: usize, allocate: Allocator) -> Result<u64> {
        let mut state = self.state.lock();
        let before = state.in_use;
        let full = || self.out_of_memory(bytes, before);
        if bytes > self.capacity - before {
            return Err(full());
        }
        state.in_use += bytes;
        drop(state);
        let address = allocate().and_then(|address| address.ok_or_else(full));
        let address = address.inspect_err(|_| self.free(bytes))?;
        let mut state = self.state.lock();
        state.peak = state.peak.max(before + bytes);
        Ok(address)
    }

    pub fn free(&self, bytes: usize) {
        self.release(|state| state.in_use -= bytes);
    }

    pub(super) fn add_overflow(&self, bytes: usize) {
        self.state.lock().overflowed += bytes;
    }

    pub(super) fn remove_overflow(&self, bytes: usize) {
        self.release(|state| state.overflowed -= bytes);
    }

    /// Waiters test their conditions under the same lock, so none misses the change.
    fn release(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        self.released.notify_all();
        if self.next_to_admit(&state).is_some() {
            self.admissible.notify_all();
        }
    }

    /// The ticket at the front of the queue, if its query may start now.
    fn next_to_admit(&self, state: &State) -> Option<usize> {
        let &(ticket, planned) = state.queue.front()?;
        let needed = if planned > 0 { state.planned + planned } else { 0 };
        let fits = state.queries == 0 || self.unreserved_with(state, state.queries + 1) > needed;
        let is_stalled = state.idle >= state.permits.len()
            && state.idle_since.is_some_and(|since| since.elapsed() > STALL_TIMEOUT);
        (fits || is_stalled).then_some(ticket)
    }

    /// Queues until there is memory for a reservation and for the bytes that `query` was planned
    /// with. `waited` is told of each wait, and cancels the request by failing.
    pub fn admit<E>(
        self: &Arc<Self>,
        query: usize,
        planned: usize,
        mut waited: impl FnMut(Duration) -> Result<(), E>,
    ) -> Result<AdmissionPermit, E> {
        let planned = planned.saturating_sub(self.reservation() / 2);
        let mut state = self.state.lock();
        state.last_ticket += 1;
        let (ticket, mut outcome) = (state.last_ticket, Ok(()));
        state.queue.push_back((ticket, planned));
        while outcome.is_ok()
            && !state.permits.contains(&query)
            && self.next_to_admit(&state) != Some(ticket)
        {
            let start = Instant::now();
            self.admissible.wait_for(&mut state, self.check_interval);
            outcome = MutexGuard::unlocked(&mut state, || waited(start.elapsed()));
        }
        state.queue.retain(|&(other, _)| other != ticket);
        // The next in the queue may fit too, and this query's other requests need not queue.
        self.admissible.notify_all();
        outcome?;
        state.queries += usize::from(!state.permits.contains(&query));
        state.permits.push(query);
        state.planned += planned;
        let (budget, wait_left) = (Arc::clone(self), MAX_ALLOCATION_WAIT.into());
        Ok(AdmissionPermit { budget, query, planned, wait_left })
    }
}

pub struct AdmissionPermit {
    budget: Arc<Budget>,
    query: usize,
    planned: usize,
    /// How much longer its allocations may wait.
    wait_left: Mutex<Duration>,
}

impl AdmissionPermit {
    /// Runs a wait that may never end unless another query is admitted.
    pub fn block_on_host<T>(&self, wait: impl FnOnce() -> T) -> T {
        let mut state = self.budget.state.lock();
        (state.idle, state.idle_since) = (state.idle + 1, Some(Instant::now()));
        drop(state);
        let outcome = wait();
        self.budget.state.lock().idle -= 1;
        outcome
    }

    /// As [`Budget::allocate`], but waits and retries while another query may yet free memory.
    pub fn allocate(&self, bytes: usize, allocate: Allocator) -> Result<u64> {
        let mut wait_left = self.wait_left.lock();
        loop {
            let (start, outcome) = (Instant::now(), self.budget.allocate(bytes, allocate));
            let Err(Error::OutOfMemory { in_use, .. }) = outcome else { return outcome };
            let mut state = self.budget.state.lock();
            if wait_left.is_zero() || state.queries == 1 {
                return outcome;
            }
            let must_wait = |state: &mut State| state.in_use >= in_use && state.queries > 1;
            self.budget.released.wait_while_for(&mut state, must_wait, *wait_left);
            *wait_left = wait_left.saturating_sub(start.elapsed());
        }
    }
}

impl Drop for AdmissionPermit {
    fn drop(&mut self) {
        self.budget.release(|state| {
            let index = state.permits.iter().position(|&query| query == self.query);
            state.permits.swap_remove(index.expect("its query is admitted"));
            state.planned -= self.planned;
            state.queries -= usize::from(!state.permits.contains(&self.query));
        });
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    const GIB: usize = 1 << 30;
    /// Only a lost wake-up waits this long.
    const TIMEOUT: Duration = Duration::from_secs(30);

    fn granted() -> Result<Option<u64>> {
        Ok(Some(1))
    }

    /// In early rounds `unblock` races with the start of `wait`, and in later ones it follows.
    fn assert_wakes(round: u64, wait: impl FnOnce() + Send, unblock: impl FnOnce()) {
        let start = Instant::now();
        thread::scope(|scope| {
            scope.spawn(wait);
            thread::sleep(Duration::from_micros(round * round));
            unblock();
        });
        assert!(start.elapsed() < TIMEOUT);
    }

    #[test]
    fn queries_that_were_planned_against_the_same_memory_take_turns() {
        let budget = Arc::new(Budget::new(64 * GIB, usize::MAX));
        let at_once = |query, planned| budget.admit(query, planned, Err).ok();
        let first = at_once(1, 40 * GIB).unwrap();
        assert!(at_once(2, 40 * GIB).is_none() && at_once(3, 1 << 20).is_some());
        drop(first);
        assert!(at_once(2, 40 * GIB).is_some());
    }

    #[test]
    fn a_queued_query_wakes_when_memory_or_a_permit_is_released() {
        let budget = Budget { check_interval: TIMEOUT, ..Budget::new(4 * GIB, usize::MAX) };
        let budget = Arc::new(budget);
        let admit = |query| budget.admit(query, 0, |_| Ok::<_, ()>(())).unwrap();
        for round in 0..50 {
            let first = admit(1);
            budget.allocate(3 * GIB, &granted).unwrap();
            assert_wakes(round, || drop(admit(2)), || budget.free(3 * GIB));
            budget.allocate(3 * GIB, &granted).unwrap();
            assert_wakes(round, || drop(admit(2)), || drop(first));
            budget.free(3 * GIB);
        }
    }

    #[test]
    fn an_allocation_waits_for_memory_only_while_another_query_runs() {
        let budget = Arc::new(Budget::new(4 * GIB, usize::MAX));
        for round in 0..50 {
            let [permit, other] = [1, 2].map(|query| budget.admit(query, 0, Err).unwrap());
            *permit.wait_left.lock() = TIMEOUT;
            let fits = || permit.allocate(3 * GIB, &granted).is_ok();
            assert!(fits());
            assert_wakes(round, || assert!(fits()), || budget.free(3 * GIB));
            assert_wakes(round, || assert!(!fits()), || drop(other));
            budget.free(3 * GIB);
        }
    }
}
