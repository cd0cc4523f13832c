"""SQL on an NVIDIA GPU, over files and data frames.

import datafusion_cuda

db = datafusion_cuda.connect()
db.register("sales", "sales/*.parquet")
db.sql("SELECT shop, sum(amount) FROM sales GROUP BY shop").to_pandas()
"""

from importlib.metadata import version

from ._connection import Connection, compile_kernels, connect
from ._hash_table import HashTable
from ._result import Result
from .errors import (
    DeviceError,
    Error,
    ExecutionError,
    FileError,
    FileWarning,
    NoGpuWarning,
    OutOfMemoryError,
    SqlError,
)

__version__ = version("datafusion-cuda")

__all__ = [
    "Connection",
    "DeviceError",
    "Error",
    "ExecutionError",
    "FileError",
    "FileWarning",
    "HashTable",
    "NoGpuWarning",
    "OutOfMemoryError",
    "Result",
    "SqlError",
    "compile_kernels",
    "connect",
]
