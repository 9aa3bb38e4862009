"""Finds the run that a user names: by its hash or folder, by a sweep's name, or as `best`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from pinnsweep.report.best import best_runs
from pinnsweep.report.contents import Report
from pinnsweep.report.formats import printable
from pinnsweep.store.records import Record, find_run
from pinnsweep.store.sweeps import Sweep, all_sweeps, open_sweep
from pinnsweep.support.errors import InputError

if TYPE_CHECKING:
    from pinnsweep.problem.reading.files import TableFiles

BEST = "best"
RUN_HELP = f"a run's hash or its start, a sweep's name for its best run, or {BEST} for the newest's"


def find_record(run: str | Path, outputs: str | Path = "outputs") -> Record:
    """Return the named run. A sweep's name takes precedence over `best` and over a hash."""
    if any((folder / "manifest.json").is_file() for folder in _folders(run, outputs)):
        return best_record(open_sweep(run, outputs))
    if run == BEST:
        return best_record(open_sweep(None, outputs))
    record = find_run(run, outputs)
    _warn_unvouched(record)
    return record


def _warn_unvouched(record: Record) -> None:
    """Warn of a run that a solve trained, if no solve could vouch for a solution of its problem."""
    verdicts = [
        (sweep.name, answer.cause)
        for sweep in all_sweeps(record.store, record.run)
        for answer in sweep.answers
        if any((job.run, job.problem) == (record.run, answer.problem) for job in sweep.jobs)
    ]
    if verdicts and all(cause for _, cause in verdicts):
        name, cause = verdicts[0]
        warning = f"Warning: solve {name} cannot vouch for run {record.run}: {cause}"
        print(printable(warning.removesuffix(".") + "."), file=sys.stderr)


def find_trained(run: str | Path, outputs: str | Path) -> Record:
    """Return the named run, which must have a network to use."""
    record = find_record(run, outputs)
    if record.result.status != "ok":
        ending = "diverged" if record.result.status == "diverged" else "crashed"
        raise InputError(
            f"Run {record.run} {ending}, so it has no trained network. Choose a run whose "
            "status is ok."
        )
    return record


def trained_files(record: Record) -> "TableFiles":
    """Return the run's tables as they were in training, whatever has become of the files since."""
    from pinnsweep.problem.reading.files import TableFiles  # SymPy only for those who need it

    settings, stored = record.settings, record.artifacts("model", "tables")
    dates = stored.model.get("dates")
    return TableFiles(settings.problem, settings.problem_file, stored.tables, dates)


def best_record(sweep: Sweep) -> Record:
    """Return the best run of a sweep of one problem, and say which that is."""
    found = list(best_runs(Report([sweep])))
    if not found:
        raise InputError(
            f"Sweep {sweep.name} has no best run: it is unfinished, or all its runs diverged or "
            f"crashed. See `pinnsweep report {sweep.name}`, or name another run."
        )
    if len({job.problem for job in sweep.jobs}) > 1:
        lines = "".join(f"\n  {best.problem}: {best}" for best in found)
        raise InputError(
            f"Sweep {sweep.name} has several problems. Give the best run of one of them:{lines}"
        )
    print(f"The best run of sweep {sweep.name} is {found[0]}.", file=sys.stderr)
    record = sweep.store.get(found[0].run, sweep.jobs[0].problem)
    assert record is not None
    return record


def _folders(run: str | Path, outputs: str | Path) -> tuple[Path, ...]:
    return Path(outputs, "sweeps", run), Path(run)
