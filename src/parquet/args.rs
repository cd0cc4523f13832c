//! `kernels/dfcuda/parquet/args.cuh`, as `build.rs` translates it.

include!(concat!(env!("OUT_DIR"), "/parquet_args.rs"));
