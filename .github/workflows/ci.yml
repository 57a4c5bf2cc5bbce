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

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 75
    container:
      # .ci/run installs Debian's packages. On Ubuntu, Chromium comes only as a snap.
      image: python:3.11-bookworm
      # The tests kill servers, whose children need an init to reap them.
      options: --init --shm-size 1g
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # the release and upgrade tests install earlier commits
          persist-credentials: false
      - name: Let git read the checkout, which belongs to the runner's user
        run: git config --system --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2  # for MySQL, and the Python of an older Nova
      - run: .ci/run --cov
