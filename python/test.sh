#!/usr/bin/env bash
# Builds the wheel, installs it in a virtual environment of its own, and runs pytest with these
# arguments. It shares its build of DataFusion with `cargo test --all-features`.
set -euo pipefail
cd "$(dirname "$0")/.."

work="$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}")/python"
python3 -m venv "$work/venv"
# shellcheck source=/dev/null
source "$work/venv/bin/activate"
pip=(pip install --quiet --disable-pip-version-check)
"${pip[@]}" --requirement python/tests/requirements.txt

rm -rf "$work/wheel"
maturin build --manifest-path python/Cargo.toml --features testing --strip --compatibility linux \
  --compression-level 1 --out "$work/wheel"
wheel=("$work"/wheel/*.whl)
"${pip[@]}" --force-reinstall --no-deps "${wheel[0]}"
"${pip[@]}" "${wheel[0]}[cu12,cu13]"
pytest python/tests "$@"
