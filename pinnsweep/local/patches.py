"""The collocation points of the terms, box by box."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial

import numpy as np
from scipy.linalg import lapack

from pinnsweep.formulas.tape import Points
from pinnsweep.geometry.places import Place
from pinnsweep.geometry.quadrature import Quadrature
from pinnsweep.local.cubatures import Cubatures
from pinnsweep.local.equations import Formulation, Terms
from pinnsweep.local.faces import balance
from pinnsweep.local.features import Features, exponents, gauss, legendre
from pinnsweep.local.partition import Box
from pinnsweep.local.subdomains import Subdomain, joined

INSIDE = 3.0  # the weight of an equation, relative to a condition
DEPENDENT = 1e-4  # a polynomial whose own part has a smaller mean square on a patch adds nothing
NUDGE = 1e-7  # a box is widened by this share, to include a slice that lies on its face

Owners = Mapping[int, Subdomain]  # by support


@dataclass(eq=False)
class Patch:
    """Some terms' points in one box, and the subdomains that give the outputs there."""

    terms: Terms
    box: Box
    owners: Owners
    x: np.ndarray
    normals: np.ndarray
    # Square roots of the weights, which are shares of the box's volume or section.
    roots: np.ndarray
    moments: np.ndarray  # [moments, points]: maps weighted residuals to the balance rows
    tables: dict[int, np.ndarray]  # by support: [points, terms.orders, basis functions]
    readings: Points | None = None  # all columns of the rows of data


class Placer:
    """Makes the patches of terms in a box, between two boxes, or at readings."""

    def __init__(self, equations: Formulation, features: Features, cubatures: Cubatures) -> None:
        self.equations, self.features, self.cubatures = equations, features, cubatures
        nodes, weights = gauss(features.points, features.inputs)
        self._roots = INSIDE * np.sqrt(weights)  # of every patch that fills an uncut box
        self._moments = _moments(nodes, self._roots, features.degree)

    def within(self, terms: Terms, box: Box, own: Owners) -> list[Patch] | None:
        """Return the terms' patches in a box, one for each direction that the boundary faces.

        Pieces that need a neighbour's outputs are left to `between`. Return None if the terms'
        place misses the box.
        """
        if not (pieces := self._pieces(terms, box, own)):
            return None
        k, first = next(iter(own.items()))
        if pieces[0] is first.rule and first.is_uncut and len(self.equations.supports) == 1:
            tables = {k: first.table(first.rule.x, terms.orders)}
            return [Patch(terms, box, own, *first.rule[:2], self._roots, self._moments, tables)]
        sides: dict[tuple[int, bool], list[Quadrature]] = {}
        for piece in pieces:
            needed = self._needed(terms, piece)
            if terms.has_volume or all(k in own and own[k].holds(piece.x) for k in needed):
                facing = piece.normals.sum(axis=0)
                axis = int(abs(facing).argmax())
                sides.setdefault((axis, facing[axis] > 0), []).append(piece)
        found = []
        for side in sides.values():
            owners = {k: own[k] for k in self._needed(terms, joined(side)) if k in own}
            found += (
                [self._patch(terms, box, owners, side)] if owners or not terms.derivatives else []
            )
        return found

    def tables(self, terms: Terms, own: Owners) -> Iterator[Callable[[], object]]:
        """Yield tasks, for any thread, that cache the largest tables that `within` will need."""
        for k, each in own.items():
            if self._fills(terms, k) and not each.is_uncut:
                yield partial(each.table, each.rule.x, terms.orders)

    def between(
        self, terms: Terms, axis: int, boxes: tuple[Box, Box], sides: tuple[Owners, Owners]
    ) -> Iterator[Patch]:
        """Yield the patch of terms that join different supports on the face between two boxes."""
        (a, b), position = boxes, boxes[0].high[axis]
        low, high = np.maximum(a.low, b.low), np.minimum(a.high, b.high)
        reach = min(a.sides[axis], b.sides[axis]) / 4
        low[axis], high[axis] = position - reach, position + reach
        assert isinstance(terms.source, Place)
        for piece in self.cubatures.of(terms.source, low, high):
            if abs(piece.x[:, axis] - position).max() <= 2 * self.equations.domain.slack[axis]:
                near = [{k: s for k, s in side.items() if s.holds(piece.x)} for side in sides]
                needed = set(self._needed(terms, piece))
                if needed <= {*near[0], *near[1]} and not any(needed <= set(n) for n in near):
                    owners = {k: s for k, s in (near[1] | near[0]).items() if k in needed}
                    smaller = Box(a.low, a.low + np.minimum(a.sides, b.sides), a.path)
                    yield self._patch(terms, smaller, owners, [piece])

    def of_rows(self, terms: Terms, box: Box, owners: Owners, points: Points) -> Patch:
        """Return the patch of some readings. Each has the same weight, wherever it lies."""
        x = self.equations.domain.array(points)
        tables = {k: each.table(x, terms.orders, often=False) for k, each in owners.items()}
        moments = np.zeros((0, len(x)))
        return Patch(terms, box, owners, x, 0 * x, np.ones(len(x)), moments, tables, points)

    def _pieces(self, terms: Terms, box: Box, own: Owners) -> Sequence[Quadrature]:
        """Return the smooth pieces of the terms' place in a box."""
        assert isinstance(terms.source, Place)
        low, high = box.low.copy(), box.high.copy()
        if terms.slice_at:
            axis, position = terms.slice_at
            if not low[axis] <= position <= high[axis]:
                return []
            low[axis] = high[axis] = position
        else:
            for k in range(len(self.equations.supports)):
                if self._fills(terms, k):
                    return [own[k].rule] if k in own else []
        for axis, value in terms.pinned:
            low[axis] -= NUDGE * box.sides[axis]
            high[axis] += NUDGE * box.sides[axis]
            if not low[axis] <= value <= high[axis]:
                return []
        return self.cubatures.of(terms.source, low, high, terms.breaks)

    def _fills(self, terms: Terms, support: int) -> bool:
        """Return whether the terms stand at the very points of a support's subdomains."""
        is_whole = not (terms.breaks or terms.slice_at)
        return is_whole and terms.source is self.equations.supports[support].place

    def _needed(self, terms: Terms, piece: Quadrature) -> list[int]:
        """Return the supports on whose outputs the terms depend, somewhere on this piece."""
        homes = [self.equations.homes[output][0] for output, _ in terms.derivatives]
        if len(set(homes)) > 1:
            state = dict(zip(terms.variables, 0.3 + np.arange(len(terms.variables)), strict=True))
            slopes = terms.tapes[1](terms.columns(self.equations.points(*piece[:2])) | state)
            used = (v for (_, v), slope in zip(terms.slopes, slopes, strict=True) if np.any(slope))
            homes = [homes[variable] for variable in used if variable < len(homes)] or homes
        return sorted(set(homes))

    def _patch(self, terms: Terms, box: Box, owners: Owners, pieces: list[Quadrature]) -> Patch:
        whole = joined(pieces)
        shares = np.concatenate([piece.weights / _section(piece, box) for piece in pieces])
        roots = np.sqrt(shares) * (INSIDE if terms.has_volume else 1)
        tables = {k: each.table(whole.x, terms.orders) for k, each in owners.items()}
        own = next(iter(owners.values())).local(whole.x) if owners else 0 * whole.x
        moments = _moments(own, roots, self.features.degree)
        return Patch(terms, box, owners, whole.x, whole.normals, roots, moments, tables)


