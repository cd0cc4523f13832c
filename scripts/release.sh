#!/usr/bin/env bash
# Builds the wheel and an archive of the command, into target/dist. Zig links them for glibc 2.17,
# the oldest that Rust supports, whichever this machine has.
set -euo pipefail
cd "$(dirname "$0")/.."

target_dir="$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}")"
dist="$target_dir/dist"
target="$(uname --machine)-unknown-linux-gnu"
version="$(cargo pkgid --package datafusion-cuda | sed 's/.*[#@]//')"
export CARGO_PROFILE_RELEASE_STRIP=symbols

python3 -m venv "$target_dir/release-tools"
# shellcheck source=/dev/null
source "$target_dir/release-tools/bin/activate"
pip install --quiet --disable-pip-version-check cargo-zigbuild==0.24.1 maturin==1.17.3 ziglang==0.15.2

rm -rf "$dist"
maturin build --manifest-path python/Cargo.toml --release --target "$target" --zig \
  --compatibility manylinux_2_17 --out "$dist"
cargo zigbuild --locked --release --target "$target.2.17" --features cli --bin dfcuda
tar --create --gzip --file "$dist/dfcuda-$version-$target.tar.gz" \
  LICENSE --directory "$target_dir/$target/release" dfcuda
du --human-readable "$dist"/*
