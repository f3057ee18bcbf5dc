# Tests on each system. On a tag it also builds wheels and archives of the command, as artifacts of the run.
# It publishes nothing.
name: build

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  CARGO_INCREMENTAL: "0"

jobs:
  checks:
    runs-on: ubuntu-24.04
    container: rust:1.95-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: |
          git config --global --add safe.directory "$PWD"
          apt-get update -qq && apt-get install -qq -y python3-venv
          rustup component add clippy rustfmt
          rustup target add aarch64-unknown-linux-gnu armv7-unknown-linux-gnueabihf x86_64-pc-windows-gnu
      - run: .ci/run

  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      # Fixtures are compared byte for byte.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: rustup default 1.95
      - run: cargo test --locked --workspace
      - run: pip install .
      - name: Generated code answers from Python
        run: python -c "import tenrace; assert tenrace.load('examples/iris', no_fallback=True)([[5.1, 3.5, 1.4, 0.2]])['setosa'] > 0.99"

  package:
    if: github.ref_type == 'tag'
    needs: [checks, test]
    strategy:
      matrix:
        include:
          # A wheel for Linux uses glibc, and the command is static.
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95 && rustup target add "$TARGET"
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq && sudo apt-get install -qq -y musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >>"$GITHUB_ENV"
      - name: Build the command, and try it
        run: |
          cargo build --locked --release --target "$TARGET" -p tenrace
          name=tenrace-$GITHUB_REF_NAME-$TARGET
          mkdir dist "$name"
          cp LICENSE README.md CHANGELOG.md "$name"
          find "target/$TARGET/release" -maxdepth 1 \( -name tenrace -o -name tenrace.exe \) -exec cp {} "$name" \;
          "$name/tenrace" run examples/iris --no-fallback --input 'flowers=[[5.1, 3.5, 1.4, 0.2]]'
          if [ "$RUNNER_OS" = Windows ]; then 7z a "dist/$name.zip" "$name"; else tar -czf "dist/$name.tar.gz" "$name"; fi
      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          args: --locked --release --out dist
          manylinux: "2_28"
          rust-toolchain: "1.95"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist
