//! Raises the exceptions of `datafusion_cuda.errors`.

use std::fmt::Display;

use datafusion_cuda::connection::{self, ErrorKind};
use datafusion_cuda::cudarc::driver::DriverError;
use pyo3::exceptions::PyValueError;
use pyo3::{PyErr, import_exception};

import_exception!(datafusion_cuda.errors, Error);
import_exception!(datafusion_cuda.errors, SqlError);
import_exception!(datafusion_cuda.errors, FileError);
import_exception!(datafusion_cuda.errors, ExecutionError);
import_exception!(datafusion_cuda.errors, OutOfMemoryError);
import_exception!(datafusion_cuda.errors, DeviceError);

pub fn raise(error: impl Into<connection::Error>) -> PyErr {
    let error = error.into();
    let message = error.to_string();
    match error.kind() {
        ErrorKind::Sql => SqlError::new_err(message),
        ErrorKind::File => FileError::new_err(message),
        ErrorKind::OutOfMemory => OutOfMemoryError::new_err(message),
        ErrorKind::Device => DeviceError::new_err(message),
        _ => ExecutionError::new_err(message),
    }
}

pub fn raise_driver(error: DriverError) -> PyErr {
    DeviceError::new_err(error.to_string())
}

pub fn invalid(argument: &str, cause: impl Display) -> PyErr {
    PyValueError::new_err(format!("{argument}: {cause}"))
}
