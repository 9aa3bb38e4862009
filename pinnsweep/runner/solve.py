"""Runs `solve`: local networks refine while that helps, and other networks compete in trials.

Every time slice ends in a stored run. A run that was cut short is stored with its `max_seconds`.
"""

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import ceil, inf, isfinite

from pinnsweep.backends.traits import compiles
from pinnsweep.report.conclusion import key_of
from pinnsweep.report.labels import written
from pinnsweep.report.runs import grouped
from pinnsweep.report.wording import counted
from pinnsweep.runner.branches import differ, other_solutions, other_starts
from pinnsweep.runner.calls import Call, Outcome, Survey
from pinnsweep.runner.command import Command
from pinnsweep.runner.contender import SCREENING, SHORTEST_TRIAL, Contender, Stored, round_sizes
from pinnsweep.runner.hashing import Hasher
from pinnsweep.runner.plan import Plan
from pinnsweep.runner.pool import Pool
from pinnsweep.runner.portfolio import LOCAL, Portfolio
from pinnsweep.runner.progress import Countdown, say
from pinnsweep.runner.request import Request
from pinnsweep.runner.slices import Dispatcher
from pinnsweep.settings import overrides, sources
from pinnsweep.settings.yaml_file import read_yaml
from pinnsweep.store.records import Store
from pinnsweep.store.sweeps import FINAL, TIME_LIMIT, TRIAL, Answer, Job, Sweep, best_of
from pinnsweep.support import machine
from pinnsweep.support.errors import InputError

SHORTEST_FINAL = 0.15  # no further finalist starts with less than this share of the time left
WRAPPING_UP = 5.0  # seconds for scoring the last runs and judging them, or a quarter of the time
USUAL_PLANNING = 4.0  # seconds; any more are spent on a reference's solver, and do not count
SETTLED = 10  # a solve ends once a run's error is within so many times its tolerance
OUTCLASSED = 100  # a network with so many times the best error cannot catch up in the final
# A repeated run gets `AGAIN` times the first run's time, and at least `LEAST_SLICE` seconds.
AGAIN, LEAST_SLICE = 2.0, 2.0
# In this share of their time, local networks come within two refinements of their end.
COARSER = 0.25
SMOOTH = 4  # a smooth solution gets so many times `LEAST_SLICE` to be refined further
PROMISING = 1e-3  # a network whose trial reaches this residual may beat local networks in the final

_Planning = Callable[[Sequence[tuple[Request, int]]], Plan]


