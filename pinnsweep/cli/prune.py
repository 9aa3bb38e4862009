"""`pinnsweep prune`: delete the runs that nothing needs."""

from contextlib import nullcontext

from rich.filesize import decimal

from pinnsweep.cli.arguments import Parser
from pinnsweep.report.wording import counted
from pinnsweep.store.lock import exclusively
from pinnsweep.store.records import Store
from pinnsweep.store.upkeep import discard, size, unneeded_checkpoints, unneeded_runs


def run(words: list[str]) -> int:
    parser = Parser(
        "prune",
        "Delete the runs that no sweep names, and the checkpoints that none would go on from. Runs "
        "that a kept run started from, and those of reference=auto, are kept. "
        "It is safe beside a running sweep.",
    )
    parser.add_argument("--dry-run", action="store_true", help="only say what it would free")
    given = parser.parse(words)
    store = Store(given.outputs)
    with nullcontext() if given.dry_run or not store.root.is_dir() else exclusively(store.root):
        runs, checkpoints = unneeded_runs(store), unneeded_checkpoints(store)
        if not (runs or checkpoints):
            print(f"There is nothing to prune in {store.root}.")
            return 0
        freed = decimal(sum(map(size, runs + checkpoints)))
        also = f" and {counted(len(checkpoints), 'checkpoint')}" if checkpoints else ""
        print(
            f"{counted(len(runs), 'run')} that no sweep names{also}: {freed} to free.", flush=True
        )
        if not given.dry_run:
            for path in runs + checkpoints:
                discard(store, path)
            print(f"Deleted {counted(len(runs), 'run')}{also}.")
    return 0
