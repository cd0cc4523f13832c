//! Where a pipeline's rows come from. Each kind is one file, and an arm of [`open`].

mod cached;
mod chunks;
mod interface;
mod range;

pub use chunks::spilled;
pub use interface::{Morsel, Source};
use range::RangeSource;

use super::run::Run;
use crate::ir;

pub fn open(pipeline: &ir::Pipeline, run: &Run) -> Box<dyn Source> {
    match pipeline.source {
        ir::Source::Host(input) => Box::new(chunks::host(input)),
        ir::Source::Stage(id) => Box::new(RangeSource::all(run.relation(id).len)),
        ir::Source::Cached(rows) => Box::new(cached::open(rows, &pipeline.steps, run)),
        ir::Source::Range(rows) => Box::new(RangeSource::all(rows)),
        ir::Source::Spilled => unreachable!("whoever has the spilled rows opens their source"),
    }
}
