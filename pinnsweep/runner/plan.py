"""Decides which jobs are stored already, and checks all the others before any is trained.

A run's hash needs its resolved settings, and resolving needs torch. So the store keeps an alias
from each request to what it resolved to, and a sweep that is wholly stored starts no worker.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pinnsweep.runner.calls import Pending, Resolution
from pinnsweep.runner.hashing import Hasher, run_hash
from pinnsweep.runner.pool import Call, Pool
from pinnsweep.runner.request import Request, labels
from pinnsweep.settings.keys import Options
from pinnsweep.store.files import Damaged, encode, read_json, replace_file, writing
from pinnsweep.store.records import Store
from pinnsweep.store.sweeps import Job
from pinnsweep.support import machine


@dataclass
class Plan:
    jobs: list[Job] = field(default_factory=list)  # one for each that was asked for, in order
    pending: dict[str, Pending] = field(default_factory=dict)
    notices: dict[str, None] = field(default_factory=dict)


@dataclass
class _Meaning:
    """What a request has resolved to, here or on a machine with other hardware."""

    digest: str
    resolution: Resolution = field(compare=False)
    keys: dict[str, Any] = field(compare=False)


class Planner:
    def __init__(self, store: Store, pool: Pool, options: Options, remote: bool) -> None:
        self._store, self._pool, self._options, self._remote = store, pool, options, remote
        self._hasher = Hasher()

    def plan(self, wanted: Sequence[tuple[Request, int]]) -> Plan:
        requests = list(dict.fromkeys(request for request, _ in wanted))
        known = {request: self._aliases(request) for request in requests}
        found = [self._stored(known[request], seed) for request, seed in wanted]
        missing = [request for (request, _), one in zip(wanted, found, strict=True) if not one]
        resolved = self.resolve(list(dict.fromkeys(missing)))
        fresh = {
            request: self._remember(request, resolution, known[request])
            for request, resolution in resolved.items()
        }
        problems = {request: self._hasher.problem(request.settings) for request in requests}
        plan = Plan()
        for (request, seed), stored in zip(wanted, found, strict=True):
            if not stored and fresh[request] not in known[request]:
                stored = self._stored([fresh[request]], seed)  # by a request spelt another way
            meaning = stored or fresh[request]
            run = run_hash(meaning.digest, seed)
            if not stored:
                plan.pending.setdefault(run, Pending(run, seed, resolved[request]))
            keys = {**meaning.keys, "seed": seed}
            plan.jobs.append(Job(keys, problems[request], run, cached=bool(stored)))
            plan.notices |= dict.fromkeys(meaning.resolution.notices)
        return plan

    def resolve(self, requests: Sequence[Request]) -> dict[Request, Resolution]:
        function = "resolve_for_cluster" if self._remote else "resolve"
        calls = [Call(function, request.settings) for request in requests]
        workers = self._options.workers or machine.workers()
        inputs = [self._hasher.inputs(request.settings) for request in requests]
        resolved = zip(requests, self._pool.map(calls, workers), inputs, strict=True)
        return {request: found._replace(inputs=digest) for request, found, digest in resolved}

    def _stored(self, meanings: Sequence[_Meaning], seed: int) -> _Meaning | None:
        for meaning in meanings if self._options.cache else ():
            if self._store.ended(run_hash(meaning.digest, seed)):
                return meaning
        return None

    def _meaning(self, request: Request, found: Resolution) -> _Meaning:
        return _Meaning(self._hasher.configuration(found.settings), found, labels(request, found))

    def _aliases(self, request: Request) -> list[_Meaning]:
        with suppress(Damaged, LookupError, TypeError):
            entries = read_json(self._alias_file(request))["resolutions"]
            for entry in entries:  # the problem's file may have moved since
                entry["settings"]["problem_file"] = request.settings.problem_file
            return [self._meaning(request, Resolution.from_json(entry)) for entry in entries]
        return []

    def _remember(self, request: Request, found: Resolution, known: list[_Meaning]) -> _Meaning:
        meaning = self._meaning(request, found)
        if meaning not in known:
            entries = [one.resolution.to_json() for one in (*known, meaning)]
            with writing(self._store.root):
                replace_file(self._alias_file(request), encode({"resolutions": entries}))
        return meaning

    def _alias_file(self, request: Request) -> Path:
        digest = self._hasher.configuration(request.settings)
        return self._store.root / "requests" / f"{digest}.json"
