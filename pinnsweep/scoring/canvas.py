"""The grid on which a solution is pictured, with the reference where that is known on it."""

import numpy as np

from pinnsweep.formulas.tape import Points, count, evaluate, join, select
from pinnsweep.problem.likelihoods import measured
from pinnsweep.problem.model import Model, Rows
from pinnsweep.problem.validation import holds
from pinnsweep.scoring.truth import Truth, mesh

SIDES = {1: 257, 2: 65}  # points along each axis
MARKERS = 400  # measurements of one quantity
VARIED = 2  # parameters whose two ends are pictured too
COARSEST = 16  # a reference table's own grid is used if it has so many along each


class Canvas:
    """A grid over the first two coordinates, with any others held at mid-range.

    It is repeated for a few `cases`, which are values of the parameters. The first is mid-range.
    """

    def __init__(self, model: Model, truth: Truth, names: tuple[str, ...]) -> None:
        domain = model.domain
        shown = domain.names[: min(2, len(domain.names) - len(domain.parameters))]
        own = _own_grid(truth) if shown == domain.names and truth.table else None
        if own is None:
            self.axes = {x: np.linspace(*domain.bounds[x], SIDES[len(shown)]) for x in shown}
        else:
            self.axes = own[0]
        held = dict(zip(domain.names[len(shown) :], domain.centre[len(shown) :], strict=True))
        middle = {domain.names[axis]: domain.centre[axis] for axis in domain.parameters}
        ends = [{name: end} for name in list(middle)[:VARIED] for end in domain.bounds[name]]
        self._cases = [middle | change for change in ({}, *ends)]
        slices = ({x: np.array([v]) for x, v in (held | case).items()} for case in self._cases)
        self.points = join([mesh(self.axes | each) for each in slices])
        self._masks = {name: holds(name, self.points, model) for name in names}
        known = {name: evaluate(formula, self.points) for name, formula in truth.formulas.items()}
        known |= {} if own is None else select(truth.table, own[1])
        self._fixed = {
            "axes": np.array(shown),
            "held": np.array(_spell({x: v for x, v in held.items() if x not in middle})),
            **{f"axis.{name}": axis for name, axis in self.axes.items()},
            **self._layers("reference", known),
        } | (_measurements(model) if shown == domain.names else {})
        if middle:
            self._fixed["cases"] = np.array([_spell(case) for case in self._cases])

    def paint(self, quantities: Points) -> dict[str, np.ndarray]:
        """Return the arrays that picture a solution, given every quantity at `points`."""
        return self._fixed | self._layers("field", quantities)

    def _layers(self, kind: str, quantities: Points) -> dict[str, np.ndarray]:
        layers = {}
        for name, values in quantities.items():
            shown = np.where(self._masks[name] & np.isfinite(values), values, np.nan)
            for case, grid in enumerate(shown.reshape(-1, *map(len, self.axes.values()))):
                layers[f"case{case}." * bool(case) + f"{kind}.{name}"] = grid
        return layers


def _spell(position: dict[str, float]) -> str:
    return ", ".join(f"{name} = {value:g}" for name, value in position.items())


def _measurements(model: Model) -> dict[str, np.ndarray]:
    """Return rows of coordinates and a value, for each quantity that is trained on data."""
    tables: dict[str, list[np.ndarray]] = {}
    for rule in model.rules:
        if isinstance(rule.source, Rows):
            rows, quantity = rule.source.training, rule.likelihood.quantity
            table = np.column_stack([model.domain.array(rows), rows[measured(quantity).name]])
            tables.setdefault(f"data.{quantity}", []).append(table)
    joined = {name: np.vstack(parts) for name, parts in tables.items()}
    return {name: table[_spread(len(table), MARKERS)] for name, table in joined.items()}


def _spread(length: int, most: int) -> np.ndarray:
    return np.linspace(0, length - 1, min(length, most)).round().astype(int)


def _own_grid(truth: Truth) -> tuple[Points, np.ndarray] | None:
    """Return the thinned axes and each node's row, if the table's rows fill a grid."""
    axes = {name: np.unique(column) for name, column in truth.points.items()}
    shape = [len(axis) for axis in axes.values()]
    if np.prod(shape) != count(truth.points) or min(shape) < COARSEST:
        return None
    rows = np.full(shape, -1)
    nodes = tuple(np.searchsorted(axis, truth.points[name]) for name, axis in axes.items())
    rows[nodes] = np.arange(rows.size)
    if (rows < 0).any():
        return None
    kept = [_spread(side, 2 * SIDES[len(shape)]) for side in shape]
    thinned = {name: axis[index] for (name, axis), index in zip(axes.items(), kept, strict=True)}
    return thinned, rows[np.ix_(*kept)].ravel()
