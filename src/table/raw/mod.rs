//! The one type-erased table under the typed APIs, joins and aggregates.

mod combine;
mod insert;
mod layout;
mod multimap;
mod partition;
mod prefix_sum;
mod sketch;
mod table;

#[cfg(test)]
pub use insert::SEGMENT_BUILDS;
pub use insert::insert;
pub use layout::Layout;
pub use multimap::RawMultimap;
pub use prefix_sum::Offsets;
pub use sketch::distinct_from_ranks;
pub use table::{PairList, RawTable};
