"""A session and its tables."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from os import PathLike
from typing import TYPE_CHECKING, Literal

import pyarrow as pa

from . import _native
from ._device import open_device, start_compiling
from ._display import as_text
from ._result import Result
from .errors import Error, FileError, FileWarning, NoGpuWarning

if TYPE_CHECKING:
    from typing_extensions import Self

Parameters = Sequence[object] | Mapping[str, object]

_FLAG = re.compile(r"(?<= )--(delimiter|header-line|date-order|decimal-mark|total-rows|text)\b")


def connect(
    *,
    device: str = "auto",
    mode: Literal["auto", "always", "require", "off"] = "auto",
    kernels: Literal["tiered", "interpreted", "compiled"] = "tiered",
    gpu_memory: str | int | None = None,
) -> Connection:
    """Starts a session with no tables.

    Args:
        device: "auto" is the first GPU, or else the CPU with a `NoGpuWarning`. "cuda" and "cuda:N"
            raise `DeviceError` instead.
        mode: "auto" uses the GPU where it should be faster, and "always" wherever it can. With
            "require", a join or aggregate left on the CPU is an error. "off" uses only the CPU.
        kernels: "tiered" starts a query at once, and compiles faster kernels in the background.
        gpu_memory: The most to use, in bytes or as in "8GiB". By default, all that is free.
    """
    opened = open_device(device, mode, kernels, gpu_memory)
    if opened.notice:
        _warn_once(opened.notice)
    if opened.lacks_kernels:
        start_compiling(device)
    return Connection(opened)


def compile_kernels(device: str = "auto") -> None:
    """Compiles the kernels that all queries share, unless they are on disk already.

    `connect` starts that in the background, and until it ends "auto" mode runs queries on the CPU.
    With no GPU, this does nothing.
    """
    open_device(device, "auto", "tiered", None).compile_kernels()


@cache
def _warn_once(notice: str) -> None:
    warnings.warn(notice, NoGpuWarning, stacklevel=3)


class Connection:
    """A session, from `connect`. Threads may share it, and its calls release the GIL.

    The names that its methods take are folded to lower case, as SQL folds unquoted ones.
    """

    def __init__(self, device: _native.Device) -> None:
        self._native: _native.Connection | None = _native.Connection(device)
        self.device: str | None = device.name
        """The GPU's name, or None if there is none."""

    def register(
        self,
        name: str,
        source: str | PathLike[str] | _native.ArrowStream,
        **options: str | int | Sequence[str],
    ) -> None:
        """Makes a table, in place of any of that name.

        Args:
            source: A file, a folder, a pattern or a URL; or anything with `__arrow_c_stream__`,
                such as a table of pyarrow, pandas, Polars or DuckDB. That is read once, and its
                Arrow memory is shared, so do not change it in place.
            options: For a CSV or JSON file that could be read in two ways: `delimiter`, `header`,
                `header_line`, `date_order`, `decimal_mark`, `total_rows`, and `text`, a list of
                columns to read just as typed.
        """
        with self._open() as native:
            if isinstance(source, str | PathLike):
                native.register_files(name, source, _as_pairs(options))
            elif not hasattr(type(source), "__arrow_c_stream__"):
                raise TypeError(f"expected a path or an Arrow stream, not {type(source).__name__}")
            elif options:
                raise TypeError(f"{', '.join(options)}: options are only for files")
            else:
                native.register_stream(name, source)

    def tables(self) -> list[str]:
        """The names of the tables and views, in order."""
        with self._open() as native:
            return native.table_names()

    def cache(self, name: str) -> None:
        """Keeps a read-only snapshot of the table on the GPU, or with no GPU in memory.

        For some of its columns or rows, use SQL: `CACHE TABLE name AS SELECT ...`.
        """
        with self._open() as native:
            native.cache(name)

    def uncache(self, name: str) -> None:
        """Frees the snapshot, so that queries read the table's source again."""
        with self._open() as native:
            native.uncache(name)

    def sql(self, text: str, params: Parameters | None = None) -> Result:
        """Runs statements, and gives the last one's rows. A query runs when they are read.

        Args:
            params: For a single statement, a list of the values of `?` or of `$1`, `$2` and so
                on; or a dict of those of `$name`.
        """
        with self._open() as native:
            if params is None:
                return Result(native.run_script(text))
            return Result(native.run(text, _as_row(params)))

    def explain(self, text: str, params: Parameters | None = None) -> str:
        """A line for each of a query's operators: where it would run, and if on the CPU, why."""
        with self._open() as native:
            summary = native.run(f"EXPLAIN SUMMARY {text}", _as_row(params or ()))
            return as_text(summary.to_text())

    def close(self) -> None:
        """Drops the tables. Their memory is freed once its results are gone too."""
        self._native = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _open(self) -> Iterator[_native.Connection]:
        """Passes on what a call has to say about files."""
        native = self._native
        if native is None:
            raise Error("the connection is closed")
        try:
            yield native
        except FileError as error:
            error.args = (_with_options(str(error)),)
            raise
        finally:
            for warning in native.take_warnings():
                warnings.warn(_with_options(warning), FileWarning, stacklevel=4)


def _with_options(message: str) -> str:
    """The library's messages name the command's flags."""
    return _FLAG.sub(lambda flag: f"the option {flag[1].replace('-', '_')}", message)


def _as_pairs(options: Mapping[str, str | int | Sequence[str]]) -> list[tuple[str, str]]:
    return [
        (name, str(item).lower() if isinstance(item, bool) else str(item))
        for name, value in options.items()
        for item in ([value] if isinstance(value, str | int) else value)
    ]


def _as_row(params: Parameters) -> pa.Table:
    if isinstance(params, str | bytes):
        raise TypeError("params must be a list or a dict")
    pairs = params.items() if isinstance(params, Mapping) else enumerate(params, start=1)
    return pa.table({str(name): pa.array([value]) for name, value in pairs})
