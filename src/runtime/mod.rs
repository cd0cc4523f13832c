//! Runs the stages of a program.

mod arguments;
mod executor;
mod filling;
mod groups;
mod host;
mod launcher;
mod local_states;
mod partitions;
mod relation;
mod runner;
mod sink;
mod slots;
mod spill;
mod supply;

pub use host::{Batches, Host, Report, SpillStore};
