"""Findings from a problem's linearisation in one global basis, which works in any dimension.

Let J = QR be the Jacobian of the scaled residuals r, and F that of the fields. The amplification is
the norm of F R^-1, and the Gauss-Newton step is -F R^-1 Q^T r. The leading columns give the same
for a coarser basis.
"""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from pinnsweep.formulas.tape import evaluate
from pinnsweep.problem.model import Rows
from pinnsweep.scoring.peaks import narrow_features, points_of
from pinnsweep.scoring.polynomials import Polynomials
from pinnsweep.scoring.sensitivity import RuleRows, Sensitivity, Slopes
from pinnsweep.scoring.specimen import Specimen
from pinnsweep.scoring.tangents import Tangents
from pinnsweep.scoring.verdict import CONFLICT, GROWTH, Findings, Method, Spot

RIDGE = 1e-12  # keeps R regular, and so bounds the amplification
ORDER = {1: 12, 2: 12, 3: 6}  # the order of a box's Gauss rule, by the number of coordinates
POWER_STEPS = 6
READINGS = 0.01  # the weight of readings relative to the equations, which must not bend to noise
SMOOTH = 0.9  # a residual is a conflict if a coarse basis represents this share of its square


class Linearisation:
    """The columns are the unknown constants, and then the functions of the basis."""

    def __init__(self, specimen: Specimen, basis: Polynomials | Tangents) -> None:
        self._specimen, self._problem, self._basis = specimen, specimen.problem, basis
        self._sensitivity = Sensitivity(specimen)
        self._unknowns = len(self._problem.model.unknowns)
        self._size = self._unknowns + self._basis.levels[-1]
        self._blocks = list(self._sensitivity.blocks())

    def evidence(self, narrow: bool = True) -> Findings:
        """Return what the basis shows. The search for `narrow` features takes a while."""
        specimen, slopes = self._specimen, self._sensitivity.slopes
        physics = [block for block in self._blocks if block.rule.kind != "data"]
        rows = list(map(self._rows, physics))
        readings = [self._rows(block) for block in self._blocks if block.rule.kind == "data"]
        r = exact = _factor([*rows, RIDGE * np.eye(self._size, self._size + 1)])
        if readings:  # they constrain the solution, but their misfit may be noise
            r = _factor([r, *(np.pad(each[:, :-1], [(0, 0), (0, 1)]) for each in readings)])
        jacobians = {
            name: self._jacobian(slopes(specimen.formulas[name], state))
            for name, state in specimen.states.items()
        }
        responses = {name: _over(jacobian, r) for name, jacobian in jacobians.items()}
        sizes = self._problem.automatic.sizes
        scaled = {
            name: matrix / specimen.variation(name) / len(matrix) ** 0.5
            for name, matrix in responses.items()
            if name in sizes
        }
        every = np.vstack(list(scaled.values()))
        columns = (self._unknowns + functions for functions in self._basis.levels)
        levels = [(k, *_largest(every[:, :k])) for k in columns]
        # Readings constrain only smooth changes, so the rougher levels are dropped.
        while readings and len(levels) > 2 and levels[-1][1] > GROWTH / 3 * levels[1][1]:
            levels.pop()
        k, _, mode = levels[-1]

        change = -linalg.solve_triangular(r[:k, :k], r[:k, -1], check_finite=False)
        left = [each[:, :k] @ change + each[:, -1] for each in rows]
        block, worst = max(zip(physics, left, strict=True), key=lambda pair: pair[1] @ pair[1])
        leftover = float(np.linalg.norm(np.concatenate(left)))
        is_conflict = leftover > CONFLICT and not readings
        is_conflict = is_conflict and sum(map(self._smooth, physics, left)) > SMOOTH * leftover**2
        spots = [(leftover, specimen.spot(block.rule.subject, block.points, abs(worst)))]
        missed, where = max([*spots, *(self._narrow() if narrow else ())], key=lambda pair: pair[0])
        noise = {}
        if readings:
            change, scatter = _fitted(exact[:k, [*range(k), -1]], np.vstack(readings))
            noise = {name: _norm(jacobian[:, :k] @ scatter) for name, jacobian in jacobians.items()}
        modes = {name: abs(matrix[:, :k] @ mode) for name, matrix in scaled.items()}
        name = max(modes, key=lambda name: modes[name] @ modes[name])
        free = specimen.spot(name, specimen.states[name], modes[name])
        return Findings(
            Method.TANGENT if isinstance(self._basis, Tangents) else Method.GLOBAL,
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

    def imbalance(
        self, centres: np.ndarray, halves: np.ndarray, most: int
    ) -> tuple[float, Spot | None]:
        """Return the largest sum of a rule's absolute integrals over the boxes, and where.

        Local networks keep the residual's integral over each box at zero if they can. A conflict
        between the rules is pushed into ever smaller boxes, or spread over all of them. There it
        hardly moves the solution, but its integral stays. So the `most` smallest boxes are
        summed, and a sample of as many stands for the others.
        """
        specimen, domain = self._specimen, self._problem.model.domain
        lengths, worst, where = np.array(self._problem.readout.lengths), 0.0, None
        order = np.argsort(halves.prod(axis=1), kind="stable")
        stride = len(order) // most + 1
        chosen = np.concatenate([order[:most], order[most::stride]])
        multiples = np.where(np.arange(len(chosen)) < most, 1, stride)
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
            for rule, formula, _ in self._sensitivity.terms(bundle, state):
                usual = self._sensitivity.usual[rule]
                parts = np.nan_to_num(evaluate(formula, state)) * weights / usual
                nets = multiples * abs(np.bincount(owners, parts, len(centres)))
                if not rule.margins and nets.sum() > worst:
                    worst, where = (
                        float(nets.sum()),
                        specimen.spot(rule.subject, points, nets[owners]),
                    )
        return worst, where

    def _narrow(self) -> Iterator[tuple[float, Spot]]:
        """Yield what narrow features add to each rule's mean absolute residual, and where."""
        for bundle in self._problem.bundles:
            for points, shares in narrow_features(bundle):
                state = self._specimen.state_of(bundle, points)
                for rule, formula, weights in self._sensitivity.terms(bundle, state):
                    sizes = np.nan_to_num(abs(evaluate(formula, state)) * weights * shares)
                    yield float(sizes.sum()), self._specimen.spot(rule.subject, points, sizes)

    def _rows(self, block: RuleRows) -> np.ndarray:
        """Return the block's rows of [J, r]."""
        return np.column_stack([self._jacobian(block.slopes), block.residual])

    def _jacobian(self, slopes: Slopes) -> np.ndarray:
        """Return a formula's derivative by each column."""
        jacobian = np.zeros((len(slopes.inputs), self._size), order="F")
        for column, slope in slopes.unknowns.items():
            jacobian[:, column] = slope
        jacobian[:, self._unknowns :] = self._basis(slopes.inputs, slopes.derivatives)
        return jacobian

    def _smooth(self, block: RuleRows, residual: np.ndarray) -> float:
        """Return the squared norm of a residual's projection onto a coarse basis.

        It is nearly zero for a residual that remains only because the basis is too coarse. A
        network's tangent space may lack even smooth functions, so it shows no conflict.
        """
        if isinstance(self._basis, Tangents):
            return 0.0
        coarse = self._basis.coarse(block.slopes.inputs)
        fitted = coarse @ np.linalg.lstsq(coarse, np.nan_to_num(residual), rcond=1e-8)[0]
        return float(fitted @ fitted)


def _fitted(physics: np.ndarray, readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the step that fits the readings as well as the physics allows.

    Also return a square root of its covariance, with each reading's misfit taken as its noise.
    """
    jacobian, misfit = READINGS * readings[:, : len(physics)], READINGS * readings[:, -1]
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
