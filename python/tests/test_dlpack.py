"""The hash table over arrays that are lent through DLPack."""

import sys
from typing import Any

import numpy as np
import pytest

import datafusion_cuda as dc


class Foreign:
    """An array that has nothing but DLPack, and may claim to be on another device."""

    def __init__(self, array: Any, device: tuple[int, int] = (1, 0)) -> None:
        self.array, self.device = array, device

    def __dlpack__(self, stream: int | None) -> object:
        return self.array.__dlpack__(stream=stream)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device


def test_arrays_are_read_and_written_in_place(device: str) -> None:
    table = dc.HashTable("int32", "float64", device=device)
    keys = np.array([0, 7, 8, 7, 9], np.int32)
    references = sys.getrefcount(keys)
    table.insert(Foreign(keys[1:4]), Foreign(np.array([1.5, 2, 3])))
    table.insert(Foreign(keys[:0]), [])
    assert table.get(Foreign(keys)).to_pylist() == [None, 4.5, 2, 4.5, None]

    values, found = np.full(5, -1.0), np.ones(5, bool)
    table.get_into(keys, values, found)
    assert values.tolist() == [0, 4.5, 2, 4.5, 0]
    assert found.tolist() == [False, True, True, True, False]

    assert table.erase(Foreign(keys[2:3])) == 1
    assert table.entries_into(keys, values) == 1
    assert (keys.tolist(), values[0]) == ([7, 7, 8, 7, 9], 4.5)
    assert sys.getrefcount(keys) == references


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (Foreign(np.arange(4, dtype=np.uint64)), "expected int64, not uint64"),
        (Foreign(np.zeros(4, complex)), "expected int64, not another type"),
        (Foreign(np.arange(8)[::2]), "contiguous"),
        (Foreign(np.arange(4)[::-1]), "contiguous"),
        (Foreign(np.zeros(33, np.uint8)[1:].view(np.int64)), "aligned"),
        (Foreign(np.arange(4).reshape(2, 2)), "one dimension, not 2"),
        (Foreign(np.array(4)), "one dimension, not 0"),
        (Foreign(np.arange(4), device=(2, 99)), "on cuda:99, and the table is not"),
        (Foreign(np.arange(4), device=(10, 0)), "not CUDA's"),
    ],
)
def test_an_array_that_cannot_be_used_in_place_is_refused(
    device: str, keys: Foreign, words: str
) -> None:
    table = dc.HashTable(device=device)
    with pytest.raises(ValueError, match=f"keys: .*{words}"):
        table.insert(keys, [1, 2, 3, 4])
    assert len(table) == 0


def test_an_output_must_be_writable_long_enough_and_apart(device: str) -> None:
    table = dc.HashTable(device=device)
    keys, values, found = np.arange(4), np.full(4, -1), np.zeros(4, bool)
    table.insert(keys, keys)
    with pytest.raises(ValueError, match="share memory"):
        table.get_into(keys[:3], keys[1:], found)
    with pytest.raises(ValueError, match="share memory"):
        table.entries_into(values, values)
    with pytest.raises(ValueError, match="values: expected an array, not list"):
        table.get_into(keys, [0] * 4, found)
    with pytest.raises(dc.ExecutionError, match="4 results, but room for 3"):
        table.get_into(keys, values, found[:3])
    values.flags.writeable = False
    with pytest.raises(BufferError):
        table.get_into(keys, values, found)
    assert values.tolist() == [-1] * 4


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_arrays_stay_on_the_gpu_and_in_their_streams_order(device: str, library: str) -> None:
    if device == "emulator":
        pytest.skip("it needs a GPU")
    xp = pytest.importorskip(library)
    if library == "cupy":
        on_gpu, own_stream = {}, xp.cuda.Stream(non_blocking=True)
    else:
        on_gpu, own_stream = {"device": "cuda"}, xp.cuda.stream(xp.cuda.Stream())
    table, rows, rounds = dc.HashTable(device=device), 1 << 24, 200
    table.insert([0], [0])  # so that no compiler gives the stream time to catch up
    with own_stream:
        keys = xp.arange(rows, **on_gpu) % 1024
        values, found = xp.zeros_like(keys), keys < 0
        for _ in range(rounds):
            values += 1
        table.insert(keys, values)
        keys += 512
        table.get_into(keys, values, found)
        assert bool((found == (keys < 1024)).all())
        assert bool((values == found * (rounds * rows // 1024)).all())
        assert table.entries_into(keys, values) == 1024
        assert sorted(keys[:1024].tolist()) == list(range(1024))
