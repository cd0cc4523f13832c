//! The SQL of the `dfcuda` command and of the Python package, for a program of your own.
//!
//! A [`Connection`] is a [strict](crate::strict) session that reads files as people save them,
//! wherever they are. It also has `CACHE TABLE`, `SUMMARIZE` and more, which `docs/sql.md` lists.
//!
//! ```
//! use datafusion_cuda::Gpu;
//! use datafusion_cuda::connection::{Connection, Error, Statement};
//!
//! # #[tokio::main] async fn main() -> Result<(), Error> {
//! let db = Connection::new(Gpu::open(0).ok());
//! db.run(Statement::parse("CACHE TABLE t AS SELECT value AS n FROM range(100)")?).await?;
//! let statement = Statement::parse("SELECT * FROM t WHERE n < $limit")?.bind("limit", 7)?;
//! let batches = db.run(statement).await?.collect().await?;
//! assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 7);
//! # Ok(())
//! # }
//! ```

mod cache;
mod catalog;
mod device;
mod error;
mod plan_summary;
mod query;
mod session;
mod sql;
mod summarize;

pub use device::{Device, DeviceOptions, MemoryLimit};
pub use error::{Error, ErrorKind};
pub use query::{Query, Rows};
pub use session::Connection;
pub use sql::Statement;

pub use crate::files::{DateOrder, DecimalMark, FileOptions, TotalRows};
