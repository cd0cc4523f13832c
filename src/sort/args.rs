//! `kernels/dfcuda/sort/args.cuh`, as `build.rs` translates it.

use crate::column::args::MaterializedColumn;

include!(concat!(env!("OUT_DIR"), "/sort_args.rs"));
