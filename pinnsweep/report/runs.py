"""The planned runs of some sweeps, each with what the store holds of it so far."""

import json
import sys
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from pinnsweep.store.records import Record, Store
from pinnsweep.store.result import COLUMNS, FAILED_ERROR, Result, ResultColumn
from pinnsweep.store.sweeps import FINAL, TRIAL, Job, Sweep, open_sweep

ALWAYS_LISTED = ("pde", "net", "depth", "width", "activation", "optimizer", "seed")

T = TypeVar("T")


@dataclass(slots=True)
class Run:
    """A planned run and its result. It holds no `Record`, to keep large sweeps small."""

    job: Job
    store: Store
    result: Result | None = None  # None until it is trained
    fingerprint: dict[str, np.ndarray] | None = None
    hardware: str = ""
    environment: str = "{}"  # versions and hardware as JSON, which runs share
    is_fit: bool = False  # the problem has data and no equations
    holds_out: bool = False  # some rows of the data are kept out of training
    least_squares: bool = True  # no data have classes, or a noise level to learn
    steered: bool = False  # by `optimizer=auto`, under whatever name

    @property
    def status(self) -> str:
        return self.result.status if self.result else "pending"

    @property
    def cached(self) -> bool:
        return self.job.cached

    @property
    def is_local(self) -> bool:
        return self.job.is_local

    @property
    def error_estimate(self) -> float | None:
        """Return the estimate of a solve's answer or, outside a solve, that of local networks."""
        if self.job.answer:
            return self.job.answer.error_estimate
        if not self.result or self.result.refuted or self.job.phase in (TRIAL, FINAL):
            return None
        return max(self.result.refinement_errors.values(), default=None)

    @property
    def stopped(self) -> str | None:
        return self.result.stopped if self.result else None

    @property
    def failed(self) -> bool:
        """Return whether it ended as no solution. A crashed run has not ended."""
        answer = self.job.answer
        if answer and (not answer.is_posed or FAILED_ERROR < answer.error < inf):
            return True
        if self.result is None:
            return False
        is_unscored = self.result.centered_l2 is None and not answer
        is_far = is_unscored and (self.error_estimate or 0) > FAILED_ERROR
        return is_far or self.result.fails(self.is_fit)

    @property
    def ended(self) -> bool:
        """Return whether it has a result. A diverged run has one, and a crashed run has not."""
        return self.status in ("ok", "diverged")

    def record(self) -> Record | None:
        return self.store.get(self.job.run, self.job.problem)

    def figures(self, columns: Collection[ResultColumn] = COLUMNS.values()) -> dict[str, Any]:
        """Return its cells of results.csv, apart from the settings."""
        figures: dict[str, Any] = {}
        result = self.result if self.ended else None
        for column in columns:
            figures |= column.cells(self if column.traits.of_run else result)
        if (answer := self.job.answer) and not answer.cause and COLUMNS["estimate."] in columns:
            figures |= {f"estimate.{name}": error for name, error in answer.errors.items()}
        return figures


def open_sweeps(given: Sequence[str | Path], outputs: str | Path) -> list[Sweep]:
    """Return the sweeps with these names or folders; with none, the newest."""
    return [open_sweep(sweep, outputs) for sweep in given] or [open_sweep(None, outputs)]


def read_runs(sweeps: Sequence[Sweep]) -> list[Run]:
    """Return each configuration's seeds once, each from the first sweep that has trained it.

    Where a file was edited between two sweeps, equal keys hide different settings. Those runs are
    kept apart, under the key `sweep`.
    """
    if len(sweeps) == 1:
        return [_read(job, sweeps[0].store) for job in sweeps[0].jobs]
    versions: dict[tuple[str, str], list[tuple[str, dict[Any, Run]]]] = {}
    for sweep in sweeps:
        for jobs in grouped(sweep.jobs, identity):
            runs = {job.keys.get("seed"): _read(job, sweep.store) for job in jobs}
            known = versions.setdefault(identity(jobs[0]), [])
            same = next((earlier for _, earlier in known if _alike(earlier, runs)), None)
            if same is None:
                known.append((sweep.name, runs))
                continue
            for seed, run in runs.items():
                if seed not in same or (run.result and not same[seed].ended):
                    same[seed] = run
    return [
        replace(run, job=replace(run.job, keys={**run.job.keys, "sweep": name}))
        if len(known) > 1
        else run
        for known in versions.values()
        for name, runs in known
        for run in runs.values()
    ]


