//! The hash table's host side. It knows nothing of SQL.
//!
//! `raw` has the one table, with its types erased. The other files are typed APIs over it.

pub(crate) mod args;
mod data;
mod hash_table;
mod kernel;
mod key_index;
mod memory;
mod multimap;
mod parameters;
mod raw;
mod slot;
#[cfg(test)]
mod tests;
mod view;
mod wide_table;

pub use data::{Input, Output};
pub use hash_table::{HashTable, HashTableBuilder};
pub use kernel::{Kernel, KernelArguments};
pub use key_index::KeyIndex;
pub use multimap::{JoinKind, Matches, Multimap, NO_ROW};
pub use parameters::{
    CapacityKind, Count, CustomReduction, Growth, HashFunction, KeepFirst, Key, Linear, Max, Min,
    Policy, Reduction, Replace, RobinHood, Sum, Value, WideReduction,
};
pub(crate) use raw::{Layout, Offsets, RawMultimap, RawTable, distinct_from_ranks};
pub use slot::BucketSlot;
pub use view::TableView;
pub use wide_table::WideTable;
