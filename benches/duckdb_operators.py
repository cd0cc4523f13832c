"""The cases of the benchmark `operators` in DuckDB's SQL, for time_duckdb.py."""

from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

import duckdb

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
KEY_HIGH, KEY_LOW, PICK, OCTAVE, VALUE, WEIGHT, WIDE = range(1, 8)
# As in cases.rs.
WIDE_COLUMNS = (
    (1000, "integer"),
    (1_000_000, "integer"),
    (2**32 - 1, "integer"),
    (4, "string"),
    (1000, "string"),
    (1_000_000, "string"),
    (2**32 - 1, "string"),
    (4, "integer"),
)
# For each kind of key: its value in the row `i`, what is grouped by, and the middle of those.
KEYS = {
    "integer": ("integer_key(n)", "k", "0"),
    "string": ("string_key(n)", "k", "'8'"),
    "date_trunc": ("time_key(n, i)", "date_trunc('hour', k)", "TIMESTAMP '1970-01-01'"),
    "lower": ("upper(string_key(n))", "lower(k)", "'8'"),
}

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
CREATE MACRO time_key(n, i) AS
    make_timestamp((if(integer_key(n) < 0, -1 - n, n) * 3600 + row_value(i) % 3600) * 1000000);
"""

Answer = list[tuple[object, ...]]


class Query(NamedTuple):
    case: str
    sql: str
    answer: Answer | None = None
    # Aggregates that make the answer of a large result, after the clock stops.
    checksums: str | None = None


@dataclass(frozen=True)
class OperatorCase:
    operator: str
    rows: int
    keys: int
    key: str = "integer"
    is_zipf: bool = False

    @property
    def name(self) -> str:
        def count(rows: int) -> str:
            return str(rows) if rows % 1_000_000 else f"{rows // 1_000_000}M"

        sizes = {
            "groupby": f"/{self.keys if self.key in ('integer', 'string') else self.key}",
            "join": f"/{count(self.keys)}x{count(self.rows)}",
            "median": f"/{self.keys}",
            "sort": f"/{count(self.rows)}",
        }
        size = self.operator + sizes.get(self.operator, "")
        return size + "/string" * (self.key == "string") + "/zipf" * self.is_zipf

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
        if self.operator == "join/rows":
            return "SELECT facts.* EXCLUDE n, weights.v AS weight FROM weights JOIN facts USING (k)"
        if self.operator == "groupby/rows":
            return "SELECT k, sum(v) AS v, c0, c1, c2, c3, c4 FROM facts GROUP BY ALL"
        _, key, middle_key = KEYS[self.key]
        return f"""
            SELECT count(*), sum(total % {CHECKSUM_PRIME}),
                sum(CASE WHEN g < {middle_key} THEN total ELSE 0 END)
            FROM (SELECT {key} AS g, sum(v) AS total FROM facts GROUP BY 1)"""

    @property
    def wide_columns(self) -> tuple[tuple[int, str], ...]:
        return WIDE_COLUMNS[: {"join/rows": 8, "groupby/rows": 5}.get(self.operator, 0)]

    @property
    def checksums(self) -> str | None:
        if not self.wide_columns:
            return None
        names = ["k", "v", *(f"c{at}" for at in range(len(self.wide_columns)))]
        names += ["weight"] * (self.operator == "join/rows")
        return ", ".join(["count(*)", *(f"sum(hash({name}::VARCHAR))" for name in names)])

    @property
    def key_number(self) -> str:
        """Of the row `i` of the facts."""
        drawn = f"below({self.keys}, i, {PICK})"
        if self.is_zipf:
            octave = f"(1::BIGINT << below({self.keys.bit_length()}, i, {OCTAVE}))"
            drawn = f"({octave} - 1 + below({octave}, i, {PICK})) % {self.keys}"
        return drawn if "join" in self.operator else f"if(i < {self.keys}, i, {drawn})"


def chosen_cases(rows: int, patterns: list[str] | None) -> list[OperatorCase]:
    hashing = [OperatorCase("groupby", rows, keys) for keys in NAMED_GROUPS]
    hashing.append(OperatorCase("join", rows, rows // 4))
    partitions = -(-rows // ROWS_PER_PARTITION)
    cases = hashing + [
        OperatorCase(operator, rows, rows if operator == "sort" else partitions)
        for operator in (*WINDOWS, "median")
    ]
    cases += [
        OperatorCase("groupby", rows, -(-rows // 1000), "date_trunc"),
        OperatorCase("groupby", rows, -(-rows // 10), "lower"),
        OperatorCase("join/rows", rows // 5, -(-rows // 100_000)),
        OperatorCase("groupby/rows", rows, rows),
    ]
    if patterns:
        variants = [
            OperatorCase(case.operator, rows, case.keys, key, is_zipf)
            for case in hashing[1:]
            for key, is_zipf in (("integer", True), ("string", False), ("string", True))
        ]
        cases += [
            OperatorCase("groupby", rows, keys) for keys in SWEPT_GROUPS if keys not in NAMED_GROUPS
        ]
        cases = [c for c in cases + variants if any(fnmatchcase(c.name, p) for p in patterns)]
    return [case for case in cases if case.keys <= case.rows]


def generate(connection: duckdb.DuckDBPyConnection, case: OperatorCase) -> None:
    key = KEYS[case.key][0]
    wide = "".join(
        f", {kind}_key(below({values}, i, {WIDE})) AS c{at}"
        for at, (values, kind) in enumerate(case.wide_columns)
    )
    connection.execute(f"""
        CREATE OR REPLACE TABLE facts AS SELECT {key} AS k, row_value(i) AS v, n {wide}
        FROM (SELECT i, {case.key_number} AS n FROM numbers WHERE i < {case.rows})""")
    if "join" in case.operator:
        connection.execute(f"""
            CREATE OR REPLACE TABLE weights AS SELECT {key} AS k, key_weight(n) AS v
            FROM (SELECT i AS n FROM numbers WHERE i < {case.keys})""")


def answer_sql(case: OperatorCase) -> str:
    """The answer comes from the keys' numbers, and never from the keys."""
    if case.checksums:
        return f"SELECT {case.checksums} FROM (SELECT *, key_weight(n) AS weight FROM facts)"
    if case.operator == "join":
        return f"SELECT {case.rows}, sum(v * key_weight(n)) FROM facts"
    if case.operator == "groupby":
        return f"""
            SELECT {case.keys}, sum(total % {CHECKSUM_PRIME}), sum(if(integer_key(n) < 0, total, 0))
            FROM (SELECT n, sum(v) AS total FROM facts GROUP BY n)"""
    return case.sql.replace("BY k", "BY integer_key(n)")


def queries(
    connection: duckdb.DuckDBPyConnection, rows: int, patterns: list[str] | None
) -> Iterator[Query]:
    """Each query's tables last until the next is taken."""
    if not 4 <= rows < 1 << 32:
        raise SystemExit("--rows must be from 4 to 2^32 - 1")
    if not (cases := chosen_cases(rows, patterns)):
        raise SystemExit(f"no case matches, at {rows} rows")
    connection.execute(MACROS)
    # A table is scanned on all cores, and range() on one.
    connection.execute(f"CREATE TABLE numbers AS SELECT range AS i FROM range({rows})")
    for case in cases:
        generate(connection, case)
        answer = connection.sql(answer_sql(case)).fetchall()
        yield Query(case.name, case.sql, answer, case.checksums)
