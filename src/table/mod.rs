//! The hash table's host side. It knows nothing of SQL.

mod hash_table;
#[cfg(feature = "datafusion")]
mod multimap;
mod parameters;
mod raw;
#[cfg(test)]
mod tests;

pub(crate) mod args {
    include!(concat!(env!("OUT_DIR"), "/table_args.rs"));
}

pub use hash_table::HashTable;
#[cfg(feature = "datafusion")]
pub(crate) use multimap::Multimap;
pub use parameters::{Input, Key, Linear, Min, Policy, Reduction, Replace, RobinHood, Sum, Value};
#[cfg(feature = "datafusion")]
pub(crate) use raw::{Layout, RawTable};
