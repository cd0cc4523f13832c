#!/usr/bin/env bash
# Builds the wheel and an archive of the command, into target/dist. Zig links them for glibc 2.17,
# the oldest that Rust supports, whichever this machine has. Arguments go to the command's
# `cargo build`, such as `--bench table`.
set -euo pipefail
cd "$(dirname "$0")/.."

target_dir="$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}")"
dist="$target_dir/dist"
tools="$target_dir/release-tools"
machine="$(uname --machine)"
target="$machine-unknown-linux-gnu"
version="$(cargo pkgid --package datafusion-cuda | sed 's/.*[#@]//')"

python3 -m venv "$tools"
# shellcheck source=/dev/null
source "$tools/bin/activate"
pip install --quiet --disable-pip-version-check cargo-zigbuild==0.24.1 maturin==1.17.3 ziglang==0.15.2

# With one linker and one set of features, both builds share DataFusion's.
printf '#!/bin/sh\nexec cargo-zigbuild zig cc -- -target %s-linux-gnu.2.17 "$@"\n' "$machine" >"$tools/cc"
chmod +x "$tools/cc"
variable="${target//-/_}"
export "CC_$variable=$tools/cc" "CARGO_TARGET_${variable^^}_LINKER=$tools/cc"
export CARGO_PROFILE_RELEASE_STRIP=symbols

rm -rf "$dist"
cargo build --locked --release --target "$target" --workspace --features cli --bin dfcuda "$@"
maturin build --manifest-path python/Cargo.toml --release --target "$target" \
  --features datafusion-cuda/cli --compatibility manylinux_2_17 --out "$dist"
tar --create --gzip --file "$dist/dfcuda-$version-$target.tar.gz" \
  LICENSE --directory "$target_dir/$target/release" dfcuda
du --human-readable "$dist"/*
