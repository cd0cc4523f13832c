"""Times DuckDB on the cases of `dfcuda tpch`, or of the benchmarks `operators` and `tpcds`.

Needs `pip install duckdb`.
"""

import argparse
import json
import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import duckdb
import duckdb_operators
from duckdb_operators import Answer, Query

TABLES = ("region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem")
QUERIES = range(1, 23)
SUPPLIERS_PER_SCALE = 10_000
TPCDS_QUERIES = range(1, 100)


def operators(connection: duckdb.DuckDBPyConnection, args: argparse.Namespace) -> Iterator[Query]:
    return duckdb_operators.queries(connection, args.rows, args.case)


def register(
    connection: duckdb.DuckDBPyConnection, table: str, parts: list[Path], data: str
) -> None:
    rows = connection.read_parquet([str(part) for part in parts])
    if data == "host":
        rows.create(table)
    else:
        rows.create_view(table)


def tpcds(connection: duckdb.DuckDBPyConnection, args: argparse.Namespace) -> Iterator[Query]:
    for file in args.dir.glob("*.parquet"):
        register(connection, file.stem, [file], args.data)
    queries = [args.dir / f"q{number}.sql" for number in args.query or TPCDS_QUERIES]
    prefix = f"{args.dir.resolve().name}/{args.data}"
    return (Query(f"{prefix}/{query.stem}", query.read_text()) for query in queries)


def tpch(connection: duckdb.DuckDBPyConnection, args: argparse.Namespace) -> Iterator[Query]:
    # A table is one file, or a folder of parts.
    files = {
        table: sorted(args.dir.glob(f"{table}.parquet"))
        or sorted(args.dir.glob(f"{table}/*.parquet"))
        for table in TABLES
    }
    queries = [args.dir / f"q{number}.sql" for number in args.query or QUERIES]
    missing = [table for table in TABLES if not files[table]]
    missing += [query.name for query in queries if not query.exists()]
    if missing:
        raise SystemExit(f"{args.dir} lacks {', '.join(missing)}")
    for table, parts in files.items():
        register(connection, table, parts, args.data)
    scale = len(connection.table("supplier")) / SUPPLIERS_PER_SCALE
    return (Query(f"sf{scale:g}/{args.data}/{query.stem}", query.read_text()) for query in queries)


def run(connection: duckdb.DuckDBPyConnection, query: Query) -> tuple[float, Answer]:
    """Returns the seconds and the rows, which become Python objects after the clock stops."""
    start = time.perf_counter()
    result = connection.sql(query.sql).materialize()
    seconds = time.perf_counter() - start
    return seconds, (result.aggregate(query.checksums) if query.checksums else result).fetchall()


def commit() -> str | None:
    if name := os.environ.get("DFCUDA_COMMIT"):
        return name
    command = ["git", "-C", str(Path(__file__).parent), "rev-parse", "--short", "HEAD"]
    return (
        subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or None
    )


def parse_args() -> argparse.Namespace:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--runs", type=int, default=3, help="timed runs after the first")
    common.add_argument("--json", type=Path, help="append the times to this file as JSON Lines")
    parser = argparse.ArgumentParser(description=__doc__)
    suites = parser.add_subparsers(dest="suite", required=True)

    for suite, writer, numbers in (
        ("tpch", "dfcuda tpch --write-dir", QUERIES),
        ("tpcds", "generate_tpcds.py", TPCDS_QUERIES),
    ):
        add = suites.add_parser(suite, parents=[common]).add_argument
        add("--dir", type=Path, required=True, help=f"what `{writer}` wrote")
        add(
            "--data",
            choices=("host", "parquet"),
            default="host",
            help="load the tables into memory first (the default), or read the files each time",
        )
        add("--query", type=int, action="append", choices=numbers, metavar="N")

    add = suites.add_parser("operators", parents=[common]).add_argument
    add(
        "--case",
        action="append",
        metavar="PATTERN",
        help="such as groupby/1000 or 'join/*'; may be repeated (default: the named cases)",
    )
    add("--rows", type=int, default=100_000_000, help="to group, sort or probe with")

    args = parser.parse_args()
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    return args


def main() -> None:
    args, connection = parse_args(), duckdb.connect()
    queries = {"tpch": tpch, "tpcds": tpcds, "operators": operators}[args.suite](connection, args)
    [(threads,)] = connection.sql("SELECT current_setting('threads')").fetchall()
    device = f"{threads} CPU cores"
    print(f"DuckDB {duckdb.__version__} on {device}.\n")
    print("| Case | First ms | Median ms | Rows | Checked answer |\n|---|--:|--:|--:|---|")

    total = 0.0
    for query in queries:
        case, expected = query.case, query.answer
        times, answers = zip(*(run(connection, query) for _ in range(args.runs + 1)))
        if wrong := [answer for answer in answers if expected not in (None, answer)]:
            raise SystemExit(f"{case}: the answer is {wrong[0]}, not {expected}")
        median = statistics.median(times[1:])
        total += median
        timing = f"{times[0] * 1e3:.2f} | {median * 1e3:.2f}"
        print(f"| {case} | {timing} | {len(answers[0])} | {expected or ''} |", flush=True)
        if args.json:
            record = {
                "suite": args.suite,
                "case": case,
                "engine": "duckdb",
                "seconds": median,
                "first": times[0],
                "device": device,
                "commit": commit(),
            }
            with args.json.open("a") as file:
                print(json.dumps(record), file=file)
    print(f"| total | | {total * 1e3:.2f} | | |")


if __name__ == "__main__":
    main()
