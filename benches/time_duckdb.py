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
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import duckdb

TABLES = ("region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem")
QUERIES = range(1, 23)
SUPPLIERS_PER_SCALE = 10_000
TPCDS_QUERIES = range(1, 100)

CHECKSUM_PRIME = 65_521
NAMED_GROUPS = (4, 1000, 1_000_000, 25_000_000)
SWEPT_GROUPS = tuple(1 << doublings for doublings in range(27))
ROWS_PER_PARTITION = 100
WINDOWS = {
    "sort": "row_number() OVER (ORDER BY k)",
    "window/rank": "rank() OVER (PARTITION BY k ORDER BY v)",
    "window/sum": "sum(v) OVER (PARTITION BY k ORDER BY v ROWS UNBOUNDED PRECEDING)",
    "window/lag": "lag(v, 1, 0) OVER (PARTITION BY k ORDER BY v)",
}
KEY_HIGH, KEY_LOW, PICK, OCTAVE, VALUE, WEIGHT = range(1, 7)

# The functions of values.rs.
MACROS = f"""
CREATE MACRO fold(x) AS xor(x, x >> 16);
CREATE MACRO times(x, factor) AS (x * factor::UBIGINT) & 4294967295::UBIGINT;
CREATE MACRO salted(n, salt) AS xor(n::UBIGINT, times(salt::UBIGINT, {0x9E3779B9}));
CREATE MACRO bits(n, salt) AS
    fold(times(fold(times(fold(salted(n, salt)), {0x7FEB352D})), {0x846CA68B}));
CREATE MACRO below(top, n, salt) AS ((bits(n, salt) * top::UBIGINT) >> 32)::BIGINT;
CREATE MACRO integer_key(n) AS
    (bits(n, {KEY_HIGH})::BIGINT - {1 << 31}) * {1 << 32} + bits(n, {KEY_LOW})::BIGINT;
CREATE MACRO string_key(n) AS printf('%08x%08x', bits(n, {KEY_HIGH}), bits(n, {KEY_LOW}));
CREATE MACRO row_value(n) AS (bits(n, {VALUE}) >> 12)::BIGINT;
CREATE MACRO key_weight(n) AS (bits(n, {WEIGHT}) >> 22)::BIGINT;
"""

Answer = list[tuple[object, ...]]
# A case's name, its SQL, and its answer if that is known. Its tables last until the next is taken.
Query = tuple[str, str, Answer | None]


@dataclass(frozen=True)
class OperatorCase:
    operator: str
    rows: int
    keys: int
    has_strings: bool = False
    is_zipf: bool = False

    @property
    def name(self) -> str:
        def count(rows: int) -> str:
            return str(rows) if rows % 1_000_000 else f"{rows // 1_000_000}M"

        sizes = {
            "groupby": f"/{self.keys}",
            "join": f"/{count(self.keys)}x{count(self.rows)}",
            "median": f"/{self.keys}",
            "sort": f"/{count(self.rows)}",
        }
        size = self.operator + sizes.get(self.operator, "")
        return size + "/string" * self.has_strings + "/zipf" * self.is_zipf

    @property
    def sql(self) -> str:
        if call := WINDOWS.get(self.operator):
            return f"""
                SELECT count(*), sum(w * v % {CHECKSUM_PRIME})
                FROM (SELECT v, CAST({call} AS BIGINT) AS w FROM facts)"""
        if self.operator == "median":
            return f"""
                SELECT count(*), sum(CAST(2 * m AS BIGINT) % {CHECKSUM_PRIME})
                FROM (SELECT median(v) AS m FROM facts GROUP BY k)"""
        if self.operator == "join":
            return "SELECT count(*), sum(facts.v * weights.v) FROM weights JOIN facts USING (k)"
        middle_key = "'8'" if self.has_strings else "0"
        return f"""
            SELECT count(*), sum(total % {CHECKSUM_PRIME}),
                sum(CASE WHEN k < {middle_key} THEN total ELSE 0 END)
            FROM (SELECT k, sum(v) AS total FROM facts GROUP BY k)"""

    @property
    def key_number(self) -> str:
        """Of the row `i` of the facts."""
        drawn = f"below({self.keys}, i, {PICK})"
        if self.is_zipf:
            octave = f"(1::BIGINT << below({self.keys.bit_length()}, i, {OCTAVE}))"
            drawn = f"({octave} - 1 + below({octave}, i, {PICK})) % {self.keys}"
        return drawn if self.operator == "join" else f"if(i < {self.keys}, i, {drawn})"


