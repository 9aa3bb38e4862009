"""A sweep from start to end: plan each batch of jobs, write the manifest, train what is missing."""

import math
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from pinnsweep.report.comparison import compare
from pinnsweep.report.runs import read_runs
from pinnsweep.report.wording import counted, listed
from pinnsweep.runner import events, hashing, schedule
from pinnsweep.runner.calls import Assignment, Call
from pinnsweep.runner.command import Command
from pinnsweep.runner.heartbeat import Heartbeat
from pinnsweep.runner.plan import Plan, Planner
from pinnsweep.runner.pool import Pool
from pinnsweep.runner.progress import say
from pinnsweep.runner.race import race
from pinnsweep.runner.references import References
from pinnsweep.runner.request import Request
from pinnsweep.runner.solve import Contest
from pinnsweep.store.files import DiskError
from pinnsweep.store.lock import SharedLock
from pinnsweep.store.records import Store
from pinnsweep.store.sweeps import Job, Sweep, all_sweeps, new_sweep
from pinnsweep.support import machine
from pinnsweep.support.errors import InputError
from pinnsweep.support.extras import require_extra


class _TimeIsUp(Exception):
    pass


class Session:
    sweep: Sweep

    def __init__(self, command: Command, pool: Pool) -> None:
        self.failed = 0  # runs that crashed, or that a cluster did not finish
        self._command, self._pool = command, pool
        self._store = Store(command.options.outputs)
        self._planner = Planner(self._store, pool, command.options, remote=bool(command.via))
        self.references = References(self._planner, pool, command.options, self._train_references)
        self.references.by_default = command.kind == "race"
        self._lock = SharedLock(self._store.root)
        self._held = ExitStack()  # until the command ends
        self._listed: set[tuple[str | None, str]] = set()
        self._said: set[str] = set()
        self._deadline = time.monotonic() + (command.options.time_limit or math.inf)

    def run(self) -> None:
        """Train the command's grid, race, solve or search, as far as its `time_limit` allows."""
        command = self._command
        if command.options.log:
            require_extra("tensorboard", "log=tensorboard", "tensorboard")
            self._pool.on_heartbeat = self._log
        if command.configures_hydra:
            command.context.callbacks.on_multirun_start(config=command.config, config_name="config")
        try:
            if command.kind == "race":
                race(command, self.plan, self._round)
            elif command.kind == "solve":
                Contest(command, self._pool, self.plan, self._round).run()
            elif command.is_search:
                from pinnsweep.runner.search import search

                search(command, self._score_trials)
            else:
                self.launch(command.grid())
        except _TimeIsUp:
            self._pool.stop()
            say(f"Stopped at time_limit={command.options.time_limit:g}. Finished runs are kept.")
            self.sweep.timed_out = True
            self.sweep.save()
        finally:
            self._lock.release()
            self._held.close()
            self._pool.on_heartbeat = None
        if command.options.log:
            events.write_records(self.sweep)
        if command.configures_hydra:
            command.context.callbacks.on_multirun_end(config=command.config, config_name="config")

    def launch(self, wanted: Sequence[tuple[Request, int]]) -> list[Job]:
        """Add these requests and seeds to the sweep, and return their jobs once they are stored."""
        return self.carry_out(self.plan(wanted))

    def plan(self, wanted: Sequence[tuple[Request, int]]) -> Plan:
        """Check these requests and seeds, and find which are stored. Nothing is listed yet."""
        self._lock.hold()
        with _writable():
            plan = self._planner.plan(self.references.provide(wanted))
        ignored = _ignored(wanted, [*plan.jobs, *(self.sweep.jobs if self._listed else ())])
        plan.notices = dict.fromkeys(ignored) | plan.notices
        return plan

    def carry_out(self, plan: Plan) -> list[Job]:
        """Add the plan's jobs to the sweep, and return them once they are stored."""
        with _writable():
            changes = [] if self._listed else list(_version_changes(plan, self._store))[:1]
            self._lock.hold()
            self._list(plan.jobs)
        if self._command.kind == "sweep":  # a race or a solve goes on choosing its runs
            self._lock.release()
        for notice in (*plan.notices, *changes):
            if notice not in self._said:
                self._said.add(notice)
                say(notice)
        if stored := len({job.run for job in plan.jobs if job.cached}):
            say(f"Found {counted(stored, 'run')} in the store; cache=false trains again.")
        if plan.pending:
            self._train(plan, self.sweep)
        if plan.unscored:
            self._score(plan)
        return plan.jobs

    def _list(self, jobs: Sequence[Job]) -> None:
        """Add jobs to the manifest, each once. Only a valid sweep gets a folder."""
        command = self._command
        if not self._listed:
            self.sweep = new_sweep(self._store, command.options.name)
            (running := SharedLock(self.sweep.folder)).hold()
            self._held.callback(running.release)
            self.sweep.kind, self.sweep.swept = command.kind, command.swept
            self.sweep.command = [command.kind] * (
                command.kind != "sweep"
            ) + command.parents.pinned()
            self.sweep.experiment, self.sweep.expect = command.experiment, command.expect
            if command.options.log:
                say(f"To watch: tensorboard --logdir {shlex.quote(str(events.folder(self.sweep)))}")
            if command.configures_hydra:
                folder = str(self.sweep.folder.absolute())
                command.config.hydra.sweep.dir = folder.replace("${", r"\${")
        for job in jobs:
            if (job.run, job.problem) not in self._listed:
                self._listed.add((job.run, job.problem))
                self.sweep.jobs.append(job)
        self.sweep.save()

    def _train_references(self, plan: Plan) -> None:
        """Train runs that no sweep lists. They may take half of what is left of a `time_limit`."""
        self._lock.hold()
        deadline, self._deadline = self._deadline, (time.monotonic() + self._deadline) / 2
        try:
            self._train(plan, Sweep("references", self._store.root / "references", self._store))
        except _TimeIsUp:
            self._pool.stop()
        finally:
            self._deadline = deadline

    def _train(self, plan: Plan, sweep: Sweep) -> None:
        command = self._command
        self._check_deadline()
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
            self.failed += via.train(work, command, sweep, self._check_deadline)
        else:
            workers = command.options.workers
            self.failed += schedule.train(work, self._pool, workers, self._check_deadline)

    def _log(self, beat: Heartbeat) -> None:
        if self._listed:
            events.write_heartbeat(self.sweep, beat)

    def _check_deadline(self) -> None:
        if time.monotonic() > self._deadline:
            raise _TimeIsUp

    def _score(self, plan: Plan) -> None:
        options = self._command.options
        say(f"Scoring {counted(len(plan.unscored), 'trained run')} again.")
        work = (Assignment((one,), options.outputs) for one in plan.unscored.values())
        self._pool.map([Call("score", one) for one in work], options.workers or machine.workers())

    def _round(self, plan: Plan) -> Sweep:
        self.carry_out(plan)
        return self.sweep

    def _score_trials(self, trials: Sequence[Sequence[str]]) -> list[float]:
        """Return each trial's median over seeds of the table's measure. Failures rank worst."""
        command, size = self._command, len(self._command.repeats)
        jobs = self.launch([command.job((*t, *seed)) for t in trials for seed in command.repeats])
        sweeps = (
            replace(self.sweep, jobs=jobs[at : at + size]) for at in range(0, len(jobs), size)
        )
        medians = (compare(read_runs([sweep]), ())[0].best.median for sweep in sweeps)
        return [math.inf if math.isnan(median) else median for median in medians]


