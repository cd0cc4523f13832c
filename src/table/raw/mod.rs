//! The one type-erased table under the typed fronts, joins and aggregates.

mod combine;
mod insert;
mod layout;
mod multimap;
mod pairs;
mod partition;
mod prefix_sum;
mod rebuild;
mod sketch;
mod table;

pub use insert::insert;
pub use layout::Layout;
pub use multimap::RawMultimap;
pub use pairs::PairList;
pub use prefix_sum::Offsets;
#[cfg(test)]
pub use rebuild::SEGMENT_BUILDS;
pub use sketch::distinct_from_ranks;
pub use table::RawTable;
