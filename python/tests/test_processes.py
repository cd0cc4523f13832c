"""Threads, Ctrl-C, forks and exits."""

import os
import pty
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pytest

import datafusion_cuda as dc
from datafusion_cuda._device import open_device

ENDLESS = "SELECT max(value % 7) FROM range(1000000000000000)"


def test_eight_threads_share_a_connection(gpu: dc.Connection) -> None:
    gpu.sql("CACHE TABLE numbers AS SELECT value AS n FROM range(1000)")

    def work(thread: int) -> None:
        for turn in range(5):
            keys = [thread, 100 + turn]
            gpu.register(f"own{thread}", pa.table({"k": keys}))
            total = gpu.sql(f"SELECT sum(n) FROM numbers JOIN own{thread} ON n = k")
            assert total.fetchall() == [(sum(keys),)]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


@pytest.mark.parametrize("streams", [False, True])
def test_ctrl_c_cancels_a_query(cpu: dc.Connection, streams: bool) -> None:
    # A shell's background job starts with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    result = cpu.sql(ENDLESS)
    # The timer's thread can run only if the query releases the GIL.
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(pa.ArrowException if streams else KeyboardInterrupt):
        pa.table(result) if streams else result.fetchall()
    time.sleep(0.5)
    before = time.process_time()
    time.sleep(0.5)
    assert time.process_time() - before < 0.05
    assert cpu.sql("SELECT 1").fetchall() == [(1,)]


@pytest.mark.parametrize("is_interactive", [True, False])
def test_only_a_prompt_shows_a_long_wait(is_interactive: bool) -> None:
    script = f"""
import signal, sys, datafusion_cuda
if {is_interactive}:
    sys.ps1 = ">>> "
db = datafusion_cuda.connect(mode="off")
signal.signal(signal.SIGALRM, lambda *_: sys.exit())
signal.alarm(3)
db.sql("{ENDLESS}").fetchall()
"""
    ours, theirs = pty.openpty()
    with open(ours, "rb") as screen, open(theirs, "wb", buffering=0) as terminal:
        env = {**os.environ, "TERM": "xterm"}
        subprocess.run([sys.executable, "-c", script], stderr=terminal, env=env, check=True)
        terminal.write(b"\n")
        assert (b"Working: " in screen.readline()) == is_interactive


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_is_told_to_spawn(cpu: dc.Connection) -> None:
    if (child := os.fork()) == 0:
        status = 1
        try:
            signal.alarm(30)
            cpu.sql("SELECT 1")
        except dc.Error as error:
            status = "spawn" not in str(error)
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


def test_a_first_script_leaves_the_fixed_kernels_to_another_process(
    device: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("DFCUDA_CACHE_DIR", str(tmp_path))
    script = f"import datafusion_cuda; datafusion_cuda.connect(device={device!r})"
    subprocess.run([sys.executable, "-c", script], check=True)
    opened, deadline = open_device(device, "auto", "tiered", None), time.monotonic() + 600
    assert opened.lacks_kernels
    while opened.lacks_kernels:
        assert time.monotonic() < deadline
        time.sleep(0.1)