class Contest:
    """Shares a solve's time among the networks of a portfolio, and chooses the answer.

    `plan` checks jobs. `enlist` adds a plan's jobs to the sweep, and returns the sweep.
    """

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
        self._portfolio: list[Contender] = []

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
        portfolio = Portfolio(self._options.field)
        grid = overrides.grid(command.arguments)
        grids = grouped(grid, lambda words: hasher.problem(command.job(words)[0].settings))
        calls = [Call("survey", command.job(words[0])[0].settings) for words in grids]
        surveys: list[Survey] = self._pool.map(calls, self._workers)
        for done, (typed, survey) in enumerate(zip(grids, surveys, strict=True)):
            words = portfolio.words(typed, _saved_keys(command), survey)
            self._solve(words, len(typed), survey, len(grids) - done)

    def _solve(
        self, members: Sequence[tuple[str, ...]], least: int, survey: Survey, problems: int
    ) -> None:
        self._portfolio = []
        self._calls = Dispatcher(self._pool, self._options, self._workers, survey, self._stored)
        local = [words for words in members if LOCAL in words]
        others = [words for words in members if LOCAL not in words]
        seconds = (self._end - self._clock()) / problems
        sizes = round_sizes(len(others), least, self._workers, seconds)
        self._enter([*local, *others[: sizes[0] + 2 * sizes[-1]]])
        devices = [one.settings.device for one in self._portfolio if one.pending]
        self._calls.workers = int(min(self._workers, self._pool.most_workers(devices)))
        seconds = (self._end - self._clock()) / problems
        seconds -= min(WRAPPING_UP, seconds / 4)
        self._spare = self._end - self._clock() - seconds  # stays the same when `_end` moves
        self._start_local(seconds)
        self._compile()
        if len(self._ranked()) <= sizes[-1]:
            sizes = sizes[-1:]
        waves = sum(ceil(size / self._workers) for size in sizes[:-1])
        for size in sizes[:-1]:
            self._trials(self._ranked()[:size], SCREENING * seconds / waves)
        self._final(sizes[-1], SHORTEST_FINAL * seconds)
        answer, best = self._choose()
        if not answer.cause and survey.starts:
            self._seek_other_solutions(answer, best, survey)
        self._conclude(answer, best)

    @property
    def _deadline(self) -> float:
        """Return when training must end for this problem."""
        return self._end - self._spare

    def _enter(self, members: Sequence[tuple[str, ...]]) -> list[Contender]:
        """Check these members, and add those that are new to the portfolio."""
        wanted = [self._command.job(words) for words in members]
        start, plan, known = self._clock(), self._plan(wanted), len(self._portfolio)
        reference = wanted[0][0].settings.problem.get("reference")
        if isinstance(reference, dict) and "solver" in reference:  # it is not on the clock
            self._end += max(self._clock() - start - USUAL_PLANNING, 0)
        self._sweep = self._enlist(replace(plan, pending={}))
        for words, job in zip(members, plan.jobs, strict=True):
            if any(job.run == one.job.run for one in self._portfolio):
                continue
            job.phase, pending = TRIAL, plan.pending.get(str(job.run))
            if pending:
                self._portfolio.append(Contender(words, job, pending.settings, pending))
                if not self._options.cache:
                    self._store.checkpoint(pending.run).unlink(missing_ok=True)
            elif record := self._store.get(job.run):
                self._portfolio.append(one := Contender(words, job, record.settings, None))
                self._calls.trained(one, Outcome(record.run))
        self._save(self._portfolio)
        return self._portfolio[known:]

    def _start_local(self, seconds: float) -> None:
        """Give the first local networks a worker of their own, or half the time of the only one."""
        self._local = deque(one for one in self._portfolio if one.is_local and one.pending)
        self._wait(lambda: not self._calls.busy)
        if self._local and not self._is_settled():
            is_shared = self._calls.workers == 1 and any(one.pending for one in self._ranked())
            self._train_local(self._deadline - seconds / 2 * is_shared)

    def _train_local(self, end: float) -> None:
        one = self._local.popleft()
        one.job.phase = FINAL
        say(f"Training local networks for up to {max(end - self._clock(), 0):.0f} s.")
        self._calls.train(one, end, last=True)

    def _stored(self, one: Contender, compiling: float) -> None:
        """Take note of a contender's new run."""
        self._end += compiling / self._workers
        if one.job.phase == FINAL and one.is_local and not one.pending and self._local:
            self._aim_lower([*one.runs.values()][-1])
        # A first verdict can show a missing condition, and so end a futile refinement early.
        is_first = one.pending and not (self._calls.answers or one.is_local)
        if is_first and any(other and other.is_local for other in self._calls.busy):
            self._calls.judge(one, str(one.job.run), ranks=False)
        self._save(self._portfolio)

    def _aim_lower(self, last: Stored) -> None:
        """Start the portfolio's next local networks, whose tolerance is lower than the last.

        That is done only if it costs little, or if another network might otherwise do better.
        """
        is_quick = last.seconds <= LEAST_SLICE
        is_rivalled = any(one.residual <= PROMISING for one in self._ranked())
        is_there = last.estimate <= SETTLED * self._local[0].settings.tolerance
        is_smooth = last.residual <= OUTCLASSED * last.estimate
        seconds = max(AGAIN * last.seconds, LEAST_SLICE * (SMOOTH if is_smooth else 1))
        has_time = self._clock() + AGAIN * last.seconds < self._deadline
        if (is_quick or is_rivalled) and has_time and not is_there:
            self._train_local(min(self._clock() + seconds, self._deadline))

    def _compile(self) -> None:
        """Compile the engine if this machine has not, off the clock."""
        self._wait(lambda: self._calls.free > 0)
        start, waiting = self._clock(), (one.settings for one in self._ranked() if one.pending)
        for dtype in sorted({one.dtype for one in waiting if compiles(one)}):
            self._calls.prepare(dtype)
        self._wait(lambda: None not in self._calls.busy)
        self._end += self._clock() - start

    def _ranked(self) -> list[Contender]:
        """Return the networks other than local ones, best first."""
        others = (one for one in self._portfolio if not one.is_local)
        return sorted(others, key=lambda one: one.standing)

    def _is_settled(self) -> bool:
        """Return whether a run has reached its tolerance, or shown the problem to be ill posed.

        The solve waits for local networks that are still training, unless another run has met their
        tolerance. It always waits if there are quantities, whose errors only they estimate. Their
        own estimate counts if it is below the verdict's, since it leaves out the noise of readings,
        which no run can lower.
        """
        answers = self._calls.answers
        if any(not answer.is_posed for answer in answers.values()):
            return True
        vouched = [
            (one, min(answers[run].error, one.runs[run].estimate))
            for one in self._portfolio
            for run in one.runs.keys() & answers.keys()
            if not answers[run].cause
        ]
        if working := [one.settings for one in self._calls.busy if one and one.is_local]:
            rivals = (error for one, error in vouched if not one.is_local)
            is_met = min(rivals, default=inf) <= working[0].tolerance
            return is_met and not working[0].problem.get("quantities")
        # The tolerance of local networks is an error already, and that of the others a residual.
        return any(
            error <= (1 if one.is_local else SETTLED) * one.settings.tolerance
            for one, error in vouched
        )

    def _is_outclassed(self, one: Contender) -> bool:
        errors = (answer.error for answer in self._calls.answers.values() if not answer.cause)
        return OUTCLASSED * min(errors, default=inf) < one.standing < inf

    def _wait(self, is_done: Callable[[], bool]) -> None:
        """Handle calls as they end, until `is_done` or until the problem is settled."""
        calls = self._calls
        if calls.busy and not (is_done() or self._is_settled()):
            with Countdown(len(calls.busy), max(self._deadline - self._clock(), 0)) as bar:
                while calls.busy and not (is_done() or self._is_settled()):
                    calls.wait(lambda: bar.show(self._pool.heartbeats()))

    def _trials(self, chosen: Sequence[Contender], seconds: float) -> None:
        """Train each chosen network for the same time, or less while workers are busy."""
        calls, waiting = self._calls, [one for one in chosen if one.pending]
        if not waiting or self._is_settled():
            return
        seconds = max(seconds * calls.free / self._workers, min(seconds, SHORTEST_TRIAL))
        say(f"Trying {counted(len(waiting), 'network')} for up to {seconds:.0f} s each.")
        for one in waiting:
            self._wait(lambda: calls.free > 0)
            if not self._is_settled() and (now := self._clock()) < self._deadline:
                end = min(now + seconds, self._deadline)
                calls.train(one, end, False, self._threads(len(waiting)))
        self._wait(lambda: not set(calls.busy) & set(waiting))

    def _final(self, size: int, shortest: float) -> None:
        """Give the rest of the time to the leaders. A worker that falls idle takes the next."""
        calls = self._calls
        going = [one for one in self._ranked() if one.pending]
        paused = [one for one in self._portfolio if one.is_local and one.pending and one.runs]
        if paused and going and going[0].runs and not self._is_settled():
            calls.judge(going[0], str(going[0].job.run))  # to compare an error with an error
            self._wait(lambda: going[0] not in calls.busy)
        leaders = sorted([*paused[:1], *going[:size]], key=lambda one: one.standing)
        # A network that has not been tried promises more than one that has lost its trial.
        waiting = [*leaders, *sorted(going[size:], key=lambda one: isfinite(one.standing))]
        for position, one in enumerate(waiting):
            self._wait(lambda: calls.free > 0)
            left = self._deadline - self._clock()
            is_tried = any(each.runs for each in self._portfolio)
            if self._is_settled() or (left < shortest and is_tried):
                break
            if one in leaders and self._is_outclassed(one):
                waiting[position + 1 :] = [
                    each for each in waiting[position + 1 :] if each in leaders
                ]
            elif one not in calls.busy:
                say(f"Training a finalist for up to {max(left, 0):.0f} s.")
                one.job.phase = FINAL
                calls.train(one, self._deadline, True, self._threads(len(leaders)))
        self._wait(lambda: not calls.busy)
        calls.cancel()

    def _threads(self, networks: int) -> int:
        local = sum(bool(one and one.is_local) for one in self._calls.busy)
        return max(1, min(self._workers, machine.cores()) // (networks + local))

    def _choose(self) -> tuple[Answer, Contender]:
        """Judge the runs that may be the best: a low residual does not show a low error."""
        calls, leaders = self._calls, sorted(self._ranked(), key=lambda one: one.residual)
        runs = [(one, str(one.job.run)) for one in leaders if isfinite(one.residual)]
        runs[1:1] = [(one, next(reversed(one.runs))) for one, _ in runs[:1]]
        for one, run in [] if self._is_settled() else [*dict.fromkeys(runs)][:2]:
            if not self._is_outclassed(one):
                calls.judge(one, run)
        while calls.busy:
            calls.wait()
        owners = {run: one for one in self._portfolio for run in one.runs}
        if not calls.answers:
            return Answer("", cause="every network diverged or failed"), self._portfolio[0]
        answers = sorted(calls.answers.values(), key=lambda a: owners[a.run].residual)
        answer = best_of(answers)
        if not answer.cause and owners[answer.run].settings.problem.get("quantities"):
            # Only local networks estimate the error of a quantity.
            answer = best_of(
                [a for a in answers if owners[a.run].is_local and not a.cause] or [answer]
            )
        owners[answer.run].show(answer.run)
        return answer, owners[answer.run]

    def _seek_other_solutions(self, answer: Answer, best: Contender, survey: Survey) -> None:
        """With time to spare, train the best network from other starts."""
        calls, first = self._calls, min(best.runs.values(), key=lambda run: run.seconds)
        seconds = max((COARSER if best.is_local else AGAIN) * first.seconds, LEAST_SLICE)
        starts = other_starts(best.words, survey)
        waves = int((self._deadline - self._clock()) / seconds)
        starts = starts[: max(waves, 0) * self._workers]
        if not (starts and (record := self._store.get(answer.run))):
            return
        say(f"Looking for other solutions from {counted(len(starts), 'start')}.")
        calls.is_worth_judging = partial(differ, record)
        entered = self._enter(starts)
        for one in (one for one in entered if one.pending):
            while calls.free < 1:
                calls.wait()
            calls.train(one, self._clock() + seconds, last=True)
        while calls.busy:
            calls.wait()
        found = (calls.answers.get(run) for one in entered for run in one.runs)
        vouched = sorted((one for one in found if one and not one.cause), key=lambda one: one.error)
        records = filter(None, (self._store.get(one.run) for one in vouched))
        answer.others = other_solutions(record, list(records))
        kept = (one for one in entered if one.runs.keys() & answer.others.keys())
        self._portfolio = [*(one for one in self._portfolio if one not in entered), *kept]

    def _conclude(self, answer: Answer, best: Contender) -> None:
        tried = [one for one in self._portfolio if one.runs] or self._portfolio
        tried.sort(key=lambda one: (one is not best, not one.is_local, one.residual))
        answer.problem, answer.command = best.job.problem, self._again(best)
        best.job.answer = answer
        stored = best.runs.get(answer.run)
        if not (stored and stored.is_cut and answer.cause and answer.is_posed):
            answer.more_time = None
        elif stored.covered is not None:
            answer.cause = (
                f"the time ran out when its windows had covered {stored.covered:.0%} of t"
            )
            answer.more_time = AGAIN / stored.covered if stored.covered else None
        self._sweep.answers.append(answer)
        self._save(tried)
        self._jobs = list(self._sweep.jobs)

    def _save(self, portfolio: Sequence[Contender]) -> None:
        self._sweep.jobs = [*self._jobs, *(one.job for one in portfolio)]
        self._sweep.save()

    def _again(self, one: Contender) -> list[str]:
        """Return the words of the plain command whose run is this contender's."""
        shared = [w for w in self._command.words if key_of(w) in ("experiment", "outputs")]
        limit = one.job.keys["max_seconds"]
        words = [word for word in one.words if key_of(word) != "max_seconds"]
        return [*words, *([f"max_seconds={written(limit)}"] if limit else []), *shared]


def _saved_keys(command: Command) -> set[str]:
    """Return the keys that the command's experiment sets, which the portfolio must leave alone."""
    file = command.experiment and sources.find(f"experiment/{command.experiment}")
    return set(read_yaml(file)[1]) if file else set()
