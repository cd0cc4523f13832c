"""The package's exceptions and warnings."""


class Error(Exception):
    """The base of the package's exceptions."""


class SqlError(Error):
    """The statement is not valid, names what does not exist, or is not supported."""


class FileError(Error):
    """A file is missing, cannot be reached, or cannot be read as it was meant."""


class ExecutionError(Error):
    """The data made the work fail, as in a division by zero."""


class OutOfMemoryError(Error, MemoryError):
    """The host or the GPU has no room."""


class DeviceError(Error):
    """The GPU, its driver or its compiler is missing or has failed."""


class NoGpuWarning(UserWarning):
    """There is no usable GPU, so queries run on the CPU."""


class FileWarning(UserWarning):
    """A file was read, but perhaps not as expected: a column of figures became text, say."""
