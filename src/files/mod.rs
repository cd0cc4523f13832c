//! Makes tables of files and folders, as people really save them.
//!
//! CSV and JSON files are read twice. Schema inference checks every record and finds the types, and
//! then a scan gives the rows. A file is *clean* if DataFusion's own reader gets it right, and then
//! that reader does the scan.

mod binary;
mod builder;
mod csv;
mod format;
mod json;
mod listing;
mod location;
mod messages;
mod options;
mod partitions;
mod pending;
mod remote;
mod stores;
mod table;
mod text;
mod text_order;
mod types;

pub use binary::find_damage;
pub use format::{Format, is_auxiliary, stem};
pub use listing::{KNOWN_FORMATS, entries, first_data_file};
pub use location::{check_credentials, location};
pub use messages::cannot_read;
pub use options::{DateOrder, DecimalMark, FileOptions, TotalRows};
pub use pending::PendingFiles;
pub use stores::Stores;
pub use table::{FileSource, FileTable};
pub use text::Sampling;
pub use text_order::RefuseTextOrder;
