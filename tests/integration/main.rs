//! Tests through the public API and the command, on a GPU if there is one and else the emulator.

mod aggregates;
mod auto_mode;
mod command;
mod concurrency;
mod device;
mod distributed;
mod doctor;
mod examples;
mod explain;
mod expressions;
mod faults;
mod files;
mod joins;
mod layering;
mod limits;
mod memory;
mod on_the_cpu;
mod plans;
mod promises;
mod pruning;
mod random;
mod resident;
mod row_counts;
mod session;
mod spilling;
mod sqllogictest;
mod steps;
mod strategies;
mod strict;
mod support;
mod tables;
mod tpch;
mod types;
mod uploads;

#[path = "../../src/bin/dfcuda/tpch"]
mod runner {
    pub mod answers;
    pub mod bar;
    pub mod generate;
    pub mod queries;
}
