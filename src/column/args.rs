//! `kernels/dfcuda/column/args.cuh`, as `build.rs` translates it.

include!(concat!(env!("OUT_DIR"), "/column_args.rs"));
