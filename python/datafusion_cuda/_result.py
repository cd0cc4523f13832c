"""A statement's rows."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from . import _native
from ._display import TextColumn, as_html, as_text

if TYPE_CHECKING:
    import pandas
    import polars

_SHOWN_ROWS = 20
_SHOWN_CHARACTERS = 60


class Result:
    """The rows of `Connection.sql`. A query runs each time that they are read, and Ctrl-C cancels it.

    Any other statement has run already, and runs no more.
    """

    def __init__(self, query: _native.Query) -> None:
        self._query = query

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Streams the rows to another library, which raises its own exception for any error."""
        return self._query.stream()

    def to_arrow(self) -> pa.Table:
        """All the rows, with no copy."""
        return pa.table(self._query.collect())

    def to_pandas(self) -> pandas.DataFrame:
        """All the rows. Integers with NULLs get a nullable type, since floats would round them."""
        import pandas

        table = self.to_arrow()
        frame: pandas.DataFrame = table.to_pandas(ignore_metadata=True)
        for at, column in enumerate(table.columns):
            if pa.types.is_integer(column.type) and column.null_count:
                name = str(column.type).replace("uint", "UInt").replace("int", "Int")
                nullable = {column.type: pandas.api.types.pandas_dtype(name)}
                frame.isetitem(at, column.to_pandas(types_mapper=nullable.get))
        return frame

    def to_polars(self) -> polars.DataFrame:
        """All the rows."""
        import polars

        return polars.DataFrame(self.to_arrow())

    def fetchall(self) -> list[tuple[Any, ...]]:
        """All the rows, as tuples of Python's own values."""
        return list(zip(*(column.to_pylist() for column in self.to_arrow().columns), strict=True))

    def write_parquet(self, path: str | PathLike[str]) -> None:
        """Streams the rows into one file, which once whole replaces any at that path or URL."""
        self._query.write_parquet(path)

    def __repr__(self) -> str:
        columns, footer = self._preview()
        return f"{as_text(columns)}\n{footer}" if columns else footer

    def _repr_html_(self) -> str:
        columns, footer = self._preview()
        return f"{as_html(columns)}<p>{footer}</p>"

    def _preview(self) -> tuple[list[TextColumn], str]:
        columns = self._query.limit(_SHOWN_ROWS + 1).to_text()
        if not columns:
            return [], "Done"
        rows = len(columns[0][1])
        count = "1 row" if rows == 1 else f"{rows} rows"
        shown = [(name, list(map(_shortened, values[:_SHOWN_ROWS]))) for name, values in columns]
        return shown, f"The first {_SHOWN_ROWS} rows" if rows > _SHOWN_ROWS else count


def _shortened(value: str | None) -> str | None:
    return (
        value
        if value is None or len(value) <= _SHOWN_CHARACTERS
        else f"{value[:_SHOWN_CHARACTERS]}…"
    )
