"""Findings from a problem's linearisation in one global basis, which works in any dimension.

Let J = QR be the Jacobian of the scaled residuals r, and F that of the fields. The amplification is
the norm of F R^-1, and the Gauss-Newton step is -F R^-1 Q^T r. The leading columns give the same
for a coarser basis.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg
from sympy import Expr

from pinnsweep.formulas.calculus import partial, symbols_in
from pinnsweep.formulas.tape import Points, count, evaluate
from pinnsweep.geometry.samplers import sobol
from pinnsweep.problem.lowering import Bundle
from pinnsweep.problem.model import Rows, Rule
from pinnsweep.problem.terms import Derivative
from pinnsweep.problem.validation import subsample
from pinnsweep.scoring.peaks import narrow_features, points_of
from pinnsweep.scoring.polynomials import Polynomials
from pinnsweep.scoring.specimen import KEY, Specimen
from pinnsweep.scoring.verdict import CONFLICT, GROWTH, Findings, Method, Spot

LEVELS = 5  # nested bases
RIDGE = 1e-12  # keeps R regular, and so bounds the amplification
BOXES = 100  # the net residual is taken on so many of the smallest boxes, and on as many others
ORDER = {1: 12, 2: 12, 3: 6}  # the order of their Gauss rules, by the number of coordinates
POWER_STEPS = 6
READINGS = 0.01  # the weight of readings relative to the equations, which must not bend to noise
SMOOTH = 0.9  # a residual is a conflict if a coarse basis represents this share of its square


class _Block(NamedTuple):
    """One rule's rows, scaled so that their squares sum to its mean square."""

    rule: Rule
    points: Points
    jacobian: np.ndarray
    residual: np.ndarray


