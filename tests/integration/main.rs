//! Tests through the public API and the command, on a GPU if there is one and else the emulator.

mod aggregates;
mod command;
mod device;
mod examples;
mod expressions;
mod joins;
mod plans;
mod session;
mod support;
mod tables;
mod tpch;
mod uploads;

#[path = "../../src/bin/dfcuda/tpch"]
mod runner {
    pub mod answers;
    pub mod generate;
    pub mod queries;
}
