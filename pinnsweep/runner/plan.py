"""Decides which jobs are stored already, and checks all the others before any is trained.

A run's hash needs its resolved settings, and resolving needs torch. So the store keeps what each
request has resolved to, and a sweep that is wholly stored starts no worker.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pinnsweep.backends.traits import Card, candidates
from pinnsweep.report.wording import counted
from pinnsweep.runner import sharing
from pinnsweep.runner.calls import Call, Pending
from pinnsweep.runner.hashing import Hasher, run_hash, scoring_version, versions
from pinnsweep.runner.pool import Pool
from pinnsweep.runner.request import Request, labels
from pinnsweep.settings.schema import Options, Resolution, Settings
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
        self._hasher, self._requests = Hasher(), store.root / "requests"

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
        found = [
            stored or self._stored([fresh[request], *known[request]], seed)
            for (request, seed), stored in zip(wanted, found, strict=True)
        ]
        untrained = [job for job, stored in zip(wanted, found, strict=True) if not stored]
        plan = Plan()
        placed = self._placed(list(dict.fromkeys(untrained)), fresh, known, plan)
        for (request, seed), trained in zip(wanted, found, strict=True):
            chosen, problem = trained or placed[request, seed], problems[request]
            run = run_hash(chosen.digest, seed)
            pending = Pending(run, seed, chosen.resolution)
            if not trained and run not in plan.pending:
                plan.pending[run] = pending
            elif not self._is_scored(plan, run, problem):
                plan.unscored[run, problem] = pending
            plan.jobs.append(Job({**chosen.keys, "seed": seed}, problem, run, bool(trained)))
            plan.notices |= dict.fromkeys(chosen.resolution.notices)
            if request.settings.device == "auto" and chosen.keys["device"] != "cpu":
                twins = (one.keys for one in known[request] if one.keys["device"] == "cpu")
                plan.jobs[-1].cpu_engine = next((keys["engine"] for keys in twins), "")
        return plan

    def _placed(
        self,
        jobs: Sequence[tuple[Request, int]],
        fresh: dict[Request, _Configuration],
        known: dict[Request, list[_Configuration]],
        plan: Plan,
    ) -> dict[tuple[Request, int], _Configuration]:
        """Return each job's configuration, on a GPU where `device=auto` gains by that."""
        placed = {job: fresh[job[0]] for job in jobs}
        cores = self._options.workers or machine.cores()
        movable = [r for r in dict.fromkeys(r for r, _ in jobs) if _may_move(r.settings)]
        seconds = sharing.seconds_on_cores([one.resolution for one in placed.values()], cores)
        if self._remote or not movable or seconds <= 2 * sharing.START_SECONDS:
            return placed
        if not (cards := self._pool.cards(["auto"])):
            return placed
        faster = {}
        for request, found in self.resolve(movable, cards).items():
            plan.notices |= dict.fromkeys(found.notices)
            if found.settings.device != "cpu":
                faster[request] = self._remember(request, found, known[request])
        free = []
        for job in (job for job in jobs if job[0] in faster):
            both = placed[job], faster[job[0]]
            begun = [c for c in both if self._store.checkpoint(run_hash(c.digest, job[1])).exists()]
            if begun and self._options.cache:
                placed[job] = begun[0]
            else:
                free.append(job)
        choices = [(placed[job].resolution, faster[job[0]].resolution) for job in free]
        fixed = [placed[job].resolution for job in placed.keys() - set(free)]
        gpus = sum(not card.failure for card in cards)
        moving = sharing.for_gpus(choices, fixed, cores, gpus)
        if moving:
            share = f"{len(moving):,} of {counted(len(jobs), 'run')}"
            plan.notices[f"device=auto gives {share} to {counted(gpus, 'GPU')}."] = None
        return placed | {free[i]: faster[free[i][0]] for i in moving}

    def resolve(
        self, requests: Sequence[Request], offered: Sequence[Card] = ()
    ) -> dict[Request, Resolution]:
        """Resolve these requests in workers. `device=auto` is the CPU unless GPUs are `offered`."""
        if not requests:
            return {}
        function = "resolve_for_cluster" if self._remote else "resolve"
        calls = [Call(function, (r.settings, offered or self._cards(r.settings))) for r in requests]
        with ThreadPoolExecutor(1) as meanwhile:
            # On first use these parse all our code, which can overlap the workers' import of torch.
            for digests in (versions, scoring_version):
                meanwhile.submit(digests)
            found = self._pool.map(calls, self._options.workers or machine.workers())
        return {
            request: one._replace(
                inputs=self._hasher.inputs(one.settings, one.sources),
                problem=self._hasher.problem(one.settings),
            )
            for request, one in zip(requests, found, strict=True)
        }

    def _cards(self, settings: Settings) -> Sequence[Card]:
        """Return the GPUs if the run needs one. A cluster is assumed to have those asked for."""
        if not settings.device.startswith("cuda") and candidates(settings.engine, on_gpu=False):
            return ()
        if self._remote:
            return [Card()] * (int(settings.device.partition(":")[2] or 0) + 1)
        return self._pool.cards([settings.device])

    def _is_scored(self, plan: Plan, run: str, problem: str) -> bool:
        if run in plan.pending:
            return plan.pending[run].resolution.problem == problem
        record = self._store.get(run, problem)
        if record is None or record.result.status == "error":
            return False
        return scoring_version().items() <= record.environment.items()

    def _stored(
        self, configurations: Sequence[_Configuration], seed: int, problem: str = ""
    ) -> _Configuration | None:
        for one in configurations if self._options.cache else ():
            if self._store.is_reusable(run_hash(one.digest, seed), problem):
                return one
        return None

    def _configuration(self, request: Request, found: Resolution) -> _Configuration:
        return _Configuration(self._hasher.configuration(found), found, labels(request, found))

    def _recall(self, request: Request) -> list[_Configuration]:
        """Return the request's earlier resolutions, if the files that they read are unchanged."""
        if not self._requests.is_dir():  # spares a new store the wait for a digest of our code
            return []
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
            known.append(new)
            entries = [one.resolution.to_json() for one in known]
            with writing(self._store.root):
                replace_file(self._file(request), encode({"resolutions": entries}))
        return new

    def _file(self, request: Request) -> Path:
        return self._requests / f"{self._hasher.request(request.settings)}.json"


def _may_move(settings: Settings) -> bool:
    both = candidates(settings.engine, on_gpu=True) and candidates(settings.engine, on_gpu=False)
    return settings.device == "auto" and bool(both)