def _section(piece: Quadrature, box: Box) -> float:
    """Return the measure that a flat piece would have if it crossed the whole box."""
    if piece.normals[0].any():
        return box.volume * float((abs(piece.normals) @ (1 / box.sides)).sum()) / len(piece.x)
    return float(box.sides[np.ptp(piece.x, axis=0) > 0].prod())


def _moments(x: np.ndarray, roots: np.ndarray, of_features: int) -> np.ndarray:
    return _polynomials(x.tobytes(), roots.astype(np.float32).tobytes(), of_features) * roots


@lru_cache(maxsize=256)
def _polynomials(points: bytes, roots: bytes, of_features: int) -> np.ndarray:
    """Return the polynomials that are orthonormal on a patch, as rows, each times its `balance`.

    A polynomial fades out if it nearly depends on earlier ones there, as some do on any flat patch.
    """
    root = np.frombuffer(roots, np.float32).astype(float)
    x = np.frombuffer(points).reshape(len(root), -1)
    x, weights = x - x.sum(axis=0) / len(x), _balances(of_features)
    values = legendre(x / (abs(x).max() or 1), len(weights) - 1)
    gram = (values * root**2) @ values.T
    gram.flat[:: len(gram) + 1] += DEPENDENT * gram[0, 0]
    found = lapack.dtrtri(lapack.dpotrf(gram, lower=True)[0], lower=True)[0] @ values
    scaled = weights[exponents(x.shape[1], len(weights) - 1).sum(axis=1), None] * found
    return scaled[found**2 @ root**2 > 0.01]


@cache
def _balances(of_features: int) -> np.ndarray:
    """Return the `balance` of each degree that has balance rows."""
    weights = np.array([balance(degree, of_features) for degree in range(of_features)])
    return weights[weights > 1]
