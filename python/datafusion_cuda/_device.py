"""Opens a device, with the NVRTC of the extras `cu12` and `cu13` at hand."""

import ctypes
import sys
from functools import cache
from pathlib import Path

from . import _native


@cache
def _load_nvrtc() -> None:
    """The library looks only in the environment that the shell has activated, which a notebook's
    may not be. Once loaded, NVRTC is found by its name, and is still checked against the driver."""
    for folder in filter(Path.is_absolute, map(Path, sys.path)):
        for pattern in ("libnvrtc-builtins.so.*", "libnvrtc.so.[0-9][0-9]"):
            for library in folder.glob(f"nvidia/*/lib/{pattern}"):
                ctypes.CDLL(str(library))


def open_device(
    device: str, mode: str, kernels: str, gpu_memory: str | int | None
) -> _native.Device:
    _load_nvrtc()
    return _native.Device(device, mode, kernels, None if gpu_memory is None else str(gpu_memory))
