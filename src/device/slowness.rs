//! How fast this machine is, as it was measured once. The figures are kept beside the kernels.

use bytemuck::{Pod, Zeroable, bytes_of, try_pod_read_unaligned};
use parking_lot::Mutex;

use super::compile::KernelCache;
use super::threads::CORES;

/// Times, as multiples of those on a reference machine: an H200 on PCIe 5, and Xeon cores.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Slowness {
    /// Of a core in DataFusion's operators.
    pub compute: f64,
    /// Of a core in filling pinned memory.
    pub copy: f64,
    /// Of an upload from there.
    pub bus: f64,
    /// Of a query on the GPU that has next to no rows.
    pub latency: f64,
}

impl Slowness {
    pub const REFERENCE: Self = Self { compute: 1.0, copy: 1.0, bus: 1.0, latency: 1.0 };
}

pub struct KeptSlowness {
    /// Machines may share a cache, and a debug build is another machine.
    key: String,
    known: Mutex<Option<Slowness>>,
}

impl KeptSlowness {
    pub fn read(cache: &KernelCache, device: &str) -> Self {
        let (release, is_debug) = (env!("CARGO_PKG_VERSION"), cfg!(debug_assertions));
        let key =
            format!("slowness of {device} and {} cores in {release}, debug {is_debug}", *CORES);
        let entry = cache.disk.as_ref().and_then(|disk| disk.read(&key));
        let known = entry.and_then(|bytes| try_pod_read_unaligned(&bytes).ok());
        Self { key, known: Mutex::new(known) }
    }

    pub fn get(&self) -> Option<Slowness> {
        *self.known.lock()
    }

    pub fn set(&self, cache: &KernelCache, slowness: Slowness) {
        *self.known.lock() = Some(slowness);
        if let Some(Err(error)) =
            cache.disk.as_ref().map(|it| it.write(&self.key, bytes_of(&slowness)))
        {
            log::info!("this machine's speed was not kept: {error}");
        }
    }
}
