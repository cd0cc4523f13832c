"""Writes TPC-DS's tables as Parquet files, and its 99 queries, with DuckDB's generator.

Needs `pip install duckdb`.
"""

import argparse
from pathlib import Path

import duckdb


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir", type=Path, help="such as sf10, which then names the cases")
    parser.add_argument("--scale", type=float, default=10)
    parser.add_argument(
        "--extension", default="tpcds", help="the generator's file, if it cannot be downloaded"
    )
    args = parser.parse_args()

    connection = duckdb.connect()
    connection.install_extension(args.extension)
    connection.load_extension("tpcds")
    connection.execute("CALL dsdgen(sf = ?)", [args.scale])
    args.dir.mkdir(parents=True, exist_ok=True)
    for (table,) in connection.sql("SHOW TABLES").fetchall():
        connection.table(table).write_parquet(str(args.dir / f"{table}.parquet"))
    for number, sql in connection.sql("FROM tpcds_queries()").fetchall():
        (args.dir / f"q{number}.sql").write_text(sql)


if __name__ == "__main__":
    main()
