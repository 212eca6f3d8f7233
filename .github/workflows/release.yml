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
  linux:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, image: manylinux_2_28_x86_64, platform: linux-x64, node: "node:24" }
          - { os: ubuntu-24.04-arm, image: manylinux_2_28_aarch64, platform: linux-arm64, node: "node:24" }
          - { os: ubuntu-24.04, image: musllinux_1_2_x86_64, platform: linux-x64-musl, node: "node:24-alpine" }
          - { os: ubuntu-24.04-arm, image: musllinux_1_2_aarch64, platform: linux-arm64-musl, node: "node:24-alpine" }
    runs-on: ${{ matrix.os }}
    env:
      BINARY: sandal.${{ matrix.platform }}.node
    steps:
      - uses: actions/checkout@v5
      - name: Build the wheel and the Node binary
        run: docker run --rm -v "$PWD:/io" -w /io quay.io/pypa/${{ matrix.image }} .github/workflows/build-linux.sh "$BINARY"
      - name: Try the Node binary
        run: |
          docker run --rm -v "$PWD/prebuilt:/io" ${{ matrix.node }} \
            node -e "process.exitCode = require('/io/$BINARY').runCli(['sandal-db', 'check', 'SELECT 1'])"
      - uses: actions/upload-artifact@v4
        with:
          name: node-${{ matrix.platform }}
          path: prebuilt/*.node
          if-no-files-found: error
      - uses: actions/upload-artifact@v4
        with:
          name: package-wheel-${{ matrix.platform }}
          path: wheels/*.whl
          if-no-files-found: error

  desktop:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-26, macos-26-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.10"
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - run: rustup toolchain install stable --profile minimal && rustup default stable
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
        with:
          args: --release --locked --manifest-path bindings-python/Cargo.toml --out wheels
      - name: Try the wheel
        run: python -m pip install wheels/*.whl && python -m sandal_db check "SELECT 1"
      - uses: actions/upload-artifact@v4
        with:
          name: package-wheel-${{ matrix.os }}
          path: wheels/*.whl
          if-no-files-found: error

  pack:
    needs: [linux, desktop]
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 24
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
