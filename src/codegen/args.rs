//! `kernels/dfcuda/sql/args.cuh`, as `build.rs` translates it.

use crate::table::args::{Multimap, TableMemory};

include!(concat!(env!("OUT_DIR"), "/sql_args.rs"));
