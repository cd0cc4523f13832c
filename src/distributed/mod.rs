//! GPU workers for `datafusion-distributed`, which makes the stages and moves their rows.
//!
//! The coordinator plans with stock operators. Each worker rewrites the stages that it is sent.

mod channels;
mod coordinator;
mod credentials;
mod order;
mod proof;
mod refusals;
mod scans;
mod settings;
mod stage;
mod subqueries;
mod worker;

pub(crate) use coordinator::FixedWorkers;
pub use credentials::WorkerCredentials;
pub use worker::GpuWorker;
