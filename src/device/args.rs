//! `kernels/dfcuda/platform/args.cuh`, as `build.rs` translates it.

#![cfg_attr(not(feature = "emulator"), allow(dead_code))]

include!(concat!(env!("OUT_DIR"), "/platform_args.rs"));
