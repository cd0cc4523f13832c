//! What a program needs of its surroundings. An error from any of these calls stops it.

use std::time::Duration;

use arrow::array::RecordBatch;

use crate::Error;
use crate::column::{HostRows, PrefetchedChunk};

pub trait Host {
    type Error: From<Error> + 'static;

    /// The same for all the programs of one query.
    fn query(&self) -> usize;
    /// The kernels of all the query's programs, for the first of them to ask.
    fn take_query_sources(&self) -> Vec<String>;
    /// Fails once no one waits for the result.
    fn ensure_wanted(&self) -> Result<(), Self::Error>;
    /// The next chunk of an input, or `None` at its end.
    fn next_chunk(&mut self, input: usize) -> Result<Option<PrefetchedChunk>, Self::Error>;
    fn emit(&mut self, rows: HostRows) -> Result<(), Self::Error>;
    /// The least and the greatest value of each key that the join with this number asked about.
    fn bounds(&mut self, join: usize, row: HostRows) -> Result<(), Self::Error>;
    fn new_spill_store(&self) -> Box<dyn SpillStore<Self::Error>>;
    fn report(&mut self, report: Report);
}

/// Keeps batches that the device has no room for.
pub trait SpillStore<E> {
    fn push(&mut self, batch: RecordBatch) -> Result<(), E>;
    /// Comes after the last batch, and before any reading.
    fn close(&mut self) -> Result<(), E>;
    /// The same batches in the same order, on every call.
    fn read(&self) -> Result<Batches<E>, E>;
}

pub type Batches<E> = Box<dyn Iterator<Item = Result<RecordBatch, E>>>;

pub enum Report {
    /// For the program's turn, and then for all its kernels to be ready.
    Queued(Duration),
    Prepared(Duration),
    /// The operator with this number has passed on so many more rows.
    Counted {
        operator: usize,
        rows: u64,
    },
    /// The program's buffers that found no room on the device had this many bytes.
    Overflowed(usize),
    /// A pipeline starts, which is described so. The reports below are about it.
    Started(String),
    Compiled(Duration),
    Launched(Duration),
    /// For launches that had not ended.
    Awaited(Duration),
    /// The time is all that passed from asking for the chunk to having processed it.
    Uploaded {
        arrow_bytes: usize,
        device_bytes: usize,
        time: Duration,
    },
    Downloaded {
        bytes: usize,
        time: Duration,
    },
    /// Its rows were cut into this many more parts on the host.
    Spilled(usize),
    /// The whole device had this many bytes in use.
    Held(usize),
}
