"""`pinnsweep remove SWEEP...`: delete sweeps, and keep their runs."""

from pathlib import Path

from pinnsweep.cli.arguments import Parser
from pinnsweep.report.formats import printable
from pinnsweep.store.lock import is_held
from pinnsweep.store.records import Store
from pinnsweep.store.upkeep import discard
from pinnsweep.support.errors import InputError, suggest


def run(words: list[str]) -> int:
    parser = Parser(
        "remove", "Delete the folders of sweeps. Their runs stay in the store until `prune`."
    )
    parser.add_argument("sweeps", nargs="+", metavar="SWEEP", help="a name from `pinnsweep list`")
    given = parser.parse(words)
    store = Store(given.outputs)
    for folder in dict.fromkeys([_folder(name, store) for name in given.sweeps]):
        discard(store, folder)
        print(f"Removed sweep {printable(folder.name)}.")
    print("Runs are kept. `pinnsweep prune` deletes those that no other sweep names.")
    return 0


def _folder(given: str, store: Store) -> Path:
    """Return the folder of one of this store's sweeps, given its name or its path."""
    sweeps, path = store.root / "sweeps", Path(given)
    name = path.name if path.parent.resolve() == sweeps.resolve() else given
    names = [folder.name for folder in sweeps.glob("*") if folder.is_dir()]
    if name not in names:
        hint = suggest(name, names)
        hint = hint if hint.startswith("Did") else "`pinnsweep list` shows them."
        raise InputError(f"There is no sweep '{given}' in {store.root}, so none is removed. {hint}")
    if is_held(sweeps / name):
        raise InputError(f"Sweep '{given}' is running, so none is removed. Stop it, or let it end.")
    return sweeps / name
