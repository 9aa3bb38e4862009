"""Integrals that need no training: those of known formulas, and the size of a region."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from heapq import heapify, heappop, heappush
from itertools import count, pairwise, product

import numpy as np
from sympy import Expr

from pinnsweep.formulas.tape import evaluate
from pinnsweep.geometry.cubature import tiles
from pinnsweep.geometry.domain import Domain
from pinnsweep.geometry.exact.plane import distinct
from pinnsweep.geometry.quadrature import Locus
from pinnsweep.support.errors import InputError

MOST_AXES = 3  # of a region that is integrated over
CELLS = 2**18  # of the grid on which a region's pieces are counted
LEAST_PIECE = 2e-4  # of the region: a smaller connected component is ignored
PIECES = 64  # into which a range is cut at first, so that a narrow peak is seen
BOXES = {2: 3000, 3: 300}  # at most, in the adaptive integral over a cut box
Estimate = tuple[float, float, float]  # an integral, its error, and that of the absolute value


def integrate_known(
    formula: Expr, ranges: Mapping[str, tuple[float, float]], within: Domain | None = None
) -> float:
    """Return the integral of a formula of these variables alone, over a box or a region of it."""
    ends = np.array(list(ranges.values())).T
    domain = within or Domain(tuple(ranges), *ends)
    axes = [domain.names.index(name) for name in ranges]
    domain = _shaped_by(domain, axes)
    low, high = domain.centre, domain.centre
    low[axes], high[axes] = ends
    breaks = domain.switches(formula)
    edges = domain.edges(breaks)
    if any(len(edge.axes) > 1 for edge in edges):
        value, error, size = _over_cut_box(formula, Locus(domain), low, high, breaks)
    else:
        roots = ([x for e in edges if axis in e.axes for x in e.roots(low, axis)] for axis in axes)
        ticks = map(distinct, ends[0], roots, ends[1], domain.slack[axes])
        value, error, size = totals = np.zeros(3)
        for start, end in map(np.transpose, product(*map(pairwise, ticks))):
            low[axes] = (start + end) / 2
            if domain.in_shapes(low):
                value, error, size = totals = totals + _over_box(formula, [*ranges], start, end)
    if not error <= 1e-7 * size:
        raise InputError(
            "quadrature does not settle on a finite value for this integral. Check the integrand "
            "for poles, or give the value as a constant."
        )
    return float(value)


def _over_box(formula: Expr, names: list[str], low: np.ndarray, high: np.ndarray) -> Estimate:
    from scipy.integrate import cubature, quad

    def integrand(x: np.ndarray) -> np.ndarray:
        return evaluate(formula, dict(zip(names, x.T, strict=True)))

    spread = np.random.default_rng(0).uniform(low, high, (4096, len(low)))
    size = abs(integrand(spread)).mean() * np.prod(high - low)
    if not np.isfinite(size):
        return np.nan, np.nan, np.nan
    if len(low) == 1:
        cuts = np.linspace(low[0], high[0], PIECES + 1)[1:-1]
        options = {"epsabs": 1e-13 * size, "epsrel": 1e-12, "limit": 1000, "full_output": True}
        value, error, *_ = quad(
            lambda x: integrand(np.array([[x]]))[0], low[0], high[0], points=cuts, **options
        )
        return value, error, size
    rule, most = ("gk21", 200) if len(low) <= 3 else ("genz-malik", 2 ** (12 - len(low)))
    found = cubature(
        integrand, low, high, rule=rule, rtol=1e-10, atol=1e-11 * size, max_subdivisions=most
    )
    return found.estimate, found.error, size


def _over_cut_box(
    formula: Expr, locus: Locus, low: np.ndarray, high: np.ndarray, breaks: Sequence[Expr]
) -> Estimate:
    """Integrate adaptively, always halving the box in which rules of two orders differ most."""
    domain, numbers = locus.domain, count()
    axes = int(np.count_nonzero(high > low))

    def measured(low: np.ndarray, high: np.ndarray) -> tuple:
        rough, fine = (
            np.concatenate(
                [[0], *(q.weights * evaluate(formula, domain.points(q.x)) for q in rules)]
            )
            for rules in (locus.quadrature(low, high, n, breaks) for n in (6, 9))
        )
        return -abs(fine.sum() - rough.sum()), next(numbers), fine.sum(), abs(fine).sum(), low, high

    heapify(boxes := [measured(*box) for box in tiles(low, high, 4 if axes == 2 else 1)])
    while True:
        error, _, value, size = np.sum([box[:4] for box in boxes], axis=0)
        done = not -error > (1e-10 if axes == 2 else 1e-7) * size
        if done or len(boxes) > BOXES.get(axes, 0):
            return value, -error, size
        *_, low, high = heappop(boxes)
        for half in tiles(low, high, 2):
            heappush(boxes, measured(*half))


def _shaped_by(domain: Domain, axes: Sequence[int]) -> Domain:
    """Return the domain with the entries of its region that depend on these axes alone."""
    names = [name for name, read in domain.region_axes().items() if read <= set(axes)]
    return replace(domain, region={name: domain.region[name] for name in names})


def is_connected(domain: Domain, axes: Sequence[int]) -> bool:
    """Return whether the region is connected on a grid, ignoring the specks that a cusp leaves."""
    from scipy.ndimage import label

    shape = [round(CELLS ** (1 / len(axes)))] * len(axes)
    unit = (np.indices(shape).reshape(len(axes), -1).T + 0.5) / shape
    x = np.tile(domain.centre, (len(unit), 1))
    x[:, axes] = domain.low[list(axes)] + 2 * domain.half[list(axes)] * unit
    kept = _shaped_by(domain, axes).in_shapes(x).reshape(shape)
    sizes = np.bincount(label(kept, np.ones([3] * len(axes)))[0].ravel())[1:]
    return bool((sizes > LEAST_PIECE * sizes.sum()).sum() <= 1)
