"""Gauss rules over parts of the domain and its boundaries, for integrals of a trained solution.

A rule goes through one point, which fixes every coordinate that is not integrated over. `level`
doubles its resolution, so two levels show how far an integral can be trusted.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from sympy import Expr

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.tape import evaluate
from pinnsweep.geometry.domain import Cut, Domain, bisect
from pinnsweep.geometry.normals import outward_normals
from pinnsweep.geometry.samplers import sobol
from pinnsweep.geometry.surfaces import cross

Ranges = Mapping[int, tuple[float, float]]  # by axis
ORDER = 4  # nodes in a panel
PANELS = {1: 128, 2: 32, 3: 6}  # along each axis at level 0, by the number of axes
SCATTERED = 2**15  # Sobol points at level 0, in more axes than that


class Nodes(NamedTuple):
    x: np.ndarray  # [nodes, coordinates]
    weights: np.ndarray
    normals: np.ndarray  # like `x`; zero where there is no boundary


def volume(domain: Domain, point: np.ndarray, ranges: Ranges, test: Expr, level: int) -> Nodes:
    """Return a rule for the part of the ranges that is in the region and passes the test.

    Along the first axis, a panel that the region's edge crosses is shortened to end there.
    """

    def holds(x: np.ndarray) -> np.ndarray:
        return _accepts(domain, x, test)

    if len(ranges) not in PANELS:
        x, weights = _box(point, ranges, level)
        return _select(Nodes(x, weights, np.zeros_like(x)), holds(x))
    (axis, span), *others = ranges.items()
    panels = PANELS[len(ranges)] << level
    lines, widths = _box(point, dict(others), level, panels)
    ends = np.repeat(lines[:, None], panels + 1, axis=1)
    ends[..., axis] = np.linspace(*span, panels + 1)
    inside = holds(ends.reshape(-1, len(point))).reshape(len(lines), -1)
    line, panel = np.nonzero(inside[:, :-1] | inside[:, 1:])
    low, high = ends[line, panel], ends[line, panel + 1]
    for kept, lost, cut in (
        (low, high, ~inside[line, panel + 1]),
        (high, low, ~inside[line, panel]),
    ):
        if cut.any():
            lost[cut], _ = bisect(holds, kept[cut], lost[cut])
    along, shares = _gauss(1)
    x = (low[:, None] + (high - low)[:, None] * along[:, None]).reshape(-1, len(point))
    weights = np.outer(widths[line] * (high - low)[:, axis], shares).ravel()
    return Nodes(x, weights, np.zeros_like(x))


def boundary(domain: Domain, point: np.ndarray, name: str, test: Expr, level: int) -> Nodes:
    """Return a rule for `boundary`, `box` or an entry of the region, with outward normals."""
    parts = [*_faces(domain, point, name, test, level), *_edges(domain, point, name, level)]
    for own, cut in domain.cuts.items():
        if name in ("boundary", own):
            parts += _surface(cut, point, level)
    nodes = Nodes(*map(np.concatenate, zip(*parts, strict=True)))
    return _select(nodes, _accepts(domain, nodes.x, test))


def _faces(domain: Domain, point: np.ndarray, name: str, test: Expr, level: int) -> Iterator[Nodes]:
    if name in domain.polygons:
        return
    if name in domain.cuts:
        test = f.all_of(test, domain.cuts[name].tight)
    for axis in (axis for axis in domain.space if axis not in domain.periodic):
        direction = np.eye(len(point))[axis]
        for side, end in ((-1, domain.low), (1, domain.high)):
            on_face = np.where(direction, end, point)
            face = volume(domain, on_face, _across(domain, [axis]), test, level)
            yield face._replace(normals=face.normals + side * direction)


def _edges(domain: Domain, point: np.ndarray, name: str, level: int) -> Iterator[Nodes]:
    """Yield the edges of polygons. Those on the box count among its faces, unless named."""
    if not domain.section or name not in ("boundary", *domain.polygons):
        return
    edges, axes = domain.section.edges, domain.section.axes
    if name == "boundary":
        chosen = ~edges.faces.any(axis=1)
    else:
        chosen = edges.owners[:, list(domain.polygons).index(name)]
    others = _across(domain, axes)
    panels = max(PANELS.get(len(others) + 1, 1) // 4, 1) << level
    base, widths = _box(point, others, level, panels)
    for start, end, normal in zip(*(a[chosen] for a in (*edges[:2], edges.normals)), strict=True):
        share = np.hypot(*((end - start) / domain.section.widths))
        along, shares = _gauss(int(np.ceil(panels * share)))
        x = np.repeat(base, len(along), axis=0)
        x[:, axes] = np.tile(start + np.outer(along, end - start), (len(base), 1))
        normals = np.zeros_like(x)
        normals[:, axes] = normal
        yield Nodes(x, np.outer(widths, np.hypot(*(end - start)) * shares).ravel(), normals)


def _surface(cut: Cut, point: np.ndarray, level: int) -> Iterator[Nodes]:
    """Yield where lines along each axis cross the cut's surface.

    The axes share each piece of surface by the fourth powers of its normal's components. So lines
    that graze it, which would converge slowly, count for little.
    """
    domain = cut.domain
    for axis in (axis for axis in cut.axes if axis in domain.space):
        lines, widths = _box(point, _across(domain, [axis]), level)
        x, outward, line = cross(cut, axis, lines, domain.low[axis], domain.high[axis])
        normals = outward_normals(cut, x, axis, outward, 2 * domain.half)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        shares = abs(normals[:, axis]) ** 3 / (normals**4).sum(axis=1)
        yield Nodes(x, widths[line] * shares, normals)


def _box(
    point: np.ndarray, ranges: Ranges, level: int, panels: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes and weights of a box. One with no ranges is the point, of weight 1."""
    if not ranges:
        return point[None], np.ones(1)
    if len(ranges) in PANELS:
        along, shares = _gauss(panels or PANELS[len(ranges)] << level)
        index = np.indices([len(along)] * len(ranges)).reshape(len(ranges), -1).T
        unit, weights = along[index], shares[index].prod(axis=1)
    else:
        unit = sobol((level, 0), range(1), SCATTERED << level, len(ranges))[0]
        weights = np.full(len(unit), 1 / len(unit))
    low, high = np.array(list(ranges.values())).T
    x = np.tile(point, (len(unit), 1))
    x[:, list(ranges)] = low + (high - low) * unit
    return x, weights * np.prod(high - low)


@cache
def _gauss(panels: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes and weights of a composite rule from 0 to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(ORDER)
    along = np.arange(panels)[:, None] + (nodes + 1) / 2
    return along.ravel() / panels, np.tile(weights, panels) / (2 * panels)


def _across(domain: Domain, axes: list[int]) -> Ranges:
    """Return the ranges of all other axes of space."""
    return {i: (domain.low[i], domain.high[i]) for i in domain.space if i not in axes}


def _accepts(domain: Domain, x: np.ndarray, test: Expr) -> np.ndarray:
    points = domain.points(x)
    return domain.inside(points) & (evaluate(test, points) != 0)


def _select(nodes: Nodes, rows: np.ndarray) -> Nodes:
    return Nodes(*(part[rows] for part in nodes))
