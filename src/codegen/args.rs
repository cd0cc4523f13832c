//! The `args.cuh` of `kernels/dfcuda/sql` and `interpreter`, as `build.rs` translates them.

use crate::table::args::{Multimap, TableMemory};

include!(concat!(env!("OUT_DIR"), "/sql_args.rs"));
include!(concat!(env!("OUT_DIR"), "/interpreter_args.rs"));
