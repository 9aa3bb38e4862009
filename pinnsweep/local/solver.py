"""What the steady and the marching solver share: their limits, and the best solution so far."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf, sqrt
from typing import Any

import numpy as np

from pinnsweep.local.comparison import Comparer
from pinnsweep.local.equations import Terms
from pinnsweep.local.mesh import Cell, Mesher
from pinnsweep.local.newton import Fit
from pinnsweep.local.subdomains import Expansion
from pinnsweep.local.system import LeastSquares
from pinnsweep.quantities.reading import measure, quantities_of
from pinnsweep.quantities.settling import estimated_error, has_settled
from pinnsweep.store.stop_reasons import StopReason
from pinnsweep.support.tasks import TaskPool

SAFETY = 2.0  # the safety factor of an error estimate; the first estimate has it twice
MOST_FALL = 30  # an estimate assumes that one level divides the error by at most this
LEAST_GAIN = 0.01  # the least error that is assumed for a unit of residual
PRECISE = 3e-6  # below this estimate, a residual that no longer falls is rounding
NEAR_ROUNDING = 1e-9  # below this, a residual that falls by less than half is rounding

Arrays = dict[str, np.ndarray]


class Full(Exception):
    """The next system would not fit in memory."""


@dataclass(frozen=True)
class Limits:
    tolerance: float = 0.0
    budget: float = inf  # weights
    grid: tuple[int, ...] | None = None  # fixed, in place of refinement
    memory: Callable[[], float] = lambda: inf  # the bytes that one system may take
    seconds_left: Callable[[], float] = lambda: inf
    pause: Callable[[], None] = lambda: None  # called often, and may raise
    pool: TaskPool = field(default_factory=TaskPool)  # the threads that factorise


@dataclass
class Approximation:
    """A solution of the whole problem, at one level of refinement.

    `changes`, `gains` and `errors` have an entry for each field and each unknown constant.
    """

    expansion: Expansion
    residual: float  # the root of the sum of the indicators
    points: int
    windows: int = 1
    changes: dict[str, float] = field(default_factory=dict)  # from the level before
    gains: dict[str, float] = field(default_factory=dict)  # the error for a unit of `residual`
    errors: dict[str, float] = field(default_factory=dict)  # estimated, over the variation
    residuals: list[float] = field(default_factory=list)  # of every level so far
    quantities: dict[str, list[float]] = field(default_factory=dict)  # their values at every level
    peaks: list[dict[str, float]] = field(default_factory=list)  # where quantities have theirs

    @property
    def estimate(self) -> float:
        return max(self.errors.values(), default=inf)

    @property
    def estimates(self) -> dict[str, float]:
        """Return the absolute error of each quantity."""
        return {k: estimated_error(self.residuals, v) for k, v in self.quantities.items()}

    def is_within(self, tolerance: float) -> bool:
        each = (has_settled(self.residuals, v, tolerance) for v in self.quantities.values())
        return self.estimate <= tolerance and all(each)


class LocalSolver(ABC):
    """Each call of `advance` does a little more work, until `end` gives a reason to stop.

    The state is consistent at every call of `limits.pause`, so a run can be saved or ended there.
    Unless it `is_whole`, a system fits only the low moments of the jumps, which halves the work.
    """

    unseen = 0.0  # levels may share an error of up to this size, if their residuals are as large

    def __init__(self, mesher: Mesher, limits: Limits) -> None:
        self.mesher, self.equations, self.limits = mesher, mesher.equations, limits
        self.best: Approximation | None = None
        self.end: StopReason | None = None
        self.is_whole = True
        self.steps = 0  # factorisations
        self.sizes = np.ones(self.equations.outputs)
        self.comparer = Comparer(self.equations)

    @abstractmethod
    def advance(self) -> None: ...

    @abstractmethod
    def unfinished(self) -> Approximation:
        """Return the partial solution, for a run that ends before it has a whole one."""

    @property
    def covered(self) -> float:
        """Return the share of the time span that has been solved."""
        return 1.0

    def levels(self, factors: int) -> Iterator[Approximation]:
        """Yield each new solution, as far as so many factorisations and the memory allow."""
        with suppress(Full, np.linalg.LinAlgError):
            while not self.end and self.steps < factors:
                last = self.best
                self.advance()
                if self.best and self.best is not last:
                    yield self.best

    def snapshot(self) -> tuple[dict[str, Any], dict[str, Arrays]]:
        """Return the state as JSON, and as named sets of arrays."""
        facts: dict[str, Any] = {"steps": self.steps, "sizes": self.sizes.tolist()}
        facts["is_whole"] = self.is_whole
        if not self.best:
            return facts, {}
        facts["best"] = {key: v for key, v in vars(self.best).items() if key != "expansion"}
        return facts, {"best": self.best.expansion.state()}

    def restore(self, facts: dict[str, Any], arrays: dict[str, Arrays]) -> None:
        self.steps, self.sizes = facts["steps"], np.array(facts["sizes"])
        self.is_whole = facts["is_whole"]
        if "best" in facts:
            self.best = Approximation(self.expansion_from(arrays["best"]), **facts["best"])

    def expansion_from(self, state: Arrays) -> Expansion:
        return Expansion.from_state(self.equations, self.mesher.features, state)

    def system(self, cells: Sequence[Cell], further: Sequence[Terms] = ()) -> LeastSquares:
        system = LeastSquares(
            self.mesher, cells, further, self.limits.pause, self.limits.pool, self.is_whole
        )
        if 8 * system.pattern.entries > self.limits.memory():
            raise Full
        return system

    def needs_whole(self, system: LeastSquares, fit: Fit) -> bool:
        """Return whether the fit must be repeated with all rows, as all later ones will be.

        It must if the jumps that were only measured make up most of the loss.
        """
        if self.is_whole:
            return False
        self.is_whole = bool(2 * system.unfitted(fit.residual) > system.losses(fit.residual).sum())
        return self.is_whole

    def measured_sizes(self, expansion: Expansion) -> np.ndarray:
        return self.comparer.sizes(expansion, self.sizes)

    def conclude(self, level: Approximation) -> None:
        """Make this level the best solution, estimate its errors, and end if they are small.

        The error is assumed to be proportional to the residual. The ratio, or gain, is the change
        from the previous level over the fall of the residual. One change may be small by chance, so
        the larger of the last two gains is used. At a singular edge the changes may fall while the
        residual hardly does, and then the sum of their geometric series is the better estimate.
        """
        if before := self.best:
            fall = max(before.residual - level.residual, level.residual / 3, 1e-300)
            level.changes = self.comparer.changes(before.expansion, level.expansion)
            for name, change in level.changes.items():
                level.gains[name] = change / fall
                gain = max(level.gains[name], before.gains.get(name, SAFETY * level.gains[name]))
                error = min(
                    SAFETY * gain * level.residual, _remainder(before.changes.get(name, 0), change)
                )
                least = level.residual * (LEAST_GAIN if fall > level.residual / 2 else 1 / SAFETY)
                # A change as large as the field itself says only that the earlier level was wrong.
                level.errors[name] = max(
                    error,
                    SAFETY * least,
                    min(level.residual, self.unseen),
                    change * max(change / sqrt(2), 1 / MOST_FALL),
                )
        level.residuals = [*(before.residuals if before else ()), level.residual]
        if quantities := quantities_of(self.equations.problem):
            values, peaks = measure(quantities, level.expansion.fields(0))
            level.peaks = list(peaks.values())
            for name, value in values.items():
                level.quantities[name] = [*(before.quantities[name] if before else ()), value]
        self.best = level
        if level.is_within(self.limits.tolerance):
            self.end = StopReason.ERROR_TOLERANCE
        elif before and _is_rounding(before, level):
            self.end = StopReason.NO_GAIN


def _is_rounding(before: Approximation, level: Approximation) -> bool:
    """Return whether the residual has stopped falling because of rounding errors."""
    if level.residual < NEAR_ROUNDING:
        return level.residual > before.residual / 2
    return level.estimate < PRECISE and level.residual > 0.9 * before.residual


def _remainder(earlier: float, change: float) -> float:
    """Return the sum of all later changes, as a geometric series whose ratio is at least 1/2."""
    if change >= earlier:
        return inf
    ratio = max(change / earlier, 1 / 2)
    return max(change, earlier / 10) * ratio / (1 - ratio)
