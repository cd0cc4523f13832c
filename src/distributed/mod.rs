//! GPU workers for `datafusion-distributed`, which makes the stages and moves their rows.
//!
//! The coordinator plans with stock operators. Each worker rewrites the stages that it is sent.

mod channels;
mod coordinator;
mod credentials;
mod replicate;
mod rules;
mod scans;
mod send_errors;
mod settings;
mod stage;
mod verify;
mod worker;

pub(crate) use coordinator::FixedWorkers;
pub use credentials::WorkerCredentials;
pub use worker::GpuWorker;
