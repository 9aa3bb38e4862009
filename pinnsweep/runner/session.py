"""A sweep from start to end: plan each batch of jobs, write the manifest, train what is missing."""

import math
from collections.abc import Sequence
from contextlib import closing

from pinnsweep.report.comparison import compare
from pinnsweep.report.runs import read_runs
from pinnsweep.report.wording import counted
from pinnsweep.runner import schedule
from pinnsweep.runner.command import Command
from pinnsweep.runner.plan import Plan, Planner
from pinnsweep.runner.pool import Pool
from pinnsweep.runner.progress import say
from pinnsweep.runner.request import Request
from pinnsweep.store.files import DiskError
from pinnsweep.store.records import Store
from pinnsweep.store.sweeps import Job, Sweep, new_sweep
from pinnsweep.support.errors import InputError


class Session:
    sweep: Sweep

    def __init__(self, command: Command, pool: Pool) -> None:
        self.failed = 0  # runs that crashed, or that a cluster did not finish
        self._command, self._pool = command, pool
        self._store = Store(command.options.outputs)
        self._planner = Planner(self._store, pool, command.options, remote=bool(command.via))
        self._listed: set[str | None] = set()
        self._said: set[str] = set()

    def run(self) -> None:
        self._command.sweep(self._launch)

    def _launch(self, jobs: Sequence[Sequence[str]]) -> list[float | None]:
        """Each job's score, if a search is waiting for it."""
        command = self._command
        wanted = [command.composer.job((*job, *seed)) for job in jobs for seed in command.repeats]
        try:
            plan = self._planner.plan(wanted)
            self._list(plan.jobs)
        except DiskError as error:
            raise InputError(str(error)) from None
        for notice in (*_ignored(wanted, plan.jobs), *plan.notices):
            if notice not in self._said:
                self._said.add(notice)
                say(notice)
        self._train(plan)
        if not command.is_search:
            return [None] * len(jobs)
        size = len(command.repeats)
        return [self._score(plan.jobs[at : at + size]) for at in range(0, len(plan.jobs), size)]

    def _list(self, jobs: Sequence[Job]) -> None:
        """Add jobs to the manifest, each run once. Only a valid sweep gets a folder."""
        command = self._command
        if not self._listed:
            self.sweep = new_sweep(self._store, command.options.name)
            self.sweep.command, self.sweep.swept = command.words, command.swept
            self.sweep.experiment, self.sweep.expect = command.experiment, command.expect
            command.config.hydra.sweep.dir = str(self.sweep.folder.absolute()).replace("${", r"\${")
        for job in jobs:
            if job.run not in self._listed:
                self._listed.add(job.run)
                self.sweep.jobs.append(job)
        self.sweep.save()

    def _train(self, plan: Plan) -> None:
        command = self._command
        if stored := len({job.run for job in plan.jobs if job.cached}):
            say(f"Found {counted(stored, 'run')} in the store; cache=false trains again.")
        if not plan.pending:
            return
        self._store.tidy()
        begun = [path for path in map(self._store.checkpoint, plan.pending) if path.exists()]
        if begun and command.options.cache:
            say(f"Going on from {counted(len(begun), 'checkpoint')}.")
        for path in () if command.options.cache else begun:
            path.unlink(missing_ok=True)
        work = schedule.assignments(plan.pending.values(), command.options)
        if command.via:
            from pinnsweep.runner import via

            self._pool.close()
            self.failed += via.train(work, command, self.sweep)
        else:
            self.failed += schedule.train(work, self._pool, command.options.workers)

    def _score(self, jobs: list[Job]) -> float:
        """The median over seeds of the figure that the table ranks by. Failures rank worst."""
        trial = Sweep(self.sweep.name, self.sweep.folder, self._store, jobs=jobs)
        median = compare(read_runs([trial]), ())[0].rows[0].median
        return math.inf if math.isnan(median) else median


def _ignored(wanted: Sequence[tuple[Request, int]], jobs: Sequence[Job]) -> list[str]:
    """A notice for each typed key that applies to no run at all."""
    requests = dict.fromkeys(request for request, _ in wanted)
    typed = {key for one in requests for key, value in one.typed.items() if value is not None}
    unused = [key for key in sorted(typed) if all(job.keys.get(key) is None for job in jobs)]
    return [f"{key} applies to none of these runs, and is ignored." for key in unused]


def run_sweep(arguments: Sequence[str]) -> Sweep:
    """Train what the store lacks of the sweep that these command-line arguments ask for."""
    with closing(Pool()) as pool:
        pool.start(eager=False)
        session = Session(Command(arguments), pool)
        session.run()
    return session.sweep
