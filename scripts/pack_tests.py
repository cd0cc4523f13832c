#!/usr/bin/env python3
"""Builds the tests, and packs them for run_tests.py on a machine that has no Rust."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# The dictionary spans a whole binary, since the next one repeats most of it.
XZ = ["xz", "--lzma2=preset=1,dict=384MiB", "--threads=1"]


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments], cwd=ROOT, text=True)


def refuse_compiled_paths() -> None:
    for source in ROOT.glob("tests/**/*.rs"):
        if 'env!("CARGO_' in source.read_text().replace('env!("CARGO_PKG_', ""):
            sys.exit(f"{source} compiles in a path of this machine: use env::var, and not env!")


def copy_binaries(folder: Path, cargo_options: list[str]) -> None:
    built = cargo("test", "--no-run", "--message-format=json-render-diagnostics", *cargo_options)
    for artifact in map(json.loads, built.splitlines()):
        if not artifact.get("executable"):
            continue
        kind = "tests" if artifact["profile"]["test"] else "bin"
        copy = folder / kind / artifact["target"]["name"]
        copy.parent.mkdir(exist_ok=True)
        subprocess.check_call(["strip", "-o", copy, artifact["executable"]])


def copy_sqllogictest_files(folder: Path) -> None:
    metadata = cargo(
        "metadata", "--format-version=1", "--all-features", "--filter-platform=host-tuple"
    )
    manifests = {each["name"]: each["manifest_path"] for each in json.loads(metadata)["packages"]}
    crate = Path(manifests["datafusion-sqllogictest"]).parent
    for name in ("test_files", "data"):
        shutil.copytree(crate / name, folder / "sqllogictest" / name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="the .tar.xz file to write")
    parser.add_argument(
        "cargo_options", nargs=argparse.REMAINDER, help="for cargo test; by default --all-features"
    )
    options = parser.parse_args()

    refuse_compiled_paths()
    with tempfile.TemporaryDirectory() as scratch:
        copy_binaries(Path(scratch), options.cargo_options or ["--all-features"])
        copy_sqllogictest_files(Path(scratch))
        options.archive.parent.mkdir(parents=True, exist_ok=True)
        tar = ["tar", "--create", "--sort=name", "--use-compress-program", " ".join(XZ)]
        subprocess.check_call([*tar, "--file", options.archive, "--directory", scratch, "."])
    print(f"{options.archive}: {options.archive.stat().st_size / 2**20:.1f} MiB")


if __name__ == "__main__":
    main()
