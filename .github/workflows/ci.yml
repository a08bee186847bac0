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
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/registry
            ~/.cache/pymusic
            target
          key: test-${{ hashFiles('Cargo.lock') }}
          restore-keys: test-
      - run: .ci/run

  compose:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - name: Start on empty volumes
        run: docker compose up --wait
      - run: docker compose run --rm e2e
      - name: Start again on the kept volumes
        run: docker compose down && docker compose up --wait
      - run: docker compose run --rm cli status
      - if: failure()
        run: docker compose logs
