"""Rewrites the files of `dfcuda tpch --write-dir` as another writer would, with its defaults.

Needs `pip install` of that writer.
"""

import argparse
import math
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def with_pyarrow(source: Path, target: Path) -> None:
    import pyarrow.parquet as pq

    pq.write_table(pq.read_table(source), target)


def with_duckdb(source: Path, target: Path) -> None:
    import duckdb

    duckdb.connect().read_parquet(str(source)).write_parquet(str(target))


def with_polars(source: Path, target: Path) -> None:
    import polars

    polars.read_parquet(source).write_parquet(target)


WRITERS: dict[str, Callable[[Path, Path], None]] = {
    "pyarrow": with_pyarrow,
    "duckdb": with_duckdb,
    "polars": with_polars,
}


def split(source: Path, target: Path, count: int) -> None:
    """Makes `target` a folder of `count` files."""
    import pyarrow.parquet as pq

    table = pq.read_table(source)
    rows = math.ceil(len(table) / count)
    target.mkdir()
    for part in range(count):
        pq.write_table(table.slice(part * rows, rows), target / f"part-{part:05}.parquet")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("writer", choices=WRITERS)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path, help="a new folder")
    parser.add_argument(
        "--lineitem-files", type=int, metavar="N", help="have pyarrow split lineitem into N files"
    )
    args = parser.parse_args()

    shutil.copytree(args.source, args.target, ignore=shutil.ignore_patterns("*.parquet"))
    files = [file.relative_to(args.source) for file in args.source.rglob("*.parquet")]
    if args.lineitem_files:
        files = [file for file in files if not file.parts[0].startswith("lineitem")]
        shutil.rmtree(args.target / "lineitem", ignore_errors=True)
        split(next(args.source.glob("lineitem*")), args.target / "lineitem", args.lineitem_files)
    write = WRITERS[args.writer]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda file: write(args.source / file, args.target / file), files))


if __name__ == "__main__":
    main()
