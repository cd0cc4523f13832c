//! The native half of the Python package. `datafusion_cuda/_native.pyi` gives its types, and the
//! Python beside that makes the public API of it.

mod connection;
mod device;
mod dlpack;
mod errors;
mod hash_table;
mod progress;
mod query;
mod runtime;
mod streams;

use pyo3::prelude::*;

/// As in the command. Python's own allocations are not affected.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        connection::Connection, device::Device, hash_table::HashTable, query::Query,
        streams::Batches,
    };
}
