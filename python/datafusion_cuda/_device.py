"""Opens a device, with the NVRTC of the extras `cu12` and `cu13` at hand."""

import ctypes
import subprocess
import sys
import threading
from contextlib import suppress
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


@cache
def start_compiling(device: str) -> None:
    """Leaves the fixed kernels to another process, since this one may end before they are ready."""
    # The executable may be a program that embeds Python, and takes no script.
    if not Path(sys.executable or "").name.startswith("python"):
        return
    script = f"import sys; _, d, *sys.path = sys.argv; import {__name__} as m; m.fill_cache(d)"
    command = [sys.executable, "-c", script, device, *map(str, sys.path)]
    null = subprocess.DEVNULL
    with suppress(OSError):
        child = subprocess.Popen(
            command,
            stdin=null,
            stdout=null,
            stderr=null,
            start_new_session=True,
        )
        threading.Thread(target=child.wait, daemon=True).start()


def fill_cache(device: str) -> None:
    _load_nvrtc()
    _native.Device.fill_cache(device)
