# What seldom or never fails a change: builds of one crate or engine, fuzzing, and benchmarks.
name: scheduled

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  run:
    strategy:
      fail-fast: false
      matrix:
        target: [test-alone, fuzz, bench]
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install stable --profile minimal --component clippy && rustup default stable
      - if: matrix.target == 'fuzz'
        run: rustup toolchain install nightly --profile minimal
      - run: make --keep-going ${{ matrix.target }}
      - if: failure() && matrix.target == 'fuzz'
        uses: actions/upload-artifact@v4
        with:
          name: fuzz-findings
          path: fuzz/artifacts
