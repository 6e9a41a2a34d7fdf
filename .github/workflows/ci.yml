name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    env:
      REVERIE_CACHE: ${{ github.workspace }}/.models_cache
    steps:
      - uses: actions/checkout@v6
      - uses: astral-sh/setup-uv@v7
      - uses: actions/cache@v5
        with:
          path: .models_cache
          key: models-${{ runner.os }}-${{ hashFiles('src/reverie/**/download.py') }}
      - if: runner.os == 'Linux'
        run: bash .ci/run
      - if: runner.os == 'Windows'
        run: choco install make --no-progress
      # Tests that need PostgreSQL or Chromium are skipped where the runner lacks them.
      - if: runner.os != 'Linux'
        run: make test
