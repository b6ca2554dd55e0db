name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-latest
    # The OpenStack lab is built from Debian 12's packages.
    container: rust:1.95-bookworm
    timeout-minutes: 90
    env:
      CARGO_TARGET_DIR: /var/cache/diskmoor/target
    steps:
      - uses: actions/checkout@v4
      # Debian 12's own Go is too old for govmomi.
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - uses: actions/cache@v4
        with:
          path: /var/cache/diskmoor/target/debug
          key: target-${{ hashFiles('Cargo.lock') }}
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: bash .ci/run
