//! Where a pipeline's rows come from. Each kind is one file, and an arm of [`open`].

mod chunks;
mod interface;
mod range;

pub use chunks::spilled;
pub use interface::{Morsel, Source};
use range::RangeSource;

use super::run::Run;
use crate::ir;

pub fn open(kind: ir::Source, run: &Run) -> Box<dyn Source> {
    match kind {
        ir::Source::Host(input) => Box::new(chunks::host(input)),
        ir::Source::Stage(id) => Box::new(RangeSource(0..run.relation(id).len)),
        ir::Source::Cached(rows) | ir::Source::Range(rows) => Box::new(RangeSource(0..rows)),
        ir::Source::Spilled => unreachable!("whoever has the spilled rows opens their source"),
    }
}
