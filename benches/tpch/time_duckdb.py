"""Times DuckDB on the tables and queries that `dfcuda tpch --write-dir DIR` saved.

Needs `pip install duckdb`.
"""

import argparse
import json
import os
import statistics
import subprocess
import time
from pathlib import Path

import duckdb

TABLES = ("region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem")
QUERIES = range(1, 23)
SUPPLIERS_PER_SCALE = 10_000


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", type=Path, required=True, help="what --write-dir wrote")
    parser.add_argument(
        "--data",
        choices=("host", "parquet"),
        default="host",
        help="load the tables into memory first (the default), or read the files for each query",
    )
    parser.add_argument("--query", type=int, action="append", choices=QUERIES, metavar="N")
    parser.add_argument("--runs", type=int, default=3, help="timed runs after the first")
    parser.add_argument("--json", type=Path, help="append the times to this file as JSON Lines")
    args = parser.parse_args()
    args.query = args.query or list(QUERIES)
    missing = [table for table in TABLES if not files_of(args.dir, table)]
    missing += [f"q{n}.sql" for n in args.query if not (args.dir / f"q{n}.sql").exists()]
    if missing:
        parser.error(f"{args.dir} lacks {', '.join(missing)}")
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    return args


def files_of(folder: Path, table: str) -> list[str]:
    """A table is one file, or a folder of parts."""
    files = [*folder.glob(f"{table}.parquet")] or sorted(folder.glob(f"{table}/*.parquet"))
    return [str(file) for file in files]


def load(folder: Path, in_memory: bool) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect()
    for table in TABLES:
        rows = connection.read_parquet(files_of(folder, table))
        if in_memory:
            rows.create(table)
        else:
            rows.create_view(table)
    return connection


def run(connection: duckdb.DuckDBPyConnection, sql: str) -> tuple[float, int]:
    """Returns the seconds and the row count. Rows become Python objects after the clock stops."""
    start = time.perf_counter()
    result = connection.sql(sql).materialize()
    return time.perf_counter() - start, len(result.fetchall())


def commit() -> str | None:
    if name := os.environ.get("DFCUDA_COMMIT"):
        return name
    command = ["git", "-C", str(Path(__file__).parent), "rev-parse", "--short", "HEAD"]
    return (
        subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or None
    )


def main() -> None:
    args = parse_args()
    connection = load(args.dir, in_memory=args.data == "host")
    scale = len(connection.table("supplier")) / SUPPLIERS_PER_SCALE
    [(threads,)] = connection.sql("SELECT current_setting('threads')").fetchall()
    device = f"{threads} CPU cores"
    print(f"TPC-H scale {scale:g}, {args.data} data, DuckDB {duckdb.__version__} on {device}")
    print(f"{'query':<6}{'rows':>7}{'first ms':>11}{'duckdb ms':>11}")

    total = 0.0
    for number in args.query:
        sql = (args.dir / f"q{number}.sql").read_text()
        first, rows = run(connection, sql)
        median = statistics.median(run(connection, sql)[0] for _ in range(args.runs))
        total += median
        print(f"Q{number:<5}{rows:>7}{first * 1e3:>11.1f}{median * 1e3:>11.1f}", flush=True)
        if args.json:
            record = {
                "suite": "tpch",
                "case": f"sf{scale:g}/{args.data}/q{number}",
                "engine": "duckdb",
                "seconds": median,
                "device": device,
                "commit": commit(),
            }
            with args.json.open("a") as file:
                print(json.dumps(record), file=file)
    print(f"{'total':<24}{total * 1e3:>11.1f}")


if __name__ == "__main__":
    main()
