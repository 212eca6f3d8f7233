#!/bin/sh
# Runs in a manylinux or musllinux container, so that the binaries need no newer C library than it has.
# It leaves the wheel in wheels/, and the Node binary in prebuilt/ under the name that is its argument.
set -eu

if command -v apk; then
  apk add --no-cache clang-dev
  # Rust links musl statically by default, which allows neither a shared library nor loading libclang.
  export RUSTFLAGS="-C target-feature=-crt-static"
else
  dnf install -y clang-devel
fi
curl --proto '=https' --fail --silent --show-error https://sh.rustup.rs | sh -s -- -y --profile minimal
export PATH="$HOME/.cargo/bin:/opt/python/cp312-cp312/bin:$PATH"

pip install 'maturin>=1.17,<2'
maturin build --release --locked --manifest-path bindings-python/Cargo.toml --out wheels
pip install wheels/*.whl
python -m sandal_db check "SELECT 1"

cargo build --release --locked --package sandal-node
mkdir prebuilt
cp target/release/libsandal_node.so "prebuilt/$1"
