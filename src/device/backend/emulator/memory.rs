//! Emulated device memory: poisoned when fresh and when freed, with a guard on either side.

use std::alloc::{self, Layout};
use std::collections::HashMap;
use std::{ptr, slice};

use parking_lot::Mutex;

use crate::device::args::POISON;

/// Also the alignment, which is a GPU's.
const GUARD_BYTES: usize = 256;

/// The size of each live allocation, by address.
#[derive(Default)]
pub struct GuardedMemory(Mutex<HashMap<u64, usize>>);

fn layout(bytes: usize) -> Option<Layout> {
    Layout::from_size_align(bytes.checked_add(2 * GUARD_BYTES)?, GUARD_BYTES).ok()
}

impl GuardedMemory {
    pub fn allocate(&self, bytes: usize) -> Option<u64> {
        let layout = layout(bytes)?;
        // SAFETY: the layout is not empty, and the write stays inside it.
        let start = unsafe {
            let start = ptr::NonNull::new(alloc::alloc(layout))?;
            start.write_bytes(POISON, layout.size());
            start.as_ptr()
        };
        let address = start as u64 + GUARD_BYTES as u64;
        self.0.lock().insert(address, bytes);
        Some(address)
    }

    pub fn free(&self, address: u64) {
        let Some(layout) = self.0.lock().remove(&address).and_then(layout) else {
            return;
        };
        let start = (address as usize - GUARD_BYTES) as *mut u8;
        // SAFETY: `allocate` made this allocation with this layout, and it has just been unlisted.
        unsafe {
            start.write_bytes(POISON, layout.size());
            alloc::dealloc(std::hint::black_box(start), layout);
        }
    }

    pub fn guards_are_intact(&self) -> bool {
        self.0.lock().iter().all(|(&address, &bytes)| {
            [address as usize - GUARD_BYTES, address as usize + bytes].into_iter().all(|guard| {
                // SAFETY: the guard is part of a listed allocation, which the lock keeps alive.
                let guard = unsafe { slice::from_raw_parts(guard as *const u8, GUARD_BYTES) };
                guard == [POISON; GUARD_BYTES]
            })
        })
    }
}
