"""Rows come back as they were given."""

import datetime as dt
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from polars.testing import assert_frame_equal

import datafusion_cuda as dc

MOMENT = dt.datetime(2024, 2, 29, 13, 5, 7, 250000, tzinfo=dt.timezone.utc)
COLUMNS: list[tuple[pa.DataType, list[Any]]] = [
    (pa.bool_(), [True, False]),
    *[(pa.type_for_alias(f"int{n}"), [-(2 ** (n - 1)), 2 ** (n - 1) - 1]) for n in (8, 16, 32, 64)],
    *[(pa.type_for_alias(f"uint{n}"), [0, 2**n - 1]) for n in (8, 16, 32, 64)],
    (pa.float32(), [-1.5, float("inf")]),
    (pa.float64(), [0.1, -1e300]),
    (pa.decimal128(38, 4), [Decimal("-0.0001"), Decimal("1" * 34)]),
    *[
        (kind, ["", "Zürich, by the lake"])
        for kind in (pa.utf8(), pa.large_utf8(), pa.string_view())
    ],
    *[(kind, [b"", b"\0\xff"]) for kind in (pa.binary(), pa.large_binary())],
    (pa.binary(2), [b"ab", b"\0\xff"]),
    (pa.date32(), [dt.date(1969, 12, 31), MOMENT.date()]),
    (pa.time64("us"), [dt.time(), MOMENT.time()]),
    *[(pa.timestamp(unit), [-1000, 1_700_000_000_000]) for unit in ("ms", "us", "ns")],
    (pa.timestamp("us", "Europe/Paris"), [0, MOMENT]),
    (pa.duration("us"), [-1, dt.timedelta(days=400)]),
    (pa.dictionary(pa.int32(), pa.utf8()), ["a", "b"]),
    (pa.list_(pa.int64()), [[], [1, None]]),
    (pa.struct([("x", pa.int64()), ("y", pa.utf8())]), [{"x": 1}, {"y": "z"}]),
]
TABLE = pa.table(
    {"id": [0, 1, 2]}
    | {f"C{at}": pa.array([*values, None], kind) for at, (kind, values) in enumerate(COLUMNS)}
)
# Each column is a join's payload, so it passes through the device.
JOINED = "SELECT t.* FROM t JOIN range(10) ON id = value ORDER BY id"


def test_pyarrow(gpu: dc.Connection) -> None:
    gpu.register("t", TABLE)
    result = gpu.sql(JOINED)
    for table in (result.to_arrow(), pa.table(result)):
        assert table.schema == TABLE.schema
        assert table.to_pylist() == TABLE.to_pylist()
    assert result.fetchall() == [tuple(row.values()) for row in TABLE.to_pylist()]


def test_polars(gpu: dc.Connection) -> None:
    frame = pl.DataFrame(TABLE)
    gpu.register("t", frame)
    assert_frame_equal(gpu.sql(JOINED).to_polars(), frame)
    assert_frame_equal(pl.DataFrame(gpu.sql(JOINED)), frame)


def test_pandas(gpu: dc.Connection) -> None:
    frame = pd.DataFrame(
        {
            "id": [0, 1, 2],
            "Flag": [True, False, True],
            "small": np.array([1, 2, 255], np.uint8),
            "exact": pd.array([2**63 - 1, None, 2**53 + 1], "Int64"),
            "unsigned": pd.array([2**64 - 1, None, 0], "UInt64"),
            "real": [0.5, np.nan, -np.inf],
            "text": ["a", None, "Zürich"],
            "kind": pd.Categorical(["x", "y", "x"]),
            "money": [Decimal("1.50"), None, Decimal("-2.25")],
            "day": [MOMENT.date(), None, dt.date(1, 1, 1)],
            "moment": pd.to_datetime([MOMENT, pd.NaT, MOMENT]).tz_convert("Asia/Tokyo"),
            "span": pd.to_timedelta([1, None, -5], unit="s"),
        }
    )
    gpu.register("t", frame)
    pd.testing.assert_frame_equal(gpu.sql(JOINED).to_pandas(), frame)


def test_duckdb_gives_and_takes_rows(cpu: dc.Connection) -> None:
    cpu.register("t", duckdb.table_function("range", [100_000]).select("range AS n"))
    doubled = cpu.sql("SELECT n * 2 AS n FROM t")
    assert duckdb.from_arrow(doubled).sum("n").fetchall() == [(99_999 * 100_000,)]


def test_a_registered_table_is_not_copied(cpu: dc.Connection) -> None:
    values = pa.array(np.arange(3_000_000))
    cpu.register("t", pa.table({"n": values}))
    chunks = cpu.sql("FROM t").to_arrow()["n"].chunks
    own = values.buffers()[1]
    assert sum(map(len, chunks)) == len(values)
    assert all(0 <= chunk.buffers()[1].address - own.address < own.size for chunk in chunks)
    assert cpu.sql("SELECT sum(n) FROM t").fetchall() == [(2_999_999 * 1_500_000,)]


def test_an_empty_table_keeps_its_columns(cpu: dc.Connection) -> None:
    cpu.register("t", TABLE.schema.empty_table())
    assert cpu.sql("FROM t").to_arrow().schema == TABLE.schema


def test_write_parquet_replaces_one_file(cpu: dc.Connection, tmp_path: Path) -> None:
    path = tmp_path / "out [1]"
    for rows in (100_000, 3):
        cpu.sql("FROM range(?)", [rows]).write_parquet(path)
        assert pq.read_table(path)["value"].to_pylist() == list(range(rows))
