"""The GPU hash table by itself."""

from typing import Any, Literal

import pyarrow as pa

from . import _native
from ._device import open_device

KeyType = Literal["int32", "int64", "uint32", "uint64"]
ValueType = KeyType | Literal["float32", "float64"]


class HashTable:
    """A map on the GPU from integers to numbers, which reduces the values given for each key.

    Its methods take NumPy arrays, Arrow arrays or lists. An array of another type is converted,
    unless that would change an integer. A NULL key is an error, and a NULL value is skipped.

    Args:
        reduce: A key's value is the "sum" of those given, which wraps for integers; the "min"; the
            "max"; or with "replace" the last.
        capacity: The keys to have room for at first. It grows as needed.
        device: "cuda" or "cuda:N". With no GPU, `DeviceError` is raised.
        gpu_memory: The most to use, in bytes or as in "8GiB".
    """

    def __init__(
        self,
        key_type: KeyType = "int64",
        value_type: ValueType = "int64",
        *,
        reduce: Literal["sum", "min", "max", "replace"] = "sum",
        capacity: int = 0,
        device: str = "cuda",
        gpu_memory: str | int | None = None,
    ) -> None:
        opened = open_device(device, "require", "tiered", gpu_memory)
        self._native = _native.HashTable(opened, key_type, value_type, reduce, capacity)
        self._key_type, self._value_type = key_type, value_type

    def __len__(self) -> int:
        return len(self._native)

    def insert(self, keys: Any, values: Any) -> None:
        """Reduces each value into its key."""
        pairs = self._keys(keys).append_column("value", _as_array(values, self._value_type))
        self._native.insert(pairs)

    def get(self, keys: Any) -> pa.Array:
        """Each key's value, or NULL where the key is absent."""
        return pa.table(self._native.get(self._keys(keys)))["value"].combine_chunks()

    def erase(self, keys: Any) -> int:
        """Removes the keys, and returns how many of them were there."""
        return self._native.erase(self._keys(keys))

    def entries(self) -> pa.Table:
        """The columns `key` and `value`, in no order."""
        return pa.table(self._native.entries())

    def _keys(self, keys: Any) -> pa.Table:
        return pa.table({"key": _as_array(keys, self._key_type)})


def _as_array(items: Any, type_name: str) -> pa.Array:
    array = items if isinstance(items, pa.Array | pa.ChunkedArray) else pa.array(items)
    return array.cast(pa.type_for_alias(type_name))
