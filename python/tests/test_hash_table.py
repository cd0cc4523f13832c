"""The hash table, against a dict."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pytest

import datafusion_cuda as dc


@pytest.mark.parametrize(
    ("key_type", "value_type", "reduce", "combine"),
    [
        ("int64", "int64", "sum", operator.add),
        ("uint32", "float32", "min", min),
        ("int32", "uint64", "max", max),
        ("uint64", "float64", "replace", lambda _, last: last),
    ],
)
def test_each_reduction(
    device: str, key_type: Any, value_type: Any, reduce: Any, combine: Callable[[Any, Any], Any]
) -> None:
    random = np.random.default_rng(1)
    keys = random.integers(0, 300, 2000).astype(key_type)
    values = random.integers(0, 1000, 2000).astype(value_type)
    expected: dict[int, float] = {}
    for key, value in zip(keys.tolist(), values.tolist(), strict=True):
        expected[key] = combine(expected[key], value) if key in expected else value

    table = dc.HashTable(key_type, value_type, reduce=reduce, device=device)
    table.insert(keys[:1000], values[:1000])
    table.insert(pa.chunked_array([keys[1000:1500], keys[1500:]]), pa.array(values[1000:]))
    assert len(table) == len(expected)
    assert table.get(np.arange(400)[::2]).to_pylist() == list(map(expected.get, range(0, 400, 2)))
    assert table.erase([int(keys[0]), 999]) == 1
    del expected[int(keys[0])]
    assert {row["key"]: row["value"] for row in table.entries().to_pylist()} == expected
    table.clear()
    assert (len(table), table.get(keys).null_count) == (0, len(keys))


def test_bad_input_changes_nothing(device: str) -> None:
    table = dc.HashTable(device=device)
    for keys, values in (([1.5], [1]), (np.array([2**63], np.uint64), [1])):
        with pytest.raises(ValueError):
            table.insert(keys, values)
    with pytest.raises(dc.ExecutionError, match="key at index 1 is NULL"):
        table.insert([1, None], [1, 2])
    with pytest.raises(dc.ExecutionError, match="2 keys, but 1 values"):
        table.insert([1, 2], [1])
    assert len(table) == 0
    assert table.get([]).to_pylist() == []
    with pytest.raises(dc.ExecutionError, match="the load must be above 0"):
        dc.HashTable(load=2, device=device)
    with pytest.raises(ValueError, match="reduce: expected one of sum"):
        dc.HashTable(reduce="avg", device=device)  # type: ignore[arg-type]
