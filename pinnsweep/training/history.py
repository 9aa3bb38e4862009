"""Records a run's curves and layer statistics. Nothing here feeds back into training."""

from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from pinnsweep.backends.objective import Objective
from pinnsweep.nets.probe import layer_name
from pinnsweep.optimizers.base import State
from pinnsweep.settings.schema import Stage
from pinnsweep.training.hook import Hook, Position

RECORDS = 20  # evenly spaced in each stage, after early ones at powers of two
BATCH_NUMBERS = 2**17  # about the most weights and residuals that are measured together


class Recorder(Hook):
    """Keeps a table with a row for each step at which it acts: the step, the seconds, and more.

    While the objective `is_steady`, so that its loss depends on the weights alone, it only copies
    them. It measures many copies later, which is quicker than one at a time.
    """

    timed = False

    def __init__(self, objective: Objective, is_steady: bool) -> None:
        super().__init__()
        self.objective, self.is_steady = objective, is_steady
        self.rows: dict[int, list[float]] = {}  # by step
        self._waiting: dict[int, np.ndarray] = {}

    @abstractmethod
    def measure(self, weights: np.ndarray) -> Sequence[list[float]]:
        """Return the rest of the table's row for each row of weights."""

    def act(self, at: Position, w: np.ndarray) -> None:
        self.rows[at.step], self._waiting[at.step] = [at.step, at.seconds], w.copy()
        numbers = len(self._waiting) * (len(w) + sum(self.objective.counts))
        if not self.is_steady or numbers > BATCH_NUMBERS:
            self.catch_up()

    def catch_up(self) -> None:
        waiting, self._waiting = self._waiting, {}
        if waiting:
            for step, row in zip(waiting, self.measure(np.array([*waiting.values()])), strict=True):
                self.rows[step] += row

    def table(self) -> np.ndarray:
        self.catch_up()
        return np.array([*self.rows.values()], float)

    def snapshot(self) -> State:
        return self.state | {"rows": self.table()}

    def restore(self, state: State) -> None:
        self.rows = {int(row[0]): row for row in state["rows"].tolist()}


class Curves(Recorder):
    """The loss, its terms and the error. Early records are denser, for log axes and short runs."""

    def __init__(
        self,
        objective: Objective,
        is_steady: bool,
        errors: Callable[[np.ndarray], np.ndarray],
        problem: str,
        open_ended: bool = False,
        further: Mapping[str, Callable[[np.ndarray], float]] | None = None,
    ) -> None:
        super().__init__(objective, is_steady)
        self.state["problem"] = np.array(problem)
        self.errors, self.open_ended = errors, open_ended
        self.further = further or {}  # other curves, by name
        self.given = np.array([term.weight for term in objective.terms])

    def wait(self, at: Position, stage: Stage) -> int:
        gap = max(stage.steps // RECORDS, 1)
        if self.open_ended:  # it may end at any step, so record 8 times per doubling of the steps
            return -at.done % min(gap, 1 << max(at.done.bit_length() - 4, 0))
        due = at.done and 1 << (at.done - 1).bit_length()
        return due - at.done if due < gap else -at.done % gap

    def measure(self, weights: np.ndarray) -> list[list[float]]:
        terms = self.objective.term_losses(weights)
        losses = [self.given.dot(own) for own in terms.T.copy()]
        others = ([curve(w) for w in weights] for curve in self.further.values())
        return np.transpose([losses, *terms, *others, self.errors(weights)]).tolist()

    def restore(self, state: State) -> None:
        """Forget the errors so far, if the reference has changed since the checkpoint."""
        super().restore(state)
        for row in self.rows.values() if state["problem"] != self.state["problem"] else ():
            row[-1] = np.nan

    def arrays(self) -> dict[str, np.ndarray]:
        terms = [f"term.{term.name}" for term in self.objective.terms]
        names = ["step", "seconds", "loss", *terms, *self.further, "rel_l2"]
        columns = dict(zip(names, self.table().T, strict=True))
        if np.isnan(columns["rel_l2"]).all():
            del columns["rel_l2"]
        return columns | {"step": columns["step"].astype(int)}


class Probes(Recorder):
    """Each layer's gradient norm and each activation's idle units, at a few steps.

    A run that is `brief` is probed only at its end.
    """

    def __init__(
        self,
        objective: Objective,
        is_steady: bool,
        units: Callable[[np.ndarray], Mapping[str, np.ndarray]],
        steps: int,
        brief: bool,
    ) -> None:
        super().__init__(objective, is_steady)
        self.units = units
        self.steps = (steps,) if brief else (0, steps // 5, steps)
        self.unit_names: list[str] = []
        self.layers: dict[str, list[slice]] = {}
        for name, part in objective.layout.slices.items():
            self.layers.setdefault(layer_name(name), []).append(part)

    def wait(self, at: Position, stage: Stage) -> int:
        return self.steps[bisect_left(self.steps, at.step)] - at.step

    def measure(self, weights: np.ndarray) -> list[list[float]]:
        squares = np.square([self.objective.loss_and_gradient(w)[1] for w in weights], dtype=float)
        norms = [sum(squares[:, p].sum(axis=1) for p in own) ** 0.5 for own in self.layers.values()]
        units = self.units(weights)
        self.unit_names = list(units)
        return np.column_stack([*norms, *units.values()]).tolist()

    def arrays(self) -> dict[str, np.ndarray]:
        rows, end = self.table(), 2 + len(self.layers)
        return {
            "layers.step": rows[:, 0].astype(int),
            "layers.name": np.array(list(self.layers), str),
            "layers.gradient": rows[:, 2:end],
            "units.name": np.array(self.unit_names, str),
            "units.saturated": rows[:, end::2],
            "units.dead": rows[:, end + 1 :: 2],
        }


def joined(earlier: State, later: State, steps: int, seconds: float) -> State:
    """Return two attempts' curves end to end, with the later one's probes.

    The later attempt began after `steps` steps and `seconds` seconds. Only curves that the earlier
    one has are kept.
    """
    if not earlier:
        return later
    shifts = {"step": steps, "layers.step": steps, "seconds": seconds}
    later = later | {key: later[key] + shift for key, shift in shifts.items()}
    probes = {key: array for key, array in later.items() if key.startswith(("layers.", "units."))}
    missing = np.full(len(later["step"]), np.nan)
    curves = (key for key in earlier if key not in probes)
    return {key: np.concatenate([earlier[key], later.get(key, missing)]) for key in curves} | probes
