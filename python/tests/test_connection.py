"""Tables, statements and errors."""

import datetime as dt
import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import datafusion_cuda as dc

SALES = pa.table({"Shop": ["Oslo", "Lima", "Oslo"], "Amount": [1, 2, 3]})
TOTALS = "SELECT shop, sum(amount) FROM sales GROUP BY shop ORDER BY shop"


def test_the_readme_runs_without_a_gpu_and_says_so_once(tmp_path: Path) -> None:
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    [example] = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    (tmp_path / "sales").mkdir()
    pq.write_table(SALES, tmp_path / "sales/1.parquet")
    script = f"import os; os.environ['CUDA_VISIBLE_DEVICES'] = ''\n{example}{example}"
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert re.search(r"Oslo +4", done.stdout)
    assert done.stderr.count("NoGpuWarning: No GPU") == 1


def test_a_cached_table_is_read_on_the_gpu(gpu: dc.Connection) -> None:
    gpu.register("Sales", SALES)
    gpu.cache("Sales")
    assert re.search(
        r"Aggregate +GPU\n +Scan +GPU|Projection +GPU\n +Scan +GPU", gpu.explain(TOTALS)
    )
    assert gpu.sql(TOTALS).fetchall() == [("Lima", 2), ("Oslo", 4)]
    gpu.uncache("sales")
    assert re.search(r"DataSource +CPU", gpu.explain(TOTALS))
    assert gpu.tables() == ["sales"]


def test_after_compile_kernels_a_query_starts_on_the_interpreter(device: str) -> None:
    dc.compile_kernels(device)
    db = dc.connect(device=device, mode="require")
    db.register("sales", SALES)
    [(_, plan)] = db.sql(f"EXPLAIN ANALYZE {TOTALS}").fetchall()
    assert re.search(r"interpreted_launches=[1-9]", plan)


def test_explain_gives_reasons_and_runs_nothing(device: str) -> None:
    db = dc.connect(device=device, mode="always")
    db.register("sales", SALES)
    assert "has no GPU implementation" in db.explain("SELECT approx_median(amount) FROM sales")
    for text in ("DELETE FROM sales", "SELECT 1; DELETE FROM sales"):
        with pytest.raises(dc.SqlError):
            db.explain(text)
    assert len(db.sql("FROM sales").fetchall()) == 3


def test_parameters_stay_values(cpu: dc.Connection) -> None:
    values = [
        "'; DROP TABLE t; --",
        7,
        0.5,
        None,
        True,
        b"\0",
        Decimal("1.25"),
        dt.date(2024, 1, 31),
    ]
    assert cpu.sql(f"SELECT {', '.join('?' * len(values))}", values).fetchall() == [tuple(values)]
    assert cpu.sql("SELECT $b - $a + $b", {"a": 1, "b": 5}).fetchall() == [(9,)]
    for params, cause in (([1], r"\$2 has no value"), ([1, 2, 3], r"no parameter \$3")):
        with pytest.raises(dc.SqlError, match=cause):
            cpu.sql("SELECT ?, ?", params)


def test_a_write_runs_at_once_and_only_once(cpu: dc.Connection) -> None:
    inserted = cpu.sql("CREATE TABLE t (n INT); INSERT INTO t VALUES (1), (2)")
    assert cpu.sql("SELECT count(*) FROM t").fetchall() == [(2,)]
    assert inserted.fetchall() == inserted.fetchall() == [(2,)]
    assert cpu.sql("SELECT count(*) FROM t").fetchall() == [(2,)]


def test_files_take_options_and_give_warnings(cpu: dc.Connection, tmp_path: Path) -> None:
    path = tmp_path / "t.csv"
    path.write_text("day,code\n01/02/2024,7\n")
    with pytest.warns(dc.FileWarning, match="Give the option date_order") as caught:
        cpu.register("t", path)
    assert caught[0].filename == __file__
    with pytest.raises(dc.FileError, match="Give the option date_order"):
        cpu.sql("SELECT day FROM t")
    cpu.register("t", path, date_order="dmy", header=True, text=["code"])
    assert cpu.sql("SELECT max(day), max(code) FROM t").fetchall() == [(dt.date(2024, 2, 1), "7")]
    with pytest.raises(ValueError, match="there is no option order"):
        cpu.register("t", path, order="dmy")


@pytest.mark.parametrize(
    ("text", "kind", "words"),
    [
        ("SELEC 1", dc.SqlError, "Expected"),
        ("", dc.SqlError, "expected one statement"),
        ("SELECT 1;\nSELECT nothing", dc.SqlError, "statement 2, line 2"),
        ("FROM 'missing.csv'", dc.FileError, "cannot read missing.csv"),
        ("SELECT 1 / value FROM range(3)", dc.ExecutionError, "Divide by zero"),
        ("SELECT 1" + " + 1" * 5000, dc.SqlError, "over 1000 deep"),
        (
            "SET datafusion.runtime.memory_limit = '1K'; SELECT array_agg(value) FROM range(99999)",
            dc.OutOfMemoryError,
            "Resources exhausted",
        ),
    ],
    ids=range(7),
)
def test_errors_have_types(cpu: dc.Connection, text: str, kind: type[dc.Error], words: str) -> None:
    with pytest.raises(kind, match=words):
        cpu.sql(text).fetchall()


def test_an_error_reaches_a_consumer_of_the_stream(cpu: dc.Connection) -> None:
    cpu.register("t", pa.table({"text": ["a\0b"]}))
    with pytest.raises(pa.ArrowException, match="Cannot cast string"):
        pa.table(cpu.sql("SELECT CAST(text AS INT) FROM t"))


def test_a_stream_is_read_only_as_far_as_asked(cpu: dc.Connection) -> None:
    reader = pa.RecordBatchReader.from_stream(cpu.sql("FROM range(1000000000000000)"))
    assert reader.read_next_batch()["value"][1].as_py() == 1


def test_bad_arguments_are_named(cpu: dc.Connection) -> None:
    bad: dict[str, Any] = {"device": "tpu", "mode": "on", "kernels": "fast", "gpu_memory": 8}
    for name, value in bad.items():
        with pytest.raises(ValueError, match=name):
            dc.connect(**{name: value})
    with pytest.raises(dc.DeviceError):
        dc.connect(device="cuda:99")
    with pytest.raises(TypeError, match="not list"):
        cpu.register("t", [1])  # type: ignore[arg-type]
    cpu.close()
    with pytest.raises(dc.Error, match="closed"):
        cpu.sql("SELECT 1")


def test_a_result_is_shown_with_its_values_escaped(cpu: dc.Connection) -> None:
    result = cpu.sql('SELECT ? AS "<b>", NULL AS n', ["<i>\x1b[2J\n"])
    assert repr(result).splitlines() == [
        "<b>           n",
        "------------  ----",
        r"<i>\x1b[2J\n  NULL",
        "1 row",
    ]
    assert r"<th>&lt;b&gt;</th>" in result._repr_html_()
    assert r"<td>&lt;i&gt;\x1b[2J\n</td>" in result._repr_html_()
    assert repr(cpu.sql("FROM range(1000000000000000)")).endswith("19\nThe first 20 rows")
    assert repr(cpu.sql("CREATE TABLE t (n INT)")) == "Done"
