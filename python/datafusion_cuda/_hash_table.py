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

    They also take arrays of CuPy, PyTorch or any other library with DLPack, and use them in place.
    Those must have the table's type and one dimension, and be contiguous. A call comes after the
    work on that library's current stream, and has ended on the GPU when it returns.

    Args:
        reduce: A key's value is the "sum" of those given, which wraps for integers; the "min"; the
            "max"; or with "replace" the last.
        capacity: The keys to have room for at first. It grows as needed.
        load: The fraction of its slots that may be in use. Lookups are faster at a lower one.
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
        load: float = 0.75,
        device: str = "cuda",
        gpu_memory: str | int | None = None,
    ) -> None:
        opened = open_device(device, "require", "tiered", gpu_memory)
        self._native = _native.HashTable(opened, key_type, value_type, reduce, capacity, load)
        self._key_type, self._value_type = key_type, value_type

    def __len__(self) -> int:
        return len(self._native)

    def insert(self, keys: Any, values: Any) -> None:
        """Reduces each value into its key."""
        self._native.insert(_column(keys, self._key_type), _column(values, self._value_type))

    def get(self, keys: Any) -> pa.Array:
        """Each key's value, or NULL where the key is absent. The result is on the host."""
        return pa.table(self._native.get(_column(keys, self._key_type)))["value"].combine_chunks()

    def get_into(self, keys: Any, values: Any, found: Any) -> None:
        """Writes each key's value, and True in the bool array `found`; or 0 and False.

        All three are writable arrays with DLPack, so the result can stay on the GPU.
        """
        self._native.get_into(keys, values, found)

    def erase(self, keys: Any) -> int:
        """Removes the keys, and returns how many of them were there."""
        return self._native.erase(_column(keys, self._key_type))

    def clear(self) -> None:
        """Removes all keys, and keeps the memory."""
        self._native.clear()

    def entries(self) -> pa.Table:
        """The columns `key` and `value`, in no order."""
        return pa.table(self._native.entries())

    def entries_into(self, keys: Any, values: Any) -> int:
        """Writes the entries at the start of two arrays with DLPack, and returns their number."""
        return self._native.entries_into(keys, values)


def _column(items: Any, type_name: str) -> object:
    """Arrays of Arrow and NumPy have DLPack too, but through Arrow they may have NULLs and gaps."""
    if not isinstance(items, pa.Array | pa.ChunkedArray):
        if hasattr(items, "__dlpack__") and not hasattr(items, "__array_interface__"):
            return items
        items = pa.array(items)
    return pa.table({"items": items.cast(pa.type_for_alias(type_name))})
