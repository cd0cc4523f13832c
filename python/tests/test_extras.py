"""Each extra's NVRTC is found, in an environment that no shell has activated."""

import os
import subprocess
import sys
from importlib.metadata import files
from pathlib import Path

import pytest

# After the imports, Python can see only one extra. The emulator gives each kernel to NVRTC too.
SCRIPT = """
import sys, datafusion_cuda
sys.path = [folder for folder in sys.path if "site-packages" not in folder] + [sys.argv[1]]
datafusion_cuda.HashTable(device="emulator")
print(*{line.split()[-1] for line in open("/proc/self/maps") if "libnvrtc.so" in line})
"""


@pytest.mark.parametrize("package", ["nvidia-cuda-nvrtc-cu12", "nvidia-cuda-nvrtc"])
def test_an_extra_is_enough(package: str, tmp_path: Path) -> None:
    [library] = [file for file in files(package) or [] if file.name.startswith("libnvrtc.so")]
    installed, link = Path(library.locate()).resolve(), tmp_path / library.parent
    link.parent.mkdir(parents=True)
    link.symlink_to(installed.parent)
    env = {"PATH": os.defpath, "DFCUDA_CHECK_SM": "75", "DFCUDA_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, "-c", SCRIPT, str(tmp_path)]
    loaded = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True)
    # Where there is a CUDA toolkit, its NVRTC may be loaded too.
    assert str(installed) in loaded.stdout.split()
