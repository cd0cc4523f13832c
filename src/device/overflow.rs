//! Host memory that stands in for device memory, so that no query fails for lack of it.
//!
//! Kernels reach pinned memory at the same addresses as the host does. Each access crosses the bus,
//! so this is the last resort, after waiting and spilling.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::Stream;
use super::pinned::Pinned;
use crate::Result;

/// Pinning is slow, so smaller blocks come in powers of two, and are kept until the stream goes.
const LARGEST_KEPT_BYTES: usize = 16 << 20;

/// One stream's. Its work runs in order, so it can use a block again without waiting.
#[derive(Default)]
pub(super) struct Overflow {
    idle: Mutex<Vec<Pinned>>,
    /// Of all the buffers that it has held.
    total_bytes: AtomicUsize,
}

impl Overflow {
    /// `None` if the host can pin no more.
    pub fn take(&self, stream: &Stream, bytes: usize) -> Result<Option<Pinned>> {
        let len = if bytes <= LARGEST_KEPT_BYTES { bytes.next_power_of_two() } else { bytes };
        let mut idle = self.idle.lock();
        let block = match idle.iter().position(|block| block.len() == len) {
            Some(place) => Some(idle.swap_remove(place)),
            None => stream.gpu().0.pinned.pin(len)?,
        };
        Ok(block.inspect(|_| {
            stream.gpu().budget().overflowed.fetch_add(len, Relaxed);
            self.total_bytes.fetch_add(bytes, Relaxed);
        }))
    }

    /// Work on `stream` may still use the block.
    pub fn give_back(&self, stream: &Stream, block: Pinned) {
        stream.gpu().budget().overflowed.fetch_sub(block.len(), Relaxed);
        if block.len() <= LARGEST_KEPT_BYTES {
            self.idle.lock().push(block);
        } else {
            stream.synchronize_or_log();
        }
    }

    pub fn total_bytes(&self) -> usize {
        self.total_bytes.load(Relaxed)
    }
}