class Linearisation:
    """The columns are the unknown constants, and then at most `functions` basis functions."""

    def __init__(self, specimen: Specimen, functions: int) -> None:
        self._specimen, self._problem = specimen, specimen.problem
        self._lowering = specimen.problem.validation.lowering
        self._basis = Polynomials(self._problem, functions)
        self._unknowns = len(self._problem.model.unknowns)  # unknown functions stay fixed
        self._size = self._unknowns + len(self._basis)
        self._usual: dict[Rule, float] = {}  # the mean size of each rule's parts

    def evidence(self, narrow: bool = True) -> Findings:
        """Return what the basis shows. The search for `narrow` features takes a while."""
        specimen, blocks = self._specimen, list(self._blocks())
        physics = [block for block in blocks if block.rule.kind != "data"]
        readings = [block for block in blocks if block.rule.kind == "data"]
        rows = (np.column_stack([block.jacobian, block.residual]) for block in physics)
        r = exact = _factor([*rows, RIDGE * np.eye(self._size, self._size + 1)])
        if readings:  # they constrain the solution, but their misfit may be noise
            r = _factor([r, *(np.pad(block.jacobian, [(0, 0), (0, 1)]) for block in readings)])
        jacobians = {k: self._jacobian(specimen.formulas[k], v) for k, v in specimen.states.items()}
        responses = {name: _over(jacobian, r) for name, jacobian in jacobians.items()}
        sizes = self._problem.automatic.sizes
        scaled = {
            name: matrix / specimen.variation(name) / len(matrix) ** 0.5
            for name, matrix in responses.items()
            if name in sizes
        }
        every = np.vstack(list(scaled.values()))
        levels = [(k, *_largest(every[:, :k])) for k in self._levels()]
        # Readings constrain only smooth changes, so the rougher levels are dropped.
        while readings and len(levels) > 2 and levels[-1][1] > GROWTH / 3 * levels[1][1]:
            levels.pop()
        k, _, mode = levels[-1]

        change = -linalg.solve_triangular(r[:k, :k], r[:k, -1], check_finite=False)
        left = [block.jacobian[:, :k] @ change + block.residual for block in physics]
        block, worst = max(zip(physics, left, strict=True), key=lambda pair: pair[1] @ pair[1])
        leftover = float(np.linalg.norm(np.concatenate(left)))
        is_conflict = leftover > CONFLICT and not readings
        is_conflict = is_conflict and sum(map(self._smooth, physics, left)) > SMOOTH * leftover**2
        spots = [(leftover, specimen.spot(block.rule.subject, block.points, abs(worst)))]
        missed, where = max([*spots, *(self._narrow() if narrow else ())], key=lambda pair: pair[0])
        noise = {}
        if readings:
            change, scatter = _fitted(exact[:k, [*range(k), -1]], readings)
            noise = {name: _norm(jacobian[:, :k] @ scatter) for name, jacobian in jacobians.items()}
        modes = {name: abs(matrix[:, :k] @ mode) for name, matrix in scaled.items()}
        name = max(modes, key=lambda name: modes[name] @ modes[name])
        free = specimen.spot(name, specimen.states[name], modes[name])
        return Findings(
            Method.GLOBAL,
            specimen.values,
            sizes,
            {name: jacobian[:, :k] @ change for name, jacobian in jacobians.items()},
            free=free,
            remedy=specimen.remedy(free),
            unresolved={
                name: missed * _largest(matrix[:, :k])[0] / len(matrix) ** 0.5
                for name, matrix in responses.items()
            },
            noise=noise,
            amplifications=[level[1] for level in levels[-2 if readings else -3 :]],
            residual=where,
            conflict=leftover * is_conflict,
        )

    def imbalance(self, centres: np.ndarray, halves: np.ndarray) -> tuple[float, Spot | None]:
        """Return the largest sum of a rule's absolute integrals over the boxes, and where.

        Local networks keep the residual's integral over each box at zero if they can. A conflict
        between the rules is pushed into ever smaller boxes, or spread over all of them. There it
        hardly moves the solution, but its integral stays. So all of the smallest boxes are summed,
        and a sample stands for the others.
        """
        specimen, domain = self._specimen, self._problem.model.domain
        lengths, worst, where = np.array(self._problem.readout.lengths), 0.0, None
        order = np.argsort(halves.prod(axis=1), kind="stable")
        stride = len(order) // BOXES + 1
        chosen = np.concatenate([order[:BOXES], order[BOXES::stride]])
        multiples = np.where(np.arange(len(chosen)) < BOXES, 1, stride)
        centres, halves = domain.centre + lengths * centres[chosen], lengths * halves[chosen]
        for bundle in self._problem.bundles:
            if isinstance(place := bundle.source, Rows):
                continue
            reach = halves * (1 if place.has_volume else 1 + 1e-7)
            boxes = zip(centres - reach, centres + reach, strict=True)
            rules = (place.quadrature(*box, ORDER[len(lengths)]) for box in boxes)
            found = [(k, piece) for k, pieces in enumerate(rules) for piece in pieces]
            if not found:
                continue
            points, weights = points_of(domain, [piece for _, piece in found])
            owners = np.concatenate([np.full(len(piece.x), k) for k, piece in found])
            weights /= sum(p.weights.sum() for p in place.quadrature(domain.low, domain.high, 3))
            state = specimen.state_of(bundle, points)
            for rule, formula, _ in self._terms(bundle, state):
                parts = np.nan_to_num(evaluate(formula, state)) * weights / self._usual[rule]
                nets = multiples * abs(np.bincount(owners, parts, len(centres)))
                if not rule.margins and nets.sum() > worst:
                    worst, where = (
                        float(nets.sum()),
                        specimen.spot(rule.subject, points, nets[owners]),
                    )
        return worst, where

    def _levels(self) -> list[int]:
        """Return the number of columns in each of the nested bases."""
        basis = self._basis
        degrees = {max(round(basis.degree * (i + 1) / LEVELS), 1) for i in range(LEVELS)}
        return [self._unknowns + int((basis.degrees <= d).sum()) for d in sorted(degrees)]

    def _blocks(self) -> Iterator[_Block]:
        inside = count(self._specimen.points)
        for bundle in self._problem.bundles:
            if isinstance(source := bundle.source, Rows):
                points = subsample(source.training, inside)
            else:
                number = inside // (1 if source.has_volume else 2 if source.dimensions > 1 else 8)
                points = source.draw(sobol, KEY, range(1), number)
            state = self._specimen.state_of(bundle, points)
            for rule, formula, weights in self._terms(bundle, state):
                weights /= count(points) ** 0.5
                jacobian = self._jacobian(formula, state) * weights[:, None]
                yield _Block(rule, points, jacobian, evaluate(formula, state) * weights)

    def _narrow(self) -> Iterator[tuple[float, Spot]]:
        """Yield what narrow features add to each rule's mean absolute residual, and where."""
        for bundle in self._problem.bundles:
            for points, shares in narrow_features(bundle):
                state = self._specimen.state_of(bundle, points)
                for rule, formula, weights in self._terms(bundle, state):
                    sizes = np.nan_to_num(abs(evaluate(formula, state)) * weights * shares)
                    yield float(sizes.sum()), self._specimen.spot(rule.subject, points, sizes)

    def _terms(self, bundle: Bundle, state: Points) -> Iterator[tuple[Rule, Expr, np.ndarray]]:
        """Yield each rule with its formula, and one over the size of its parts at each point."""
        for rule, term in zip(bundle.rules, bundle.group.terms, strict=True):
            if term.weight:
                parts = np.zeros(count(state))
                for derivative, slope in self._slopes(term.formula, state):
                    orders = 0 if isinstance(derivative, int) else derivative.orders
                    parts += abs(slope) * np.prod(self._basis.stretch**orders)
                usual = self._usual.setdefault(rule, parts.mean() or 1.0)
                yield rule, term.formula, 1 / np.maximum(parts, usual)

    def _jacobian(self, formula: Expr, state: Points) -> np.ndarray:
        """Return a lowered formula's derivative by each column."""
        inputs = self._lowering.inputs(state)
        jacobian = np.zeros((len(inputs), self._size), order="F")
        for derivative, slope in self._slopes(formula, state):
            if isinstance(derivative, int):
                jacobian[:, derivative] = slope
            else:
                own = self._unknowns + np.flatnonzero(self._basis.outputs == derivative.output)
                jacobian[:, own] += slope[:, None] * self._basis(inputs, derivative)
        return jacobian

    def _slopes(
        self, formula: Expr, state: Points
    ) -> Iterator[tuple[Derivative | int, np.ndarray]]:
        """Yield the formula's change as each derivative, and each unknown, varies by its size."""
        lowering = self._lowering
        for symbol in symbols_in(formula):
            if symbol in lowering.tail[: self._unknowns] or symbol in lowering.derivatives:
                slope = np.nan_to_num(evaluate(partial(formula, symbol), state), posinf=0, neginf=0)
                if derivative := lowering.derivatives.get(symbol):
                    yield derivative, slope * self._specimen.spreads[derivative.output]
                else:
                    column = lowering.tail.index(symbol)
                    yield column, slope * max(abs(self._specimen.tail[column]), 1)

    def _smooth(self, block: _Block, residual: np.ndarray) -> float:
        """Return the squared norm of a residual's projection onto a coarse basis.

        It is nearly zero for a residual that remains only because the basis is too coarse.
        """
        basis, output = self._basis, int(np.bincount(self._basis.outputs).argmax())
        inputs = self._lowering.inputs(block.points)
        functions = basis(inputs, Derivative(output, (0,) * inputs.shape[1]))
        coarse = functions[:, 3 * basis.degrees[basis.outputs == output] <= basis.degree]
        fitted = coarse @ np.linalg.lstsq(coarse, np.nan_to_num(residual), rcond=1e-8)[0]
        return float(fitted @ fitted)


