//! Host memory that stands in for device memory, so that no query fails for lack of it.
//!
//! Kernels reach pinned memory at the same addresses as the host does. Each access crosses the bus,
//! so this is the last resort, after waiting and spilling.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::budget::Budget;
use super::pinned::{Pinned, PinnedPool};
use crate::error::Result;

/// Pinning is slow, so buffers up to this size are rounded to powers of two, and reused.
const MAX_REUSED_BYTES: usize = 16 << 20;

/// One stream's host buffers. Its work runs in order, so it can reuse one without waiting.
#[derive(Default)]
pub struct HostOverflow {
    idle: Mutex<Vec<Pinned>>,
    total_bytes: AtomicUsize,
}

impl HostOverflow {
    /// `None` if the host can pin no more.
    pub fn allocate(
        &self,
        pool: &PinnedPool,
        budget: &Budget,
        bytes: usize,
    ) -> Result<Option<Pinned>> {
        let len = if bytes <= MAX_REUSED_BYTES { bytes.next_power_of_two() } else { bytes };
        let mut idle = self.idle.lock();
        let buffer = match idle.iter().position(|buffer| buffer.len() == len) {
            Some(index) => Some(idle.swap_remove(index)),
            None => pool.pin(len)?,
        };
        Ok(buffer.inspect(|_| {
            budget.add_overflow(len);
            self.total_bytes.fetch_add(bytes, Relaxed);
        }))
    }

    /// The stream's work may still use the buffer, so it is unpinned only after `wait_for_stream`.
    pub fn free(&self, budget: &Budget, buffer: Pinned, wait_for_stream: impl FnOnce()) {
        budget.remove_overflow(buffer.len());
        if buffer.len() <= MAX_REUSED_BYTES {
            self.idle.lock().push(buffer);
        } else {
            wait_for_stream();
        }
    }

    pub fn total_bytes(&self) -> usize {
        self.total_bytes.load(Relaxed)
    }
}
