//! Pins host memory. The driver takes 0.7 ms for each MiB that it allocates itself, and meanwhile no
//! other thread's call goes on. Huge pages that are mapped already register several times faster.

use std::collections::HashSet;
use std::ffi::c_void;
use std::ptr::{self, NonNull};

use cudarc::driver::sys::{CU_MEMHOSTREGISTER_DEVICEMAP, CUdevice_attribute as Attribute};
use parking_lot::Mutex;

use super::context::Context;
use super::driver::{none_if_out_of_memory, written};
use crate::error::Result;

const HUGE_PAGE_BYTES: usize = 2 << 20;

pub struct HostMemory {
    /// Whether kernels would find registered memory at the host's address.
    may_register: bool,
    registered: Mutex<HashSet<usize>>,
}

impl HostMemory {
    pub fn new(context: &Context) -> Result<Self> {
        let same = Attribute::CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM;
        Ok(Self { may_register: context.attribute(same)? != 0, registered: Mutex::default() })
    }

    pub fn allocate(&self, context: &Context, bytes: usize) -> Result<Option<NonNull<u8>>> {
        let memory = match self.register(context, bytes) {
            Some(memory) => Some(memory),
            None => context.call(|driver| {
                // SAFETY: it writes one address.
                let allocate =
                    |memory: &mut _| unsafe { (driver.cuMemHostAlloc)(memory, bytes, 0) };
                none_if_out_of_memory(written(allocate))
            })?,
        };
        Ok(memory.and_then(|memory| NonNull::new(memory.cast())))
    }

    fn register(&self, context: &Context, bytes: usize) -> Option<*mut c_void> {
        let is_possible = self.may_register && bytes.is_multiple_of(HUGE_PAGE_BYTES);
        let memory = is_possible.then(|| map_huge_pages(bytes))??;
        // SAFETY: the mapping has this size, and nothing else knows of it.
        let outcome = context.call(|driver| unsafe {
            (driver.cuMemHostRegister_v2)(memory, bytes, CU_MEMHOSTREGISTER_DEVICEMAP).result()
        });
        if outcome.is_err() {
            // SAFETY: as above.
            unsafe { libc::munmap(memory, bytes) };
            return None;
        }
        self.registered.lock().insert(memory.addr());
        Some(memory)
    }

    /// # Safety
    /// `memory` came from `allocate(bytes)`, and nothing uses it.
    pub unsafe fn free(&self, context: &Context, memory: NonNull<u8>, bytes: usize) {
        let memory = memory.as_ptr().cast::<c_void>();
        let is_registered = self.registered.lock().remove(&memory.addr());
        // SAFETY: the caller's promise. Memory that the driver may still know stays mapped.
        context.release(|driver| unsafe {
            if !is_registered {
                return (driver.cuMemFreeHost)(memory);
            }
            let code = (driver.cuMemHostUnregister)(memory);
            if code.result().is_ok() {
                libc::munmap(memory, bytes);
            }
            code
        });
    }
}

/// Zeroed and present. The pages are ordinary ones if the system has no others.
fn map_huge_pages(bytes: usize) -> Option<*mut c_void> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let (flags, padded) = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, bytes + HUGE_PAGE_BYTES);
    // SAFETY: each call is on a part of the new mapping.
    unsafe {
        let mapping = libc::mmap(ptr::null_mut(), padded, access, flags, -1, 0);
        if mapping == libc::MAP_FAILED {
            return None;
        }
        let before = mapping.addr().next_multiple_of(HUGE_PAGE_BYTES) - mapping.addr();
        let memory = mapping.add(before);
        libc::munmap(mapping, before);
        libc::munmap(memory.add(bytes), HUGE_PAGE_BYTES - before);
        // After a fork, a write would otherwise move the host to other pages than the device's.
        for advice in [libc::MADV_DONTFORK, libc::MADV_HUGEPAGE, libc::MADV_POPULATE_WRITE] {
            libc::madvise(memory, bytes, advice);
        }
        Some(memory)
    }
}