def _alike(ours: dict[Any, Run], theirs: dict[Any, Run]) -> bool:
    """Return whether settings agree, and hashes too wherever the environments are equal."""
    for seed in ours.keys() & theirs.keys():
        a, b = ours[seed], theirs[seed]
        if a.ended and b.ended and a.environment == b.environment and a.job.run != b.job.run:
            return False
    records = (next(filter(None, map(Run.record, runs.values())), None) for runs in (ours, theirs))
    places: dict[str, Any] = dict.fromkeys(("problem_file", "parent_folder", "device"), "")
    places |= {"engine": "", "tf32": False}  # equal keys may have been trained on either device
    settings = [replace(r.settings, seed=0, **places) for r in records if r]
    return all(each == settings[0] for each in settings)


def _read(job: Job, store: Store) -> Run:
    record = store.get(job.run, job.problem)
    if record is None:
        return Run(job, store)
    tables = _table_options(record.settings.problem.get("data"))
    return Run(
        job,
        store,
        replace(record.result, fingerprint={}),
        {name: np.array(values, float) for name, values in record.result.fingerprint.items()},
        record.environment.get("hardware", ""),
        sys.intern(json.dumps(record.environment)),
        not record.settings.problem.get("equations"),
        any(table.get("holdout") for table in tables),
        all(t.get("likelihood") in (None, "gaussian") and not t.get("noise") for t in tables),
        record.settings.steered,
    )


def _table_options(data: Any) -> list[dict[str, Any]]:
    tables = data.values() if isinstance(data, dict) else ()
    return [table for table in tables if isinstance(table, dict)]


def shape(keys: dict[str, Any]) -> str:
    """Return the shape as `3x32` or `40-40-20`, however it was asked for."""
    typed = str(keys.get("shape") or "").rpartition(":")[2]
    depth, width = keys.get("depth"), keys.get("width")
    return typed if "-" in typed or not (depth and width) else f"{depth}x{width}"


def identity(job: Job) -> tuple[str, str]:
    """Return a key shared by runs that differ only in their seed, or their shape's spelling."""
    keys = {**job.keys, "shape": shape(job.keys), "seed": None}
    # For local networks, the budget does not set the width.
    if keys.get("width") and not job.is_local:
        keys["budget"] = None
    if job.cpu_engine:  # `device=auto` shares out the seeds of one configuration
        keys |= {"engine": job.cpu_engine, "device": "cpu", "tf32": False}
    return job.problem, repr(sorted(item for item in keys.items() if item[1] is not None))


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def listing(runs: Sequence[Run], swept: Collection[str]) -> Iterator[dict[str, Any]]:
    """Yield the rows of results.csv, with the swept keys and every other key that varies."""
    first = runs[0].job.keys if runs else {}
    varying = {
        key: None
        for run in runs
        for key in (*run.job.keys, *first)
        if run.job.keys.get(key) != first.get(key)
    }
    names = list(dict.fromkeys([*ALWAYS_LISTED, *swept, *varying]))
    for run in runs:
        row = {"run": run.job.run, **{name: run.job.keys.get(name) for name in names}}
        if "subdomains" in swept:  # the column of that name has their number
            row["grid"] = run.job.keys.get("subdomains")
        row |= {"phase": run.job.phase} if run.job.phase else {}
        row |= {"error_estimate": None} if run.job.phase in (TRIAL, FINAL) else {}
        yield row | {k: v for k, v in run.figures().items() if v is not None or k not in row}
