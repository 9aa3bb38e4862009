"""Runs `solve`: a field of networks takes turns, and the best ones go on from their checkpoints.

Every turn ends in a stored run. One that was cut short is stored with its `max_seconds`.
"""

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import ceil, inf, isfinite, log2

from pinnsweep.backends.traits import BACKENDS
from pinnsweep.report.conclusion import key_of
from pinnsweep.report.labels import written
from pinnsweep.report.runs import grouped
from pinnsweep.report.wording import counted
from pinnsweep.runner.calls import (
    Assignment,
    Call,
    Failure,
    InputsChanged,
    Outcome,
    Pending,
    Shortlist,
    Survey,
    TimedAssignment,
)
from pinnsweep.runner.command import Command
from pinnsweep.runner.hashing import Hasher
from pinnsweep.runner.plan import Plan
from pinnsweep.runner.pool import Pool, Slot
from pinnsweep.runner.portfolio import Portfolio
from pinnsweep.runner.progress import Countdown, say
from pinnsweep.runner.request import Request
from pinnsweep.settings import overrides, sources
from pinnsweep.settings.schema import Settings
from pinnsweep.settings.yaml_file import read_yaml
from pinnsweep.store.files import DiskError
from pinnsweep.store.records import Store
from pinnsweep.store.sweeps import FINAL, TRIAL, Answer, Job, Sweep
from pinnsweep.support import machine
from pinnsweep.support.errors import InputError

TIME_LIMIT = 60.0
SCREENING = 1 / 3  # of the time
SHORTEST_TRIAL = 6.0  # seconds; in fewer, a second-order run has hardly begun to converge
SHORTEST_FINAL = 0.15  # of the time, for a further network to be worth starting
WRAPPING_UP = 3.0  # seconds for scoring the last runs and judging them
USUAL_PLANNING = 4.0  # seconds; what a reference's solver adds to them is off the clock
SETTLED = (
    10  # times the field's lowest tolerance: a residual that no other network is asked to beat
)
POOR, FAR_BEHIND = 1e-3, 30  # a residual, and its ratio to the leader's, that make a poor check

_Planning = Callable[[Sequence[tuple[Request, int]]], Plan]


@dataclass(eq=False)
class Contender:
    """One network of the field. `job` is its best stored run so far."""

    words: tuple[str, ...]
    job: Job
    settings: Settings
    pending: Pending | None  # None once it has ended
    residual: float = inf  # of `job`
    standing: float = inf  # its latest residual, times the share of the span still to be covered
    covered: float | None = None  # of the span, if `job` ran out of time between windows

    def is_independent(self, other: "Contender") -> bool:
        ours, theirs = self.settings, other.settings
        return (ours.net, ours.seed) != (theirs.net, theirs.seed)


