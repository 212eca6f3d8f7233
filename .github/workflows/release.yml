# Builds the wheels, the sdist and the npm tarball. A version tag also attaches them to a draft release.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        # The oldest Ubuntu, since the Node binary needs the glibc that it was built on.
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.10"
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - run: rustup toolchain install stable --profile minimal && rustup default stable
      - if: runner.os == 'Linux'
        run: .ci/install build
      - if: runner.os == 'Windows'
        run: echo "AWS_LC_SYS_PREBUILT_NASM=1" >>"$GITHUB_ENV"

      - name: Build the Node binary
        run: npm install --no-package-lock
      - name: Try the Node binary
        run: node bindings-node/dist/cli.js check "SELECT 1"
      - uses: actions/upload-artifact@v4
        with:
          name: node-${{ matrix.os }}
          path: bindings-node/dist/*.node
          if-no-files-found: error

      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        env:
          # On Linux it builds in a container, against an older glibc than the Node binary.
          CARGO_TARGET_DIR: target/wheel
        with:
          args: --release --locked --manifest-path bindings-python/Cargo.toml --out wheels
          manylinux: "2_28"
          before-script-linux: dnf install -y clang-devel
      - name: Try the wheel
        run: python -m pip install wheels/*.whl && python -m sandal_db check "SELECT 1"
      - uses: actions/upload-artifact@v4
        with:
          name: package-wheel-${{ matrix.os }}
          path: wheels/*.whl
          if-no-files-found: error

  pack:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: actions/download-artifact@v5
        with:
          pattern: node-*
          path: prebuilt
          merge-multiple: true
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --manifest-path bindings-python/Cargo.toml --out ${{ runner.temp }}/packages
      - name: Pack every platform's binary into one tarball
        run: |
          npm install --ignore-scripts --no-package-lock
          SANDAL_PREBUILT="$PWD/prebuilt" npm pack --pack-destination "$RUNNER_TEMP/packages"
      - uses: actions/upload-artifact@v4
        with:
          name: package-sdist-and-tarball
          path: ${{ runner.temp }}/packages
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: pack
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: package-*
          path: packages
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" packages/* --draft --verify-tag --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
