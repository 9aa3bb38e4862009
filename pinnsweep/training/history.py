"""Records a run's curves and layer statistics. Nothing here feeds back into training."""

from collections.abc import Callable, Mapping

import numpy as np

from pinnsweep.backends.objective import Objective
from pinnsweep.nets.probe import layer_name
from pinnsweep.optimizers.base import State
from pinnsweep.settings.schema import Stage
from pinnsweep.training.hook import Hook, Position

RECORDS = 20  # evenly spaced in each stage, after early ones at powers of two


class Recorder(Hook):
    """Keeps a table with a row for each step at which it acts, and the step in the first column."""

    timed = False

    def __init__(self, measure: Callable[[Position, np.ndarray], list[float]]) -> None:
        super().__init__()
        self.measure = measure

    def act(self, at: Position, w: np.ndarray) -> None:
        row = np.array([[at.step, *self.measure(at, w)]], float)
        rows = self.state.get("rows", row[:0])
        self.state["rows"] = np.concatenate([rows[rows[:, 0] < at.step], row])


class Curves(Recorder):
    """The loss, its terms and the error. Early records are denser, for log axes and short runs."""

    def __init__(
        self,
        objective: Objective,
        error: Callable[[np.ndarray], float | None],
        problem: str,
        open_ended: bool = False,
        further: Mapping[str, Callable[[np.ndarray], float]] | None = None,
    ) -> None:
        super().__init__(self._measure)
        self.state["problem"] = np.array(problem)
        self.objective, self.error, self.open_ended = objective, error, open_ended
        self.further = further or {}  # other curves, by name
        self.given = np.array([term.weight for term in objective.terms])

    def wait(self, at: Position, stage: Stage) -> int:
        gap, due = max(stage.steps // RECORDS, 1), 0
        if self.open_ended:  # it may end at any step, so record 8 times per doubling of the steps
            return -at.done % min(gap, 1 << max(at.done.bit_length() - 4, 0))
        while due < min(at.done, gap):
            due += max(due, 1)
        return due - at.done if at.done <= due < gap else -at.done % gap

    def _measure(self, at: Position, w: np.ndarray) -> list[float]:
        terms, error = self.objective.term_losses(w), self.error(w)
        others = [*terms, *(curve(w) for curve in self.further.values())]
        return [at.seconds, self.given @ terms, *others, np.nan if error is None else error]

    def restore(self, state: State) -> None:
        """Forget the errors so far, if the reference has changed since the checkpoint."""
        if "rows" in state and state["problem"] != self.state["problem"]:
            state["rows"][:, -1] = np.nan
        self.state = state | {"problem": self.state["problem"]}

    def arrays(self) -> dict[str, np.ndarray]:
        terms = [f"term.{term.name}" for term in self.objective.terms]
        names = ["step", "seconds", "loss", *terms, *self.further, "rel_l2"]
        columns = dict(zip(names, self.state["rows"].T, strict=True))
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
        units: Callable[[np.ndarray], Mapping[str, tuple[float, float]]],
        steps: int,
        brief: bool,
    ) -> None:
        super().__init__(self._measure)
        self.objective, self.units = objective, units
        self.steps = (steps,) if brief else (0, steps // 5, steps)
        self.unit_names: list[str] = []
        self.layers: dict[str, list[slice]] = {}
        for name, part in objective.layout.slices.items():
            self.layers.setdefault(layer_name(name), []).append(part)

    def wait(self, at: Position, stage: Stage) -> int:
        return min(due - at.step for due in self.steps if due >= at.step)

    def _measure(self, at: Position, w: np.ndarray) -> list[float]:
        squares = np.square(self.objective.loss_and_gradient(w)[1], dtype=float)
        norms = [sum(squares[p].sum() for p in parts) ** 0.5 for parts in self.layers.values()]
        units = self.units(w)
        self.unit_names = list(units)
        return [*norms, *(share for pair in units.values() for share in pair)]

    def arrays(self) -> dict[str, np.ndarray]:
        rows, end = self.state["rows"], 1 + len(self.layers)
        return {
            "layers.step": rows[:, 0].astype(int),
            "layers.name": np.array(list(self.layers), str),
            "layers.gradient": rows[:, 1:end],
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
