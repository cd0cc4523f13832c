"""Times the Python package: TPC-H, a group-by of a pyarrow table, and the table on CuPy arrays.

Needs `pip install duckdb polars` for the group-by, and CuPy for the table.
"""

import argparse
import os
import statistics
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import datafusion_cuda


def median_ms(
    runs: int, work: Callable[[], object], prepare: Callable[[], object] = tuple
) -> float:
    """Of the runs after the first."""
    times = []
    for _ in range(runs + 1):
        prepare()
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:]) * 1e3


def tpch(args: argparse.Namespace) -> None:
    """The answers are checked against the CPU's."""
    gpu = datafusion_cuda.connect(device=args.device, kernels="compiled")
    cpu = datafusion_cuda.connect(mode="off")
    for table in args.dir.iterdir():
        if table.suffix != ".sql":
            gpu.register(table.stem, table)
            cpu.register(table.stem, table)

    def run(db: datafusion_cuda.Connection, sql: str) -> pa.Table:
        return db.sql(sql).to_arrow()

    queries = {f"q{n}": (args.dir / f"q{n}.sql").read_text() for n in range(1, 23)}
    times = {name: median_ms(args.runs, partial(run, gpu, sql)) for name, sql in queries.items()}
    for name, milliseconds in (times | {"total": sum(times.values())}).items():
        print(f"| {name} | {milliseconds:.1f} |")
    for name, sql in queries.items():
        check_same(name, run(gpu, sql), run(cpu, sql))


def check_same(case: str, answer: pa.Table, expected: pa.Table) -> None:
    def rows(table: pa.Table) -> Counter[tuple[object, ...]]:
        return Counter(zip(*(column.to_pylist() for column in table.columns), strict=True))

    if rows(answer) != rows(expected):
        raise SystemExit(f"{case}: the answers differ")


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def group_by(args: argparse.Namespace) -> None:
    import duckdb
    import polars as pl

    def time_engines(groups: int) -> None:
        random = np.random.default_rng(1)
        keys = random.integers(0, 2**63, groups)[random.integers(0, groups, args.rows)]
        table = pa.table({"k": keys, "v": random.integers(0, 1000, args.rows)})
        before = resident_bytes()
        gpu.register("t", table)
        grown = (resident_bytes() - before) >> 20
        peer.register("t", table)
        frame, sql = pl.DataFrame(table), "SELECT k, sum(v)::BIGINT AS v FROM t GROUP BY k"
        engines: dict[str, Callable[[], pa.Table]] = {
            "gpu": lambda: gpu.sql(sql).to_arrow(),
            "duckdb": lambda: pa.table(peer.sql(sql)),
            "polars": lambda: frame.lazy().group_by("k").sum().collect().to_arrow(),
            "polars, streaming": lambda: (
                frame.lazy().group_by("k").sum().collect(engine="streaming").to_arrow()
            ),
        }
        print(f"{groups} groups. Registering {table.nbytes >> 20} MiB took {grown} MiB more.")
        expected = table.group_by("k").aggregate([("v", "sum")]).rename_columns(["k", "v"])
        expected = expected.sort_by("k")
        for engine, run in engines.items():
            if not run().sort_by("k").equals(expected):
                raise SystemExit(f"{engine}: the answer is wrong")
            print(f"| {engine} | {median_ms(args.runs, run):.1f} |")

    datafusion_cuda.compile_kernels(args.device)
    gpu, peer = datafusion_cuda.connect(device=args.device), duckdb.connect()
    for groups in (1000, 1_000_000):
        time_engines(groups)


def hash_table(args: argparse.Namespace) -> None:
    """The cases have the sizes of those in the Rust benchmark with the same names."""
    import cupy as cp

    slots = 1 << 27

    def time_case(dtype: Any, name: str, rows: int, groups: int, looks_up: bool) -> None:
        # An odd factor keeps distinct numbers distinct.
        keys = (cp.random.permutation(rows) % groups).astype(dtype) * cp.dtype(dtype).type(
            0x9E3779B1
        )
        values, found = cp.ones_like(keys), cp.empty(rows, bool)
        table = datafusion_cuda.HashTable(
            dtype, dtype, capacity=slots // 2, load=0.5, device=args.device
        )

        def clear() -> None:
            table.clear()
            cp.cuda.Device().synchronize()

        prefix = f"{2 * keys.itemsize}B"
        inserting = median_ms(args.runs, partial(table.insert, keys, values), clear)
        print(f"| {prefix}/{name} | {inserting:.3f} |")
        keys = keys[cp.random.permutation(rows)]
        looking_up = median_ms(args.runs, partial(table.get_into, keys, values, found))
        if len(table) != groups or not (found & (values == rows // groups)).all():
            raise SystemExit(f"{prefix}/{name}: the answer is wrong")
        if looks_up:
            print(f"| {prefix}/hit/0.5 | {looking_up:.3f} |")

    for dtype in ("uint32", "uint64"):
        time_case(dtype, "build/0.5", slots // 2, slots // 2, looks_up=True)
        for groups in (1 << 10, 1 << 20):
            time_case(dtype, f"sum/{groups}", slots, groups, looks_up=False)


def main() -> None:
    suites = {"tpch": tpch, "groupby": group_by, "table": hash_table}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=suites)
    parser.add_argument("--dir", type=Path, default="sf10", help="of `dfcuda tpch --write-dir`")
    parser.add_argument("--rows", type=int, default=100_000_000, help="to group")
    parser.add_argument("--runs", type=int, default=5, help="timed runs after the first")
    parser.add_argument("--device", default="cuda")
    args = parser.parse_args()
    print("| Case | ms |\n|---|--:|")
    suites[args.suite](args)


if __name__ == "__main__":
    main()
