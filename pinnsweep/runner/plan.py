"""Decides which jobs are stored already, and checks all the others before any is trained.

A run's hash needs its resolved settings, and resolving needs torch. So the store keeps what each
request has resolved to, and a sweep that is wholly stored starts no worker.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pinnsweep.runner.calls import Call, Pending
from pinnsweep.runner.hashing import Hasher, run_hash, scoring_version
from pinnsweep.runner.pool import Pool
from pinnsweep.runner.request import Request, labels
from pinnsweep.settings.schema import Options, Resolution
from pinnsweep.store.files import Damaged, encode, read_json, writing
from pinnsweep.store.records import Store
from pinnsweep.store.sweeps import Job
from pinnsweep.support import machine
from pinnsweep.support.errors import InputError
from pinnsweep.support.files import replace_file


@dataclass
class Plan:
    jobs: list[Job] = field(default_factory=list)  # one for each that was asked for, in order
    pending: dict[str, Pending] = field(default_factory=dict)  # to train, by hash
    unscored: dict[tuple[str, str], Pending] = field(default_factory=dict)  # by hash and problem
    notices: dict[str, None] = field(default_factory=dict)


@dataclass
class _Configuration:
    """What a request has resolved to, here or on a machine with other hardware."""

    digest: str
    resolution: Resolution
    keys: dict[str, Any]


class Planner:
    def __init__(self, store: Store, pool: Pool, options: Options, remote: bool) -> None:
        self._store, self._pool, self._options, self._remote = store, pool, options, remote
        self._hasher = Hasher()

    def plan(self, wanted: Sequence[tuple[Request, int]]) -> Plan:
        requests = dict.fromkeys(request for request, _ in wanted)
        problems = {request: self._hasher.problem(request.settings) for request in requests}
        known = {request: self._recall(request) for request in problems}
        found = [self._stored(known[request], seed, problems[request]) for request, seed in wanted]
        missing = [request for (request, _), one in zip(wanted, found, strict=True) if not one]
        fresh = {
            request: self._remember(request, resolution, known[request])
            for request, resolution in self.resolve(list(dict.fromkeys(missing))).items()
        }
        plan = Plan()
        for (request, seed), stored in zip(wanted, found, strict=True):
            trained = stored or self._stored([fresh[request], *known[request]], seed)
            chosen, problem = trained or fresh[request], problems[request]
            run = run_hash(chosen.digest, seed)
            pending = Pending(run, seed, chosen.resolution)
            if not trained and run not in plan.pending:
                plan.pending[run] = pending
            elif not self._is_scored(plan, run, problem):
                plan.unscored[run, problem] = pending
            plan.jobs.append(Job({**chosen.keys, "seed": seed}, problem, run, bool(trained)))
            plan.notices |= dict.fromkeys(chosen.resolution.notices)
        return plan

    def resolve(self, requests: Sequence[Request]) -> dict[Request, Resolution]:
        function = "resolve_for_cluster" if self._remote else "resolve"
        calls = [Call(function, request.settings) for request in requests]
        found = self._pool.map(calls, self._options.workers or machine.workers())
        return {
            request: one._replace(
                inputs=self._hasher.inputs(one.settings, one.sources),
                problem=self._hasher.problem(one.settings),
            )
            for request, one in zip(requests, found, strict=True)
        }

    def _is_scored(self, plan: Plan, run: str, problem: str) -> bool:
        if run in plan.pending:
            return plan.pending[run].resolution.problem == problem
        record = self._store.get(run, problem)
        if record is None or record.result.status == "error":
            return False
        return scoring_version().items() <= record.environment.items()

    def _stored(
        self, candidates: Sequence[_Configuration], seed: int, problem: str = ""
    ) -> _Configuration | None:
        for one in candidates if self._options.cache else ():
            if self._store.ended(run_hash(one.digest, seed), problem):
                return one
        return None

    def _configuration(self, request: Request, found: Resolution) -> _Configuration:
        return _Configuration(self._hasher.configuration(found), found, labels(request, found))

    def _recall(self, request: Request) -> list[_Configuration]:
        """Return the request's earlier resolutions, if the files that they read are unchanged."""
        file, found = self._file(request), []
        with suppress(Damaged, LookupError, TypeError):
            for entry in read_json(file)["resolutions"]:
                entry["settings"]["problem_file"] = request.settings.problem_file  # it may move
                one = Resolution.from_json(entry)
                with suppress(InputError):  # a module has gone
                    if one.inputs == self._hasher.inputs(one.settings, one.sources):
                        found.append(self._configuration(request, one))
        return found

    def _remember(
        self, request: Request, found: Resolution, known: list[_Configuration]
    ) -> _Configuration:
        new = self._configuration(request, found)
        if all(one.digest != new.digest for one in known):
            entries = [one.resolution.to_json() for one in (*known, new)]
            with writing(self._store.root):
                replace_file(self._file(request), encode({"resolutions": entries}))
        return new

    def _file(self, request: Request) -> Path:
        return self._store.root / "requests" / f"{self._hasher.request(request.settings)}.json"
