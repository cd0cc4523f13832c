"""Times queries of unusual size, each in a new process, beside stock DataFusion.

Run `dfcuda doctor` first. The last case has an empty kernel cache, and times the whole process.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

MODES = ["off", "auto", "always"]
COLUMNS = 200
CLOCK = "SELECT CAST(now() AS BIGINT) AS clock;"


def each(count: int, separator: str, item: Callable[[int], str]) -> str:
    return separator.join(map(item, range(count)))


def queries() -> dict[str, str]:
    values = each(10_000, ",", lambda at: str(at * 3))
    numbers = each(245, " ", lambda at: f"WHEN c0 = {at} THEN {at * 7}")
    strings = each(195, " ", lambda at: f"WHEN text = 'v{at}' THEN 'w{at}'")
    chain = each(29, " ", lambda at: f"JOIN t t{at + 1} ON t{at}.c1 = t{at + 1}.c0")
    star = each(29, " ", lambda at: f"JOIN t d{at} ON t.c{at} = d{at}.c0")
    carried = each(29, ",", lambda at: f"d{at}.c1 AS v{at}")
    columns = each(COLUMNS, ",", lambda at: f"a.c{at}")
    totals = each(50, ",", lambda at: f"sum(c{at}), max(c{at})")
    deviations = each(31, ",", lambda at: f"round(stddev(c{at}), 6)")
    return {
        "IN list of 10,000": f"SELECT sum(c1) FROM t WHERE c0 IN ({values})",
        "CASE of 245 numbers": f"SELECT sum(CASE {numbers} END) FROM t",
        "CASE of 195 strings": f"SELECT max(CASE {strings} END) FROM t",
        "chain of 30, cached": f"SELECT t0.c0, t29.c1 FROM t t0 {chain}",
        "chain of 30": f"SELECT t0.c0, t29.c1 FROM t t0 {chain}",
        "star of 30": f"SELECT {carried} FROM t {star}",
        "join of 200 columns": f"SELECT {columns} FROM t a JOIN t b ON a.c0 = b.c1",
        "100 sums and maxima": f"SELECT {totals} FROM t GROUP BY c0 % 7",
        "31 deviations": f"SELECT {deviations} FROM t GROUP BY c0 % 7",
    }


def run(command: list[str], sql: str, **variables: str) -> list[str]:
    env = os.environ | variables
    return subprocess.check_output(command, input=sql, text=True, env=env).splitlines()


def time_query(command: list[str], sql: str) -> tuple[float, list[str]]:
    """Its seconds, and the sorted lines of its answer."""
    _, start, *answer, _, end = filter(None, run(command, f"{CLOCK} {sql}; {CLOCK}"))
    return (int(end) - int(start)) / 1e9, sorted(answer)


def time_process(command: list[str], cache: Path) -> float:
    start = time.perf_counter()
    run(command, "SELECT text, sum(c0) FROM t GROUP BY text", DFCUDA_CACHE_DIR=str(cache))
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dfcuda", default="dfcuda", help="the command's path")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--runs", type=int, default=3, help="of each new process")
    args = parser.parse_args()
    sql = [args.dfcuda, "sql", "--device", args.device, "--format", "csv"]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "t.parquet")
        columns = each(COLUMNS, ",", lambda at: f"(value * 3 + {at}) % 1000 AS c{at}")
        run(sql, f"COPY (SELECT {columns}, 'v' || value AS text FROM range(1000)) TO '{path}'")
        commands = [[*sql, "--table", f"t={path}", "--mode", mode] for mode in MODES]

        print(f"{'milliseconds':24}" + "".join(f"{mode:>9}" for mode in MODES))
        for name, query in queries().items():
            cache = ["--cache", "t"] if "cached" in name else []
            times, answers = zip(*(time_query(it + cache, query) for it in commands), strict=True)
            if any(answer != answers[0] for answer in answers):
                raise SystemExit(f"{name}: the answers differ")
            print(f"{name:24}" + "".join(f"{1e3 * seconds:9.1f}" for seconds in times))

        print(f"{'a new process':24}", end="")
        for command in commands[:2]:
            caches = [Path(tempfile.mkdtemp(dir=folder)) for _ in range(args.runs)]
            print(
                f"{1e3 * statistics.median(time_process(command, it) for it in caches):9.1f}",
                end="",
            )
        print()


if __name__ == "__main__":
    main()
