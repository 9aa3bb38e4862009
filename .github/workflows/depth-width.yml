# Trains the depth-and-width sweep at 60 seeds, holds it against its `expect:` block, and shows
# the table in the job summary. To guard your own experiment, copy this and change `reproduce`.
name: depth-width

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  reproduce:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      # The CPU build of torch, instead of PyPI's CUDA build of 3 GB.
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - name: Train and check
        run: make reproduce
      - name: Put the table in the job summary
        if: ${{ !cancelled() }}
        run: |
          .venv/bin/pinnsweep report depth_width_60 --format md >> "$GITHUB_STEP_SUMMARY"
          .venv/bin/pinnsweep report depth_width_60 --format html --out report.html
      - name: Keep the report
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: report
          path: report.html
