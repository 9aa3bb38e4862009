"""`pinnsweep list`: the store's sweeps."""

from datetime import datetime

from tabulate import tabulate

from pinnsweep.cli.arguments import Parser
from pinnsweep.report.formats import printable
from pinnsweep.report.summary import summary
from pinnsweep.report.wording import MISSING
from pinnsweep.store.records import Store
from pinnsweep.store.sweeps import sweep_folders
from pinnsweep.support.errors import InputError

HEADERS = ("sweep", "date", "runs", "best run", "score", "command")


def run(words: list[str]) -> int:
    parser = Parser("list", "List the stored sweeps, with the newest last.")
    store, rows = Store(parser.parse(words).outputs), []
    for folder in sweep_folders(store):
        date = datetime.fromtimestamp((folder / "manifest.json").stat().st_mtime)
        try:
            cells = summary(folder)
        except InputError:
            cells = [MISSING, MISSING, MISSING, "its manifest cannot be read"]
        rows.append([printable(cell) for cell in (folder.name, f"{date:%Y-%m-%d %H:%M}", *cells)])
    if rows:
        print(tabulate(rows, HEADERS, disable_numparse=True))
    else:
        print(f"There is no sweep in {store.root}.")
    return 0
