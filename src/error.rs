use arrow::array::ArrayRef;
use arrow::error::ArrowError;

/// The result of a call that uses the GPU.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call that uses the GPU failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// NVIDIA's driver is missing, too old or not working.
    #[error("no usable NVIDIA driver: {0}")]
    NoDriver(String),
    /// The driver works, but has no device with that number.
    #[error("there is no CUDA device {ordinal}: the driver sees {count}, numbered from 0")]
    #[non_exhaustive]
    NoDevice {
        /// The number asked for.
        ordinal: usize,
        /// How many devices there are.
        count: usize,
    },
    /// No compiler for kernels was found: NVRTC for a GPU, or a C++ compiler for the emulator.
    #[error("{0}")]
    NoCompiler(String),
    /// The card lacks something that the kernels need.
    #[error("this GPU is not supported: {0}")]
    UnsupportedDevice(String),
    /// The device, or the limit set on it, had no room for an allocation.
    #[error(
        "out of GPU memory: {requested} more bytes are needed, with {in_use} of {budget} in use{}",
        after(progress)
    )]
    #[non_exhaustive]
    OutOfMemory {
        /// The size of the allocation, in bytes.
        requested: usize,
        /// What this `Gpu` and its clones held at the time, in bytes.
        in_use: usize,
        /// The limit set on it, or else what the card had free when it was opened, in bytes.
        budget: usize,
        /// How far an insert got.
        progress: Option<Progress>,
    },
    /// An insert needed more room in a table that may not grow.
    #[error("the table is full at {capacity} keys, and {reason}{}", after(progress))]
    #[non_exhaustive]
    TableFull {
        /// The number of keys that it has room for.
        capacity: usize,
        /// Why it may not grow.
        reason: &'static str,
        /// How far the insert got.
        progress: Option<Progress>,
    },
    /// A table could not take pairs that a user's kernel left in the overflow buffer. The others are in.
    #[error("{} pairs were not inserted in argument {argument}: {cause}", keys.len() + dropped)]
    #[non_exhaustive]
    NotAbsorbed {
        /// The table's place among the kernel's arguments, from 0.
        argument: usize,
        /// The keys of the pairs that are not in the table.
        keys: ArrayRef,
        /// Their values.
        values: ArrayRef,
        /// How many more there were, which the overflow buffer had no room for.
        dropped: usize,
        /// Why the table did not take them.
        cause: Box<Error>,
    },
    /// More than one of a kernel's arguments failed.
    #[error("{}", .0.iter().map(Error::to_string).collect::<Vec<_>>().join("; "))]
    Several(Vec<Error>),
    /// A kernel did not compile.
    #[error("a kernel did not compile: {0}")]
    Compile(String),
    /// A call to the device failed.
    #[error("the GPU failed: {0}")]
    Device(String),
    /// The caller's input cannot be used.
    #[error("{0}")]
    InvalidInput(String),
    /// The data made an expression fail, as in a division by zero.
    #[error(transparent)]
    Data(#[from] ArrowError),
}

/// How far an insert got before it ran out of room. What the table held before remains.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[non_exhaustive]
#[display("The first {inserted} rows were inserted, and the other {not_inserted} were not")]
pub struct Progress {
    /// This many rows from the start of the input are in the table.
    pub inserted: usize,
    /// The number of rows after those, which have had no effect.
    pub not_inserted: usize,
}

fn after(progress: &Option<Progress>) -> String {
    progress.map(|progress| format!(". {progress}")).unwrap_or_default()
}

impl Error {
    /// For an insert that ran out of room: which rows are in the table.
    pub fn progress(&self) -> Option<Progress> {
        match self {
            Self::OutOfMemory { progress, .. } | Self::TableFull { progress, .. } => *progress,
            _ => None,
        }
    }

    pub(crate) fn is_out_of_space(&self) -> bool {
        matches!(self, Self::OutOfMemory { .. } | Self::TableFull { .. })
    }

    /// For when the rows were not the caller's.
    pub(crate) fn without_progress(mut self) -> Self {
        if let Self::OutOfMemory { progress, .. } | Self::TableFull { progress, .. } = &mut self {
            *progress = None;
        }
        self
    }

    /// Restates the failure of a batch that began at row `start`, for the whole of `rows` rows.
    pub(crate) fn in_batch_from(mut self, start: usize, rows: usize) -> Self {
        if let Self::OutOfMemory { progress, .. } | Self::TableFull { progress, .. } = &mut self {
            let inserted = start + progress.map_or(0, |batch| batch.inserted);
            *progress = Some(Progress { inserted, not_inserted: rows - inserted });
        }
        self
    }
}

#[cfg(feature = "datafusion")]
impl From<Error> for datafusion::error::DataFusionError {
    fn from(error: Error) -> Self {
        match error {
            Error::Data(error) => error.into(),
            Error::OutOfMemory { .. } => Self::ResourcesExhausted(error.to_string()),
            error => Self::External(Box::new(error)),
        }
    }
}
