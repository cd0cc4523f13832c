//! Reads Parquet files as chunks on the device.
//!
//! ```text
//! files -> open and prune -> row groups -> tasks: filter -> fetch -> stage -> decode -> chunks, in order
//! ```
//!
//! Files are opened ahead, and tasks run side by side, so that reading, copying, decoding and the
//! query's own kernels all overlap.

mod backoff;
mod context;
mod cpu_columns;
mod fetch;
mod file;
mod local;
mod metrics;
mod pending;
mod prune;
mod reader;
mod row_filter;
mod row_group;
mod scan;
mod task;

pub use file::time_unit;
pub use reader::ParquetReader;
pub use scan::ParquetScan;