def chosen_cases(rows: int, patterns: list[str] | None) -> list[OperatorCase]:
    hashing = [OperatorCase("groupby", rows, keys) for keys in NAMED_GROUPS]
    hashing.append(OperatorCase("join", rows, rows // 4))
    partitions = -(-rows // ROWS_PER_PARTITION)
    cases = hashing + [
        OperatorCase(operator, rows, rows if operator == "sort" else partitions)
        for operator in (*WINDOWS, "median")
    ]
    if patterns:
        variants = [
            OperatorCase(case.operator, rows, case.keys, has_strings, is_zipf)
            for case in hashing[1:]
            for has_strings, is_zipf in ((False, True), (True, False), (True, True))
        ]
        cases += [
            OperatorCase("groupby", rows, keys) for keys in SWEPT_GROUPS if keys not in NAMED_GROUPS
        ]
        cases = [c for c in cases + variants if any(fnmatchcase(c.name, p) for p in patterns)]
    return [case for case in cases if case.keys <= rows]


def generate(connection: duckdb.DuckDBPyConnection, case: OperatorCase) -> Answer:
    """Makes the tables. The answer comes from the keys' numbers, and never from the keys."""
    key = "string_key" if case.has_strings else "integer_key"
    connection.execute(f"""
        CREATE OR REPLACE TABLE facts AS SELECT {key}(n) AS k, row_value(i) AS v, n
        FROM (SELECT i, {case.key_number} AS n FROM numbers)""")
    if case.operator not in ("groupby", "join"):
        return run(connection, case.sql.replace("BY k", "BY integer_key(n)"))[1]
    if case.operator == "join":
        connection.execute(f"""
            CREATE OR REPLACE TABLE weights AS SELECT {key}(i) AS k, key_weight(i) AS v
            FROM numbers WHERE i < {case.keys}""")
        return run(connection, f"SELECT {case.rows}, sum(v * key_weight(n)) FROM facts")[1]
    by_number = f"""
        SELECT {case.keys}, sum(total % {CHECKSUM_PRIME}), sum(if(integer_key(n) < 0, total, 0))
        FROM (SELECT n, sum(v) AS total FROM facts GROUP BY n)"""
    return run(connection, by_number)[1]


def operators(connection: duckdb.DuckDBPyConnection, args: argparse.Namespace) -> Iterator[Query]:
    if not 4 <= args.rows < 1 << 32:
        raise SystemExit("--rows must be from 4 to 2^32 - 1")
    if not (cases := chosen_cases(args.rows, args.case)):
        raise SystemExit(f"no case matches, at {args.rows} rows")
    connection.execute(MACROS)
    # A table is scanned on all cores, and range() on one.
    connection.execute(f"CREATE TABLE numbers AS SELECT range AS i FROM range({args.rows})")
    return ((case.name, case.sql, generate(connection, case)) for case in cases)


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
    return ((f"{prefix}/{query.stem}", query.read_text(), None) for query in queries)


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
    return ((f"sf{scale:g}/{args.data}/{query.stem}", query.read_text(), None) for query in queries)


def run(connection: duckdb.DuckDBPyConnection, sql: str) -> tuple[float, Answer]:
    """Returns the seconds and the rows, which become Python objects after the clock stops."""
    start = time.perf_counter()
    result = connection.sql(sql).materialize()
    return time.perf_counter() - start, result.fetchall()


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
    for case, sql, expected in queries:
        times, answers = zip(*(run(connection, sql) for _ in range(args.runs + 1)))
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
