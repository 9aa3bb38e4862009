"""A sweep's line in `pinnsweep list`, which is saved once no run of the sweep is left to train."""

import zlib
from contextlib import suppress
from pathlib import Path
from textwrap import shorten

from pinnsweep.report.best import best_runs
from pinnsweep.report.conclusion import key_of
from pinnsweep.report.contents import Report
from pinnsweep.report.wording import MISSING, counted
from pinnsweep.store.files import Damaged, encode, read_json
from pinnsweep.store.lock import is_held
from pinnsweep.store.sweeps import open_sweep
from pinnsweep.support.files import replace_file


def summary(folder: Path) -> list[str]:
    """Return a sweep's number of runs, best run, its score, and command."""
    with suppress(Damaged, OSError, KeyError):
        saved = read_json(folder / "summary.json")
        if saved["manifest"] == _checksum(folder):
            return saved["cells"]
    return summarise(Report([open_sweep(folder.absolute())]))


def summarise(report: Report) -> list[str]:
    """Return the summary of a report's one sweep, and save it if it can no longer change."""
    (sweep,) = report.sweeps
    ended, planned = sum(run.ended for run in report.runs), len(report.runs)
    best, score = MISSING, MISSING
    if len(report.comparisons) > 1:
        best = counted(len(report.comparisons), "problem")
    elif found := next(best_runs(report), None):
        best, score = found.run, found.score
    if doubted := sum(bool(answer.cause) for answer in sweep.answers):
        note = f"{doubted} not vouched for" if len(sweep.answers) > 1 else "not vouched for"
        score = note if score == MISSING else f"{score}, {note}"
    words = (word for word in sweep.command if key_of(word) not in ("name", "outputs"))
    runs = f"{planned:,}" if ended == planned else f"{ended:,} of {planned:,}"
    cells = [runs, best, score, shorten(" ".join(words), 70, placeholder=" ...")]
    if ended == planned and not is_held(sweep.folder):
        with suppress(OSError):  # it only saves time
            content = encode({"manifest": _checksum(sweep.folder), "cells": cells})
            replace_file(sweep.folder / "summary.json", content)
    return cells


def _checksum(folder: Path) -> int:
    return zlib.crc32((folder / "manifest.json").read_bytes())
