name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  CARGO_INCREMENTAL: 0
  CARGO_TERM_COLOR: always

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: 17
      - uses: Swatinem/rust-cache@v2
      - run: .ci/run

  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - name: Install the minimum Rust version and the other targets
        run: |
          minimum=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
          rustup toolchain install "$minimum" --profile minimal --no-self-update
          rustup target add x86_64-pc-windows-msvc x86_64-apple-darwin \
            aarch64-unknown-linux-gnu wasm32-unknown-emscripten
      - uses: Swatinem/rust-cache@v2
      - run: cargo xtask package --require-toolchains

  bench:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
      # The checkout is the pull request merged into its base, which is thus the first parent.
      - run: cargo xtask bench --against HEAD^1
      - name: Show the comparison
        if: ${{ !cancelled() && hashFiles('target/bench/against.md') != '' }}
        run: cat target/bench/against.md >> "$GITHUB_STEP_SUMMARY"
