"""Seeks the most amplified change among products of one function of each coordinate.

What a missing condition leaves free is such a product wherever variables separate: a sine across
each pair of walls, times an exponential. In ten coordinates its total degree is far beyond any
basis, but its factors have few coefficients, and the Levenberg-Marquardt method finds them.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from pinnsweep.problem import windows
from pinnsweep.problem.terms import Derivative
from pinnsweep.scoring.polynomials import functions_along
from pinnsweep.scoring.sensitivity import Sensitivity, Slopes
from pinnsweep.scoring.specimen import Specimen
from pinnsweep.scoring.verdict import INSTANT, Probe, Spot

DEGREES = (2, 4, 8, 12, 16, 20)  # of the factors, in turn
COARSE = 10  # the degree with which the last is compared
RATE = 2.5  # the Laplace variable, times half the span: any value that is no eigenvalue would do
STEPS, TRIES = 15, 8  # at each degree, and for each step
# A product is large on few of the points, and could fit them alone. So each row is divided by the
# factors wherever their squares exceed this share of their mean. A change that no residual sees is
# still one.
ENVELOPE = 0.1
OUTLIERS = 8  # a change is measured on new points, and without so many of its largest values


class _Rows:
    """The response of some formulas to factors, which are [outputs, axes, coefficients]."""

    def __init__(self, specimen: Specimen, formulas: Sequence[Slopes]) -> None:
        inputs = np.vstack([each.inputs for each in formulas])
        ends = np.cumsum([0, *(len(each.inputs) for each in formulas)])
        self._count, self._axes = inputs.shape[0], range(inputs.shape[1])
        self._terms = [
            (slice(*ends[k : k + 2]), output, orders, slope)
            for k, each in enumerate(formulas)
            for (output, orders), slope in each.derivatives.items()
        ]
        wanted = {pair for _, _, orders, _ in self._terms for pair in enumerate(orders)}
        self._tables = {
            (axis, order): functions_along(specimen.problem, axis, inputs, order, DEGREES[-1])
            for axis, order in wanted | {(axis, 0) for axis in self._axes}
        }

    def weights(self, factors: np.ndarray) -> np.ndarray:
        each = (self._tables[axis, 0] @ factors[:, axis].T for axis in self._axes)
        return np.prod([(values**2).sum(axis=1) + ENVELOPE for values in each], axis=0) ** -0.5

    def values(self, factors: np.ndarray) -> np.ndarray:
        found, along = np.zeros(self._count), self._along(factors)
        for rows, output, orders, slope in self._terms:
            found[rows] += slope * np.prod([along[k][output, rows] for k in enumerate(orders)], 0)
        return found

    def jacobian(self, factors: np.ndarray, varied: np.ndarray) -> np.ndarray:
        """Return the derivative by the coefficients that the mask selects."""
        along = self._along(factors)
        cofactors = {key: np.zeros((self._count, len(factors))) for key in self._tables}
        for rows, output, orders, slope in self._terms:
            own = [along[key][output, rows] for key in enumerate(orders)]
            for axis, order in enumerate(orders):
                others = np.prod([slope, *own[:axis], *own[axis + 1 :]], axis=0)
                cofactors[axis, order][rows, output] += others
        found = np.zeros((self._count, *factors.shape))
        for (axis, order), table in self._tables.items():
            found[:, :, axis] += cofactors[axis, order][:, :, None] * table[:, None]
        return found[:, varied]

    def _along(self, factors: np.ndarray) -> dict[tuple[int, int], np.ndarray]:
        return {key: factors[:, key[0]] @ table.T for key, table in self._tables.items()}


def separable_probes(specimen: Specimen) -> Iterator[Probe]:
    """Yield a probe of the whole problem, or two of one that evolves. Unknowns stay fixed.

    Over a long span, a growing solution would look undetermined. So the initial conditions are
    tested with the evolution slowed down, and the others on its Laplace transform.
    """
    problem, blocks = specimen.problem, list(Sensitivity(specimen).blocks())
    model, time = problem.model, problem.model.domain.time
    if time is None or (windows.obstacle(model) and not windows.is_unstarted(model)):
        yield _probe(specimen, [block.slopes for block in blocks], specimen.fixed)
        return
    slowed = [_slowed(block.slopes, time) for block in blocks]
    amplifications, (name, point) = _probe(specimen, slowed, specimen.fixed)
    yield Probe(amplifications, Spot(name, point | {"t": model.domain.bounds["t"][0]}))
    rate = RATE * problem.readout.lengths[time] / model.domain.half[time]
    lasting = (block.slopes for block in blocks if time not in dict(block.rule.where.at))
    rules = [_transformed(slopes, time, rate) for slopes in lasting]
    yield _probe(specimen, rules, [*specimen.fixed, time])


def _slowed(slopes: Slopes, time: int) -> Slopes:
    """Return the slopes for a span that is only an instant of the real one."""
    highest = max((d.orders[time] for d in slopes.derivatives), default=0)
    each = {d: s * INSTANT ** (highest - d.orders[time]) for d, s in slopes.derivatives.items()}
    return slopes._replace(derivatives=each)


def _transformed(slopes: Slopes, time: int, rate: float) -> Slopes:
    """Return the slopes for a change that grows exponentially, at this rate."""
    each: dict[Derivative, np.ndarray] = {}
    for (output, orders), slope in slopes.derivatives.items():
        steady = Derivative(output, (*orders[:time], 0, *orders[time + 1 :]))
        each[steady] = slope * rate ** orders[time] + each.get(steady, 0)
    return slopes._replace(derivatives=each)


def _probe(specimen: Specimen, rules: Sequence[Slopes], constant: Sequence[int]) -> Probe:
    """Return the amplification at two degrees, of products that are `constant` along some axes.

    The lower degree is fitted last, from the best product, so that a search which was slow to find
    a mode is not taken for an amplification that grows with the degree.
    """
    problem, sensitivity = specimen.problem, Sensitivity(specimen)
    names = [name for name in problem.model.own_fields if name in specimen.formulas]
    shares = {k: 1 / specimen.variation(k) / len(specimen.values[k]) ** 0.5 for k in names}
    fields = [
        sensitivity.slopes(specimen.formulas[k], specimen.states[k], shares[k]) for k in names
    ]
    fitted, new = (
        [_Rows(specimen, [_half(slopes, side) for slopes in each]) for each in (rules, fields)]
        for side in (0, 1)
    )
    axes, degrees = range(len(problem.coordinates)), np.arange(DEGREES[-1] + 1)
    is_read = np.array([[k in own and k not in constant for k in axes] for own in problem.reads])
    factors, found = np.ones((*is_read.shape, 1)) * (degrees == 0), {}
    for degree in (*DEGREES, COARSE):
        varied = degrees <= degree * is_read[..., None]
        factors = _fitted(fitted[0], fitted[1], _normalised(factors * varied), varied)
        found[degree] = _amplification(new[0], new[1], factors), factors
    coarse = max(found[degree][0] for degree in found if degree <= COARSE)
    largest, factors = max(found.values(), key=lambda pair: pair[0])
    changes = (abs(_Rows(specimen, [each]).values(factors)) for each in fields)
    name, sizes = max(zip(names, changes, strict=True), key=lambda pair: pair[1] @ pair[1])
    point = specimen.spot(name, specimen.states[name], sizes).point
    varying = {x: at for x, at in point.items() if problem.coordinates.index(x) not in constant}
    return Probe([coarse, largest], Spot(name, varying))


def _half(slopes: Slopes, side: int) -> Slopes:
    """Return the first or the second half of the points. A few points are not divided."""
    half = len(slopes.inputs) // 2 if len(slopes.inputs) > 10 * OUTLIERS else 0
    rows = slice(half, None) if side else slice(half or None)
    return Slopes(slopes.inputs[rows], {d: s[rows] for d, s in slopes.derivatives.items()}, {})


def _normalised(factors: np.ndarray) -> np.ndarray:
    """Scale the factors of each axis so that their mean squares sum to about 1."""
    squares = factors**2 @ (1 / (2 * np.arange(factors.shape[2]) + 1))
    return factors / np.sqrt(squares.sum(axis=0))[:, None]


def _fitted(rules: _Rows, fields: _Rows, factors: np.ndarray, varied: np.ndarray) -> np.ndarray:
    """Return factors whose residuals are least, for the size of their change in the fields."""
    damping = 0.01
    for _ in range(STEPS):
        weights = [rows.weights(factors) for rows in (rules, fields)]
        pairs = list(zip(weights, (rules, fields), strict=True))
        residual, change = (w * rows.values(factors) for w, rows in pairs)
        slopes, response = (w[:, None] * rows.jacobian(factors, varied) for w, rows in pairs)
        if not (cost := residual @ residual) or not (size := change @ change):
            break
        slopes -= np.outer(residual, change @ response / size)
        norms = np.linalg.norm(response, axis=0)
        norms = np.where(norms > 0, norms, size**0.5)
        r = np.asarray(np.linalg.qr(np.column_stack([slopes / norms, residual]), mode="r"))
        left_vectors, sizes, right_vectors = np.linalg.svd(r[:, :-1], full_matrices=False)
        parts = sizes * (r[:, -1] @ left_vectors)
        for _ in range(TRIES):
            step = parts / (sizes**2 + damping * cost / size) @ right_vectors
            trial = factors.copy()
            trial[varied] -= step / norms
            left, moved = (w * rows.values(trial) for w, rows in pairs)
            if (ratio := (left @ left) / cost * size / (moved @ moved)) < 1:
                factors, damping = _normalised(trial), damping / 3
                break
            damping *= 5
        if not ratio < 0.99:
            break
    return factors


def _amplification(rules: _Rows, fields: _Rows, factors: np.ndarray) -> float:
    """Return the larger of the amplifications with and without the rows' weights."""
    residual, change = (abs(rows.values(factors)) for rows in (rules, fields))
    weighted = rules.weights(factors) * residual, fields.weights(factors) * change
    found = 1.0e-12
    for left, moved in ((residual, change), weighted):
        size = float(np.linalg.norm(np.sort(moved)[:-OUTLIERS]))
        found = max(found, size / max(float(np.linalg.norm(left)), 1e-12 * size, 1e-300))
    return found
