"""The functions that come from DuckDB give its answers."""

import datetime as dt
import random

import duckdb
import pyarrow as pa
import pytest

import datafusion_cuda as dc


def moments(seed: int) -> list[dt.datetime | None]:
    """Many are near a boundary, and on either side of 1970."""
    choose = random.Random(seed)
    years = [dt.datetime.fromisoformat(f"{year}-01-01") for year in (1900, 1970, 2021, 2024)]
    spans = [10**digits for digits in range(1, 15)]
    offsets = (choose.randint(-span, span) for span in choose.choices(spans, k=500))
    return [None, *(choose.choice(years) + dt.timedelta(microseconds=it) for it in offsets)]


ROWS = pa.table({"id": range(501), "a": moments(1), "b": moments(2)[::-1]})
PARTS = ["year", "quarter", "month", "week", "day", "hour", "minute", "second"]
OTHER_PARTS = ["isoyear", "dayofmonth", "dayofweek", "dayofyear", "dayname", "monthname"]
CALLS = [
    *(f"{name}(a)" for name in PARTS + OTHER_PARTS),
    *(f"date_diff('{part}', a, b)" for part in PARTS),
    "round(epoch(a) * 10)",
    "datediff('DAYS', a, b)",
    "strftime(a, '%Y-%m-%d %-d %j %a %b %y %H:%M:%S %I %p %%f')",
    "strftime('%f %g %n %c|%x|%X', a)",
]


def in_duckdb(query: str) -> list[tuple[object, ...]]:
    return duckdb.connect().register("t", ROWS).execute(query).fetchall()


@pytest.mark.parametrize("kind", ["TIMESTAMP", "DATE"])
@pytest.mark.parametrize("call", CALLS)
def test_scalars(cpu: dc.Connection, call: str, kind: str) -> None:
    cpu.register("t", ROWS)
    query = f"SELECT {call} FROM (SELECT id, a::{kind} AS a, b::{kind} AS b FROM t) ORDER BY id"
    assert cpu.sql(query).fetchall() == in_duckdb(query)


def test_arg_min_and_arg_max(cpu: dc.Connection, gpu: dc.Connection) -> None:
    query = """SELECT id % 7 AS k, arg_min(a, id), arg_max(b, id), arg_max(a, nullif(id, 500)),
        arg_min(a, id) FILTER (WHERE id > 495) FROM t GROUP BY k ORDER BY k"""
    for db in (cpu, gpu):
        db.register("t", ROWS)
        assert db.sql(query).fetchall() == in_duckdb(query)