def field_sizes(members: int, least: int, workers: int, seconds: float) -> list[int]:
    """Return how many networks each round trains. The last round is the final."""
    finalists = max(2, workers // 2)
    waves = int(SCREENING * seconds / SHORTEST_TRIAL)
    affordable = (
        n for n in range(members, finalists, -1) if _waves(n, finalists, workers) <= waves
    )
    first = max(next(affordable, finalists), least)
    return _halvings(min(first, members), finalists)


def _halvings(first: int, finalists: int) -> list[int]:
    rounds = max(ceil(log2(first / finalists)), 0)
    return [*(ceil(first / 2**number) for number in range(rounds)), finalists]


def _waves(first: int, finalists: int, workers: int) -> int:
    return sum(ceil(size / workers) for size in _halvings(first, finalists)[:-1])


class Contest:
    """`plan` checks jobs, and `enlist` adds those of a plan to the sweep that it returns."""

    def __init__(
        self,
        command: Command,
        pool: Pool,
        plan: _Planning,
        enlist: Callable[[Plan], Sweep],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._command, self._options, self._pool = command, command.options, pool
        self._plan, self._enlist, self._clock = plan, enlist, clock
        self._store = Store(command.options.outputs)
        self._end = clock() + (command.options.time_limit or TIME_LIMIT)
        self._workers = command.options.workers or machine.workers()
        self._jobs: list[Job] = []  # of the problems that have their answers
        self._field: list[Contender] = []

    def run(self) -> None:
        """Solve each problem of the command, in an equal share of the time that is left."""
        command, hasher = self._command, Hasher()
        if command.via:
            raise InputError(
                "solve shares out this machine's cores by the second, and takes no launcher. "
                "Leave out via, and put the whole command in one job of the cluster."
            )
        if not isfinite(self._end):
            raise InputError("solve shares out a time_limit, and needs one. Give time_limit=600.")
        field = Portfolio(self._options.field)
        grid = overrides.grid(command.arguments)
        grids = grouped(grid, lambda words: hasher.problem(command.job(words)[0].settings))
        calls = [Call("survey", command.job(words[0])[0].settings) for words in grids]
        surveys: list[Survey] = self._pool.map(calls, self._workers)
        for done, (typed, survey) in enumerate(zip(grids, surveys, strict=True)):
            words = field.words(typed, _saved_keys(command), *survey[:2])
            self._solve(words, len(typed), survey, len(grids) - done)

    def _solve(
        self, members: Sequence[tuple[str, ...]], least: int, survey: Survey, problems: int
    ) -> None:
        self._field, self._survey = [], survey
        seconds = (self._end - self._clock()) / problems
        sizes = field_sizes(len(members), least, self._workers, seconds)
        self._enter(members[: sizes[0] + 2 * sizes[-1]])
        self._compile()
        start = self._clock()
        seconds = (self._end - start) / problems - WRAPPING_UP
        spare = self._end - start - seconds  # which compiling leaves as it is
        if len(self._field) <= sizes[-1]:
            sizes = sizes[-1:]
        waves = [ceil(size / self._workers) for size in sizes[:-1]]
        for number, size in enumerate(sizes[:-1]):
            end = self._clock() + SCREENING * seconds * waves[number] / sum(waves)
            self._round(self._ranked()[:size], [], end, TRIAL)
        self._second_the_leader()
        going = [one for one in self._ranked() if one.pending]
        end = self._end - spare
        # A network that has not been tried promises more than one that has lost its trial.
        reserves = sorted(going[sizes[-1] :], key=lambda one: isfinite(one.standing))
        self._round(going[: sizes[-1]], reserves, end, FINAL, end - SHORTEST_FINAL * seconds)
        self._conclude()

    def _enter(self, members: Sequence[tuple[str, ...]]) -> list[Contender]:
        """Check these members, and add those that are new to the field."""
        wanted = [self._command.job(words) for words in members]
        start, plan, known = self._clock(), self._plan(wanted), len(self._field)
        reference = wanted[0][0].settings.problem.get("reference")
        if isinstance(reference, dict) and "solver" in reference:  # it only scores, and is kept
            self._end += max(self._clock() - start - USUAL_PLANNING, 0)
        self._sweep = self._enlist(replace(plan, pending={}))
        for words, job in zip(members, plan.jobs, strict=True):
            if any(job.run == one.job.run for one in self._field):
                continue
            job.phase, pending = TRIAL, plan.pending.get(str(job.run))
            if pending:
                self._field.append(Contender(words, job, pending.settings, pending))
                if not self._options.cache:
                    self._store.checkpoint(pending.run).unlink(missing_ok=True)
            elif record := self._store.get(job.run):
                self._field.append(Contender(words, job, record.settings, None))
                self._note(self._field[-1], Outcome(record.run))
        self._save(self._field)
        return self._field[known:]

    def _compile(self) -> None:
        """Compile the engine if this machine has not, off the clock."""
        start, all_settings = self._clock(), (one.settings for one in self._field if one.pending)
        dtypes = {one.dtype for one in all_settings if BACKENDS[one.engine].compiles}
        self._pool.map([Call("prepare", dtype) for dtype in sorted(dtypes)], self._workers)
        self._end += self._clock() - start

    def _ranked(self) -> list[Contender]:
        return sorted(self._field, key=lambda one: one.standing)

    def _second_the_leader(self) -> None:
        """Enter the leader with another seed, if no other network is likely to confirm it."""
        leader, *others = self._ranked()
        rival = next((one.standing for one in others if one.is_independent(leader)), None)
        alone = rival is None or rival > max(POOR, FAR_BEHIND * leader.standing)
        if alone and not self._survey.integrable:
            words = (word for word in leader.words if key_of(word) != "seed")
            seed = (max(one.settings.seed for one in self._field) + 1) % 2**32
            for twin in self._enter([(*words, f"seed={seed}")]):
                twin.standing = min(twin.standing, leader.standing)

    def _is_settled(self) -> bool:
        """Return whether enough runs have reached the tolerance for an answer and its check."""
        goal = SETTLED * min(one.settings.tolerance for one in self._field)
        good = [one for one in self._field if not one.pending and one.residual <= goal]
        return any(self._survey.integrable or one.is_independent(good[0]) for one in good)

    def _round(
        self,
        chosen: Sequence[Contender],
        reserves: Sequence[Contender],
        end: float,
        phase: str,
        latest: float = -inf,
    ) -> None:
        """Share the time until `end` among the chosen. Reserves take cores that fall idle."""
        waiting, spare = deque(one for one in chosen if one.pending), deque(reserves)
        if not waiting or self._is_settled():
            return
        devices = [one.settings.device for one in (*waiting, *spare)]
        workers = int(min(self._workers, len(waiting), self._pool.most_workers(devices)))
        threads = max(1, min(self._workers, machine.cores()) // workers)
        verb = "Trying" if phase == TRIAL else "Training"
        left = max(end - self._clock(), 0)
        say(f"{verb} {counted(len(waiting), 'network')} for up to {left:.0f} s.")
        waves, queue, running = ceil(len(waiting) / workers), deque[Call](), {}
        trial = left / waves

        def hand_out(waves: int) -> None:
            now = self._clock()
            if self._is_settled() or not (waiting or (spare and now < latest)):
                return
            one = (waiting or spare).popleft()
            assert one.pending is not None
            options = self._options
            work = Assignment((one.pending,), options.outputs, options.checkpoint_seconds)
            work = work._replace(threads=threads)
            if phase == TRIAL:  # each gets the same time, even if another has overrun
                timed = TimedAssignment(work, now + trial, False)
            else:
                timed = TimedAssignment(work, now + (end - now) / waves, True)
            running[one.pending.run], one.job.phase = one, phase
            queue.append(Call("train_slice", timed, one.settings.device))

        for _ in range(workers):
            hand_out(waves)
        pool, slots = self._pool, list(map(Slot, range(workers)))
        with Countdown(len(waiting), left) as bar:
            for call, outcome in pool.run(
                {"cpu": queue}, slots, lambda: bar.show(pool.heartbeats())
            ):
                self._note(running.pop(call.argument.assignment.runs[0].run), outcome)
                self._end += outcome.delay / workers if isinstance(outcome, Outcome) else 0
                self._save(self._field)
                hand_out(max(ceil(len(waiting) / workers), 1))

    def _note(self, one: Contender, outcome: Outcome | Failure | None) -> None:
        """Take in a turn's result. A run that was stopped from outside has none."""
        if isinstance(outcome, Failure):
            if isinstance(outcome.error, DiskError | InputsChanged):
                raise outcome.error
            say(f"{' '.join(one.words)} failed, and leaves the field: {outcome.cause}")
            one.pending, one.standing = None, inf
        elif outcome and (record := self._store.get(outcome.run)):
            residual = record.result.residual_beyond_noise if record.result.status == "ok" else None
            residual = residual if residual is not None and isfinite(residual) else inf
            one.standing = residual * (1 - (outcome.covered or 0))
            one.pending = one.pending if outcome.max_seconds else None
            if residual <= one.residual or (isfinite(residual) and not one.pending):
                limit = outcome.max_seconds or one.settings.max_seconds
                one.job.run, one.job.keys = record.run, one.job.keys | {"max_seconds": limit}
                one.residual, one.covered = residual, outcome.covered

    def _conclude(self) -> None:
        tried = [one for one in self._field if self._store.get(one.job.run)] or self._field
        tried.sort(key=lambda one: one.residual)
        answer = Answer("", cause="every network diverged or failed")
        if runs := [str(one.job.run) for one in tried if isfinite(one.residual)]:
            shortlist = Shortlist(runs, self._options.outputs, self._survey)
            (answer,) = self._pool.map([Call("answer", shortlist)], 1)
        tried.sort(key=lambda one: (one.job.run != answer.run, one.job.run != answer.rival))
        best = tried[0]
        best.job.error_estimate = answer.error_estimate
        answer.problem, answer.command = best.job.problem, self._again(best)
        answer.unfinished = any(one.pending for one in tried[:2])
        if best.covered is not None and answer.cause and answer.is_posed:
            answer.cause = f"the time ran out when its windows had covered {best.covered:.0%} of t"
        self._sweep.answers.append(answer)
        self._save(tried)
        self._jobs = self._sweep.jobs

    def _save(self, field: Sequence[Contender]) -> None:
        self._sweep.jobs = [*self._jobs, *(one.job for one in field)]
        self._sweep.save()

    def _again(self, one: Contender) -> list[str]:
        """Return the words of the plain command whose run is this contender's."""
        shared = [w for w in self._command.words if key_of(w) in ("experiment", "outputs")]
        limit = one.job.keys["max_seconds"]
        words = [word for word in one.words if key_of(word) != "max_seconds"]
        return [*words, *([f"max_seconds={written(limit)}"] if limit else []), *shared]


def _saved_keys(command: Command) -> set[str]:
    """Return the keys that the command's experiment sets, which the field must leave alone."""
    file = command.experiment and sources.find(f"experiment/{command.experiment}")
    return set(read_yaml(file)[1]) if file else set()
