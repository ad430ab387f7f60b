# All of .ci/run but `make e2e`, which needs cgroup v1. Hosted runners have only v2.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    name: make ${{ matrix.targets }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        targets: [lint, test test-promtool demo, test-upgrade, test-install]
    steps:
      - uses: actions/checkout@v4
        with:
          # The upgrade test builds each release from history.
          fetch-depth: 0
          persist-credentials: false
      - name: Install Rust as rust-toolchain.toml says
        run: rustup toolchain install
      - uses: mamba-org/setup-micromamba@v2
      - name: Install promtool
        if: contains(matrix.targets, 'promtool')
        run: .ci/install-promtool
      - run: make ${{ matrix.targets }}
