"""`pinnsweep list`: the store's sweeps."""

from datetime import datetime
from textwrap import shorten

from tabulate import tabulate

from pinnsweep.cli.arguments import Parser
from pinnsweep.report.best import best_runs
from pinnsweep.report.contents import Report
from pinnsweep.report.formats import printable
from pinnsweep.report.verdict import key_of
from pinnsweep.report.wording import MISSING, counted
from pinnsweep.store.records import Store
from pinnsweep.store.sweeps import Sweep, open_sweep, sweep_folders
from pinnsweep.support.errors import InputError

HEADERS = ("sweep", "date", "runs", "best run", "score", "command")


def run(words: list[str]) -> int:
    parser = Parser("list", "List the stored sweeps, with the newest last.")
    store, rows = Store(parser.parse(words).outputs), []
    for folder in sweep_folders(store):
        date = datetime.fromtimestamp((folder / "manifest.json").stat().st_mtime)
        try:
            cells = _cells(open_sweep(folder.absolute()))
        except InputError:
            cells = (MISSING, MISSING, MISSING, "its manifest cannot be read")
        rows.append([printable(cell) for cell in (folder.name, f"{date:%Y-%m-%d %H:%M}", *cells)])
    if rows:
        print(tabulate(rows, HEADERS, disable_numparse=True))
    else:
        print(f"There is no sweep in {store.root}.")
    return 0


def _cells(sweep: Sweep) -> tuple[str, ...]:
    report = Report([sweep])
    ended, planned = sum(run.ended for run in report.runs), len(report.runs)
    best, score = MISSING, MISSING
    if len(report.comparisons) > 1:
        best = counted(len(report.comparisons), "problem")
    elif found := next(best_runs(report), None):
        best, score = found.run, found.score
    words = (word for word in sweep.command if key_of(word) not in ("name", "outputs"))
    runs = f"{planned:,}" if ended == planned else f"{ended:,} of {planned:,}"
    return runs, best, score, shorten(" ".join(words), 70, placeholder=" ...")
