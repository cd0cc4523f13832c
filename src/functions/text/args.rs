//! `kernels/dfcuda/text/args.cuh`, as `build.rs` translates it.

include!(concat!(env!("OUT_DIR"), "/text_args.rs"));