@contextmanager
def _writable() -> Iterator[None]:
    """Report an unwritable store as bad input, for use before any training."""
    try:
        yield
    except DiskError as error:
        raise InputError(str(error)) from None


def _ignored(wanted: Sequence[tuple[Request, int]], jobs: Sequence[Job]) -> list[str]:
    """Return a notice for each typed key that applies to no run at all."""
    requests = dict.fromkeys(request for request, _ in wanted)
    typed = {key for one in requests for key, value in one.typed.items() if value is not None}

    def applies(key: str, job: Job) -> bool:  # local networks list a depth, which is always 1
        return job.keys.get(key) is not None and not (key == "depth" and job.is_local)

    unused = [key for key in sorted(typed) if not any(applies(key, job) for job in jobs)]
    return [f"{key} applies to none of these runs, and is ignored." for key in unused]


def _version_changes(plan: Plan, store: Store) -> Iterator[str]:
    """Yield what has changed, if an earlier sweep trained a pending job under other versions."""
    job = next((job for job in plan.jobs if not job.cached), None)
    for sweep in all_sweeps(store) if job else ():
        earlier = next((one for one in sweep.jobs if job and one.keys == job.keys), None)
        if record := earlier and store.get(earlier.run, quiet=True):
            before = record.environment
            changes = [
                "pinnsweep's code" if name == "code" else f"{name} ({before.get(name)} to {now})"
                for name, now in hashing.versions().items()
                if before.get(name) != now
            ]
            if changes:
                yield f"Training again, as {listed(changes, 9)} changed since sweep {sweep.name}."
            return
