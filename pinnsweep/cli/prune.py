"""`pinnsweep prune`: delete the runs that nothing needs."""

from contextlib import nullcontext

from rich.filesize import decimal

from pinnsweep.cli.arguments import Parser
from pinnsweep.report.wording import counted
from pinnsweep.store.lock import exclusively
from pinnsweep.store.records import Store
from pinnsweep.store.upkeep import discard, size, unneeded_runs


def run(words: list[str]) -> int:
    parser = Parser(
        "prune",
        "Delete the runs that no sweep names. Those that a kept run started from, and those of "
        "reference=auto, are kept. It is safe beside a running sweep.",
    )
    parser.add_argument("--dry-run", action="store_true", help="only say what it would free")
    given = parser.parse(words)
    store = Store(given.outputs)
    with nullcontext() if given.dry_run or not store.runs.is_dir() else exclusively(store.root):
        folders = unneeded_runs(store)
        if not folders:
            print(f"There is nothing to prune in {store.root}.")
            return 0
        freed = decimal(sum(map(size, folders)))
        print(f"{counted(len(folders), 'run')} that no sweep names: {freed} to free.", flush=True)
        if not given.dry_run:
            for folder in folders:
                discard(store, folder)
            print(f"Deleted {counted(len(folders), 'run')}.")
    return 0
