"""Integrals that need no training: those of known formulas, and the size of a region."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from sympy import Expr

from pinnsweep.formulas.tape import evaluate
from pinnsweep.geometry.domain import Domain, bisect
from pinnsweep.support.errors import InputError

# By the number of coordinates that shape a region: the steps along a line, the first cells across
# the lines, and the error allowed in one cell, as a share of the box.
RESOLUTION = {1: (2**16, 0, 0.0), 2: (1024, 128, 1e-11), 3: (128, 12, 1e-6)}
CELLS = 2**18  # of the grid on which a region's pieces are counted
SPECK = 2e-4  # of the region: a smaller piece does not count
PIECES = 64  # into which a range is cut at first, so that a narrow peak is seen


def integrate_known(formula: Expr, ranges: Mapping[str, tuple[float, float]]) -> float:
    """Return the integral of a formula of these variables alone, over a box."""
    from scipy.integrate import cubature, quad

    def integrand(x: np.ndarray) -> np.ndarray:
        return evaluate(formula, dict(zip(ranges, x.T, strict=True)))

    low, high = np.array(list(ranges.values())).T
    spread = np.random.default_rng(0).uniform(low, high, (4096, len(low)))
    size = abs(integrand(spread)).mean() * np.prod(high - low)
    if not np.isfinite(size):
        value = error = np.nan
    elif len(low) == 1:
        cuts = np.linspace(low[0], high[0], PIECES + 1)[1:-1]
        options = {"epsabs": 1e-13 * size, "epsrel": 1e-12, "limit": 1000, "full_output": True}
        value, error, *_ = quad(
            lambda x: integrand(np.array([[x]]))[0], low[0], high[0], points=cuts, **options
        )
    else:
        rule, most = ("gk21", 200) if len(low) <= 3 else ("genz-malik", 2 ** (12 - len(low)))
        found = cubature(
            integrand, low, high, rule=rule, rtol=1e-10, atol=1e-11 * size, max_subdivisions=most
        )
        value, error = found.estimate, found.error
    if not error <= 1e-7 * size:
        raise InputError(
            "quadrature does not settle on a finite value for this integral. Check the integrand "
            "for poles, or give the value as a constant."
        )
    return float(value)


def region_axes(domain: Domain) -> dict[str, set[int]]:
    """Return the axes that each entry of the region depends on."""
    cuts = {name: set(cut.axes) for name, cut in domain.cuts.items()}
    return cuts | {name: set(polygon.axes) for name, polygon in domain.polygons.items()}


def region_share(domain: Domain, axes: Sequence[int]) -> float:
    """Return the share of the box that the region keeps. It must depend on these axes alone.

    The chord of each line along the first axis is found by bisection, and the chords are summed
    across the other axes by adaptive quadrature.
    """
    steps, cells, tolerance = RESOLUTION[len(axes)]
    part = _shaped_by(domain, axes)
    inside = partial(_inside, part, list(axes))
    if part.section and not part.cuts:
        return float(part.section.kept.area / np.prod(2 * domain.half[list(axes)]))

    def chords(lines: np.ndarray) -> np.ndarray:
        along = np.linspace(0, 1, steps + 1)
        nodes = _extended(lines, np.broadcast_to(along, (len(lines), len(along))))
        kept = inside(nodes.reshape(-1, len(axes))).reshape(len(lines), -1)
        line, step = np.nonzero(kept[:, 1:] != kept[:, :-1])
        leaves = kept[line, step]
        if not len(line):
            return kept[:, -1].astype(float)
        crossing, _ = bisect(inside, nodes[line, step + ~leaves], nodes[line, step + leaves])
        signed = np.where(leaves, 1, -1) * crossing[:, -1]
        return kept[:, -1] + np.bincount(line, signed, len(lines))

    def section(fixed: np.ndarray) -> np.ndarray:
        if fixed.shape[1] < len(axes) - 1:
            return _adaptive(section, fixed, cells, tolerance)
        chunks = np.array_split(fixed, 1 + len(fixed) * steps // 2**19)
        return np.concatenate([chords(chunk) for chunk in chunks])

    return float(section(np.empty((1, 0)))[0])


def is_connected(domain: Domain, axes: Sequence[int]) -> bool:
    """Return whether the region is one piece on a grid, but for specks that a cusp leaves."""
    from scipy.ndimage import label

    shape = [round(CELLS ** (1 / len(axes)))] * len(axes)
    unit = (np.indices(shape).reshape(len(axes), -1).T + 0.5) / shape
    kept = _inside(_shaped_by(domain, axes), list(axes), unit).reshape(shape)
    sizes = np.bincount(label(kept, np.ones([3] * len(axes)))[0].ravel())[1:]
    return bool((sizes > SPECK * sizes.sum()).sum() <= 1)


def _shaped_by(domain: Domain, axes: Sequence[int]) -> Domain:
    names = [name for name, read in region_axes(domain).items() if read <= set(axes)]
    return replace(domain, region={name: domain.region[name] for name in names})


def _inside(domain: Domain, axes: list[int], unit: np.ndarray) -> np.ndarray:
    """Return whether points of the unit cube over these axes are in the region."""
    points = {x: np.broadcast_to(v, len(unit)) for x, v in domain.points(domain.centre).items()}
    for axis, column in zip(axes, unit.T, strict=True):
        points[domain.names[axis]] = domain.low[axis] + 2 * domain.half[axis] * column
    return domain.inside(points)


def _adaptive(
    function: Callable[[np.ndarray], np.ndarray], fixed: np.ndarray, cells: int, tolerance: float
) -> np.ndarray:
    """Return, for each row, the integral from 0 to 1 over one more coordinate.

    A cell is halved until the fourth difference of its five values is small, and then summed by
    Boole's rule. Both read the cell's ends, so no jump passes unseen.
    """
    total, width = np.zeros(len(fixed)), 1 / cells
    row, start = (
        np.repeat(np.arange(len(fixed)), cells),
        np.tile(np.arange(cells) * width, len(fixed)),
    )
    while len(row):
        nodes = _extended(fixed[row], start[:, None] + width * np.linspace(0, 1, 5))
        values = width * function(nodes.reshape(-1, nodes.shape[-1])).reshape(-1, 5)
        done = abs(values @ [1, -4, 6, -4, 1]) <= 12 * tolerance
        total += np.bincount(row[done], values[done] @ [7, 32, 12, 32, 7] / 90, len(fixed))
        width /= 2
        row, start = np.tile(row[~done], 2), np.r_[start[~done], start[~done] + width]
    return total


def _extended(fixed: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Return [rows, nodes, coordinates], from each row's coordinates and its nodes in one more."""
    first = np.broadcast_to(fixed[:, None], (*last.shape, fixed.shape[1]))
    return np.concatenate([first, last[..., None]], axis=-1)