def _fitted(physics: np.ndarray, readings: list[_Block]) -> tuple[np.ndarray, np.ndarray]:
    """Return the step that fits the readings as well as the physics allows.

    Also return a square root of its covariance, with each reading's misfit taken as its noise.
    """
    jacobian = READINGS * np.vstack([block.jacobian[:, : len(physics)] for block in readings])
    misfit = READINGS * np.concatenate([block.residual for block in readings])
    r = _factor([physics, np.column_stack([jacobian, misfit])])
    scatter = np.asarray(np.linalg.qr(_over(jacobian * misfit[:, None], r), mode="r")).T
    found = linalg.solve_triangular(r[:, :-1], np.column_stack([-r[:, -1], scatter]))
    return found[:, 0], found[:, 1:]


def _factor(rows: list[np.ndarray]) -> np.ndarray:
    """Return [R, Q^T r] from blocks of rows of [J, r], where J = QR."""
    stacked = np.nan_to_num(np.vstack(rows), copy=False)
    r = linalg.qr(stacked, overwrite_a=True, mode="raw", check_finite=False)[1]
    return r[: stacked.shape[1] - 1]


def _over(matrix: np.ndarray, r: np.ndarray) -> np.ndarray:
    """Return the matrix times the inverse of R, for a result of `_factor`."""
    return linalg.solve_triangular(r[:, :-1], matrix.T, "T", check_finite=False).T


def _norm(matrix: np.ndarray) -> float:
    """Return the root mean square of the rows' lengths."""
    return float(np.linalg.norm(matrix)) / len(matrix) ** 0.5


def _largest(matrix: np.ndarray) -> tuple[float, np.ndarray]:
    """Return about the largest singular value and its right vector, by the power method."""
    vector = np.linalg.norm(matrix, axis=0)
    for _ in range(POWER_STEPS):
        vector = (matrix @ vector) @ matrix
        vector /= np.linalg.norm(vector) or 1
    return float(np.linalg.norm(matrix @ vector)), vector
