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
    #[error("out of GPU memory: {requested} more bytes are needed, with {in_use} in use")]
    #[non_exhaustive]
    OutOfMemory {
        /// The size of the allocation, in bytes.
        requested: usize,
        /// What this `Gpu` and its clones held at the time, in bytes.
        in_use: usize,
    },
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
