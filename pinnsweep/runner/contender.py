"""A network of a solve's portfolio, and how many of them there is time for."""

from dataclasses import dataclass, field
from math import ceil, inf, isfinite, log2
from typing import NamedTuple

from pinnsweep.runner.calls import Outcome, Pending
from pinnsweep.settings.schema import Settings
from pinnsweep.store.records import Record
from pinnsweep.store.sweeps import Job

SCREENING = 1 / 3  # the share of the time that goes to trials
SHORTEST_TRIAL = 6.0  # seconds; in fewer, a second-order run has hardly begun to converge


class Stored(NamedTuple):
    """A run that a time slice has left in the store."""

    residual: float
    estimate: float  # the error that local networks estimate for themselves
    seconds: float
    max_seconds: float
    is_cut: bool
    covered: float | None  # the share of the span solved, if time ran out between windows


@dataclass(eq=False)
class Contender:
    """A network of the portfolio, with its stored `runs`. `job` names the one that is shown."""

    words: tuple[str, ...]
    job: Job
    settings: Settings
    pending: Pending | None  # None once it has ended
    runs: dict[str, Stored] = field(default_factory=dict)  # the latest last
    # Its rank: the error if that was measured, or else the latest residual times the share of the
    # span that is still to be covered.
    standing: float = inf

    @property
    def is_local(self) -> bool:
        return self.settings.net.is_local

    @property
    def residual(self) -> float:
        return min((run.residual for run in self.runs.values()), default=inf)

    def note(self, outcome: Outcome, record: Record) -> None:
        result = record.result
        residual = result.residual_beyond_noise if result.status == "ok" else None
        residual = residual if residual is not None and isfinite(residual) else inf
        self.standing = residual * (1 - (outcome.covered or 0))
        self.pending = self.pending if outcome.max_seconds else None
        limit = outcome.max_seconds or self.settings.max_seconds
        is_best = residual <= self.residual or self.is_local
        is_cut = bool(outcome.max_seconds)
        estimate = max(result.refinement_errors.values(), default=inf)
        self.runs[record.run] = Stored(
            residual, estimate, result.seconds, limit, is_cut, outcome.covered
        )
        if is_best:
            self.show(record.run)

    def show(self, run: str) -> None:
        self.job.run, self.job.keys = (
            run,
            self.job.keys | {"max_seconds": self.runs[run].max_seconds},
        )


def round_sizes(members: int, least: int, workers: int, seconds: float) -> list[int]:
    """Return how many networks each round trains. The last round is the final."""
    finalists = max(2, workers // 2)
    waves = int(SCREENING * seconds / SHORTEST_TRIAL)
    affordable = (
        n for n in range(members, finalists, -1) if _waves(n, finalists, workers) <= waves
    )
    first = max(next(affordable, finalists), least)
    return _halvings(min(first, members), finalists)


def _halvings(first: int, finalists: int) -> list[int]:
    rounds = max(ceil(log2(max(first, 1) / finalists)), 0)
    return [*(ceil(first / 2**number) for number in range(rounds)), finalists]


def _waves(first: int, finalists: int, workers: int) -> int:
    return sum(ceil(size / workers) for size in _halvings(first, finalists)[:-1])
