//! Makes tables of files and folders, as people really save them.
//!
//! CSV and JSON files are read twice. Schema inference checks every record and finds the types, and
//! then a scan gives the rows. A file is *clean* if DataFusion's own reader gets it right, and then
//! that reader does the scan.

mod binary;
mod builder;
mod catalog;
mod csv;
mod files;
mod format;
mod json;
mod options;
mod partitions;
mod text;
mod text_order;
mod types;

pub use catalog::{Tables, register};
pub use files::location;
pub use options::Options;
