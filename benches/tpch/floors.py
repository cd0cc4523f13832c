"""Prints the least time in which a card could read what each TPC-H query needs of cached tables.

A card reads whole sectors of 32 bytes, so scattered rows cost more than their own bytes. The shares
of rows follow from TPC-H's distributions, with the most selective filter first. Nothing is counted
for hash tables, arithmetic, or tables and columns that make up under 1% of a query's bytes.
"""

import argparse

SECTOR_BYTES = 32
ROWS_PER_SCALE = {"l": 6_000_000, "o": 1_500_000, "ps": 800_000, "p": 200_000, "c": 150_000}
# As cached at scale 100, with a string's offset and a sorted key's share of its block's base.
COLUMNS_BY_BITS = {
    1: "l_linestatus",
    2: "l_returnflag l_shipinstruct o_orderstatus",
    3: "l_shipmode o_orderpriority c_mktsegment",
    4: "l_discount l_tax",
    5: "ps_partkey p_brand c_nationkey",
    6: "p_size p_container",
    8: "p_type",
    9: "l_orderkey o_orderkey",
    12: "l_shipdate l_commitdate l_receiptdate o_orderdate",
    13: "l_quantity",
    14: "ps_availqty",
    17: "ps_supplycost",
    20: "l_suppkey ps_suppkey",
    21: "c_acctbal",
    24: "l_extendedprice o_custkey",
    25: "l_partkey",
    131: "c_phone",
    275: "p_name",
    401: "o_comment",
}
WIDTHS = {name: bits / 8 for bits, names in COLUMNS_BY_BITS.items() for name in names.split()}
REVENUE = "l_extendedprice l_discount"

# Some columns, the share of their rows that is read, and how many of those lie side by side.
Read = tuple[str, float, int]
READS: list[list[Read]] = [
    [(f"l_shipdate l_quantity l_tax l_returnflag l_linestatus {REVENUE}", 1, 1)],
    [("p_size", 1, 1), ("p_type", 0.02, 1), ("ps_partkey ps_suppkey ps_supplycost", 0.004, 4)],
    [
        ("c_mktsegment o_orderdate o_custkey", 1, 1),
        ("o_orderkey", 0.097, 1),
        ("l_orderkey l_shipdate", 0.097, 4),
        (REVENUE, 0.005, 3),
    ],
    [
        ("o_orderdate", 1, 1),
        ("o_orderkey o_orderpriority", 0.038, 1),
        ("l_orderkey l_commitdate l_receiptdate", 0.038, 4),
    ],
    [
        ("c_nationkey o_orderdate", 1, 1),
        ("o_custkey", 0.152, 1),
        ("o_orderkey", 0.03, 1),
        ("l_orderkey l_suppkey", 0.03, 4),
        (REVENUE, 0.0012, 1),
    ],
    [
        ("l_shipdate", 1, 1),
        ("l_discount", 0.152, 1),
        ("l_quantity", 0.041, 1),
        ("l_extendedprice", 0.019, 1),
    ],
    [
        ("c_nationkey o_custkey", 1, 1),
        ("o_orderkey", 0.08, 1),
        ("l_orderkey l_shipdate l_suppkey", 0.08, 4),
        (REVENUE, 0.001, 1),
    ],
    [
        ("p_type o_orderdate o_custkey", 1, 1),
        ("o_orderkey", 0.061, 1),
        ("l_orderkey l_partkey", 0.061, 4),
    ],
    [
        ("p_name l_partkey", 1, 1),
        (f"l_orderkey l_suppkey l_quantity {REVENUE}", 0.054, 1),
        ("ps_partkey ps_suppkey ps_supplycost", 0.054, 4),
        ("o_orderkey o_orderdate", 0.2, 1),
    ],
    [
        ("o_orderdate", 1, 1),
        ("o_orderkey o_custkey", 0.038, 1),
        ("l_orderkey l_returnflag", 0.038, 4),
        (REVENUE, 0.019, 2),
    ],
    [("ps_suppkey", 1, 1), ("ps_partkey ps_availqty ps_supplycost", 0.04, 1)],
    [
        ("l_receiptdate l_shipmode", 1, 1),
        ("l_commitdate", 0.043, 1),
        ("l_shipdate", 0.027, 1),
        ("l_orderkey", 0.005, 1),
        ("o_orderkey o_orderpriority", 0.02, 1),
    ],
    [("o_comment o_custkey", 1, 1)],
    [("l_shipdate p_type", 1, 1), (f"l_partkey {REVENUE}", 0.0125, 1)],
    [("l_shipdate", 1, 1), (f"l_suppkey {REVENUE}", 0.038, 1)],
    [("p_size p_brand p_type", 1, 1), ("ps_partkey ps_suppkey", 0.15, 4)],
    [("p_container p_brand l_partkey", 1, 1)],
    [("l_orderkey l_quantity", 1, 1)],
    [("l_shipmode l_shipinstruct", 1, 1), ("l_partkey l_quantity", 0.036, 1)],
    [("p_name l_shipdate", 1, 1), ("l_partkey", 0.152, 1)],
    [
        ("l_suppkey", 1, 1),
        ("l_commitdate l_receiptdate", 0.04, 1),
        ("l_orderkey", 0.025, 1),
        ("o_orderkey o_orderstatus", 0.1, 1),
    ],
    [("c_phone o_custkey", 1, 1), ("c_acctbal", 0.28, 1)],
]


def bytes_read(column: str, share: float, run: int) -> float:
    width = WIDTHS[column]
    runs_in_reach = max(SECTOR_BYTES / width - 1, 0) / run + 1
    touched = 1 - float((1 - share) ** runs_in_reach)
    return ROWS_PER_SCALE[column.split("_")[0]] * width * touched


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=100)
    parser.add_argument("--terabytes-per-second", type=float, default=3.35, help="an H100's")
    args = parser.parse_args()
    print(f"{'query':<6}{'GB':>7}{'ms':>7}")
    for number, reads in enumerate(READS, 1):
        each = (
            bytes_read(name, share, run) for names, share, run in reads for name in names.split()
        )
        gigabytes = sum(each) * args.scale / 1e9
        print(f"Q{number:<5}{gigabytes:>7.2f}{gigabytes / args.terabytes_per_second:>7.2f}")


if __name__ == "__main__":
    main()
