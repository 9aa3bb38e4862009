"""Runs a race: trains the seeds that `report/racing.py` asks for, one round at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pinnsweep.report import racing
from pinnsweep.report.race import standings
from pinnsweep.report.runs import grouped, identity
from pinnsweep.report.wording import counted
from pinnsweep.runner.command import Command
from pinnsweep.runner.plan import Plan
from pinnsweep.runner.progress import say
from pinnsweep.runner.request import Request
from pinnsweep.settings import overrides
from pinnsweep.settings.schema import KEYS
from pinnsweep.store.sweeps import CONFIRM, SCREEN, Job, Sweep
from pinnsweep.support.errors import InputError

_SEEDS = racing.SCREENING[-1] + max(racing.LOOKS)  # the most that one configuration takes

_Planning = Callable[[Sequence[tuple[Request, int]]], Plan]


class _Entrant(NamedTuple):
    words: tuple[str, ...]
    job: Job  # of the first seed


def race(command: Command, plan: _Planning, train: Callable[[Plan], Sweep]) -> None:
    """Race each problem's configurations. A round trains the seeds of all problems together.

    It ends early if a run is left without a result, since no decision can then be made.
    """
    first = _first_seed(command)
    problems = _entrants_by_problem(command, plan, first)
    nothing = [[np.empty(0)] * len(entrants) for entrants in problems]
    races = [racing.standing(scores, scores) for scores in nothing]
    listed: set[tuple[tuple[str, ...], int]] = set()
    while wanted := [
        one for one in _wanted(problems, races, first) if (one[0].words, one[1]) not in listed
    ]:
        say(_announcement(races))
        next_round = plan([_job(command, entrant.words, seed) for entrant, seed, _ in wanted])
        for job, (entrant, seed, phase) in zip(next_round.jobs, wanted, strict=True):
            # A seed that is stored from another device must not make a row of its own.
            job.keys, job.phase = {**entrant.job.keys, "seed": seed}, phase
            listed.add((entrant.words, seed))
        races = standings(train(next_round))


def _wanted(
    problems: Sequence[Sequence[_Entrant]], races: Sequence[racing.Standing], first: int
) -> Iterator[tuple[_Entrant, int, str]]:
    """Yield the seeds that each contender needs. Fresh seeds follow all screening seeds."""
    for entrants, race in zip(problems, races, strict=True):
        start = first + racing.SCREENING[-1] * race.confirming
        for position in race.contenders:
            for seed in range(start, start + race.wanted):
                yield entrants[position], seed, CONFIRM if race.confirming else SCREEN


def _job(command: Command, words: Sequence[str], seed: int) -> tuple[Request, int]:
    return command.job((*words, f"seed={seed}"))


def _first_seed(command: Command) -> int:
    """Return the lowest seed that is typed, or that the experiment gives."""
    words = [str(overrides.alternatives(argument)[0]) for argument in command.arguments]
    seeds = [command.job((*words, *seed))[1] for seed in command.repeats]
    first = min(seeds)
    if KEYS["seed"].values.parse(first + _SEEDS - 1) is None:
        raise InputError(f"A race takes {_SEEDS} seeds from seed={first} on. Give a lower seed.")
    if len(seeds) > 1:
        say(f"A race chooses how many seeds to take. It counts up from seed {first}.")
    return first


def _entrants_by_problem(command: Command, plan: _Planning, first: int) -> list[list[_Entrant]]:
    """Return each problem's distinct configurations, once all of them are known to be valid."""
    grid = overrides.grid(command.arguments)
    if (runs := racing.most_runs(len(grid))) > overrides.MAX_RUNS:
        raise InputError(
            f"A race of {len(grid):,} configurations may take {runs:,} runs, and the limit is "
            f"{overrides.MAX_RUNS:,} runs a sweep. Race fewer values."
        )
    jobs = plan([_job(command, words, seed) for words in grid for seed in (first, first + 1)]).jobs
    entrants: dict[tuple[str, str], _Entrant] = {}
    for words, job, other in zip(grid, jobs[::2], jobs[1::2], strict=True):
        if job.problem != other.problem:
            raise InputError(
                f"pde={job.keys['pde']} reads ${{seed}}, so each seed is another problem, and a "
                "race cannot compare them. Give it a number in place of ${seed}."
            )
        entrants.setdefault(identity(job), _Entrant(words, job))
    # Two spellings of one run are listed once in the manifest, so they are one entrant.
    spellings = grouped(entrants.values(), lambda entrant: (entrant.job.run, entrant.job.problem))
    problems = grouped((alike[0] for alike in spellings), lambda entrant: entrant.job.problem)
    if min(map(len, problems)) < 2:
        raise InputError(
            "A race needs at least two different configurations of each problem. Give a key "
            "several values, as in: pinnsweep race net=mlp,modified depth=2,3,4"
        )
    return problems


def _announcement(races: Sequence[racing.Standing]) -> str:
    going = (race for race in races if race.wanted)
    parts = []
    for alike in grouped(going, lambda race: (race.confirming, race.wanted)):
        size, seeds = sum(len(race.contenders) for race in alike), alike[0].wanted
        parts.append(
            f"Testing {counted(size, 'finalist')} on {seeds} fresh seeds."
            if alike[0].confirming
            else f"Screening {counted(size, 'configuration')} on {seeds} seeds."
        )
    return " ".join(parts)
