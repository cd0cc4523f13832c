"""The tests run on a GPU if there is one, and else on the emulator."""

import os
from collections.abc import Iterator

import pytest

import datafusion_cuda as dc


@pytest.fixture(scope="session")
def device() -> str:
    if name := os.environ.get("DFCUDA_DEVICE"):
        return name
    try:
        dc.connect(device="cuda")
    except dc.DeviceError:
        return "emulator"
    return "cuda"


@pytest.fixture
def gpu(device: str) -> Iterator[dc.Connection]:
    """A join or aggregate that is left on the CPU fails the test."""
    with dc.connect(device=device, mode="require", kernels="compiled") as db:
        yield db


@pytest.fixture
def cpu() -> Iterator[dc.Connection]:
    with dc.connect(mode="off") as db:
        yield db
