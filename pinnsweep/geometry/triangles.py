"""Triangles that fit the region and its interfaces in a plane, for pictures and mesh files.

Nodes on the edges come from the exact rules, and a lattice fills the rest. Lattice nodes keep
their distance from the edges, so Delaunay's triangles run along them.
"""

from collections.abc import Iterator, Sequence
from math import ceil, radians
from typing import NamedTuple

import numpy as np
from sympy import Expr

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.tape import evaluate
from pinnsweep.geometry.cubature import parted
from pinnsweep.geometry.domain import STRAIGHT, Domain
from pinnsweep.geometry.frame import bisect
from pinnsweep.geometry.quadrature import Locus, Quadrature

LEAST = 5  # lattice nodes along each side of a subdomain
FINEST = 1e-4  # of the domain: a smaller subdomain is not resolved, as Qhull would merge its nodes
TURN = radians(6)  # of a curve's normal, from one node to the next
MOST_STRETCH = 4  # of the lattice, whose cells are square in a domain that is not longer
REPAIRS = 4  # rounds in which nodes are added where triangles cross an interface
GRAZING = 0.01  # the share of a triangle's side, at each end, in which crossings are ignored
INWARDS = 1e-6  # of a triangle: a node on an interface is moved so far to its own side


class Simplices(NamedTuple):
    nodes: np.ndarray  # [nodes, coordinates]
    cells: np.ndarray  # [cells, corners]

    def compacted(self) -> "Simplices":
        """Return it without the nodes that no cell has."""
        used, cells = np.unique(self.cells, return_inverse=True)
        cells = cells.reshape(self.cells.shape).astype(np.min_scalar_type(len(used)))
        return Simplices(self.nodes[used], cells)


def lattice_shape(domain: Domain, axes: Sequence[int], side: int) -> np.ndarray:
    """Return the cells along each axis, `side` on average. They suit the lengths in space."""
    lengths = domain.half[list(axes)] if set(axes) <= set(domain.space) else np.ones(len(axes))
    shares = (lengths / np.exp(np.log(lengths).mean())).clip(1 / MOST_STRETCH, MOST_STRETCH)
    return np.ceil(side * shares / np.exp(np.log(shares).mean())).astype(int)


def triangles(
    domain: Domain, side: int, tests: Sequence[Expr] = (), subdomains: np.ndarray | None = None
) -> Simplices:
    """Cover the first two coordinates, with any others at mid-range.

    The edges of `tests` are interfaces. A node there stands once for each side.
    """
    from scipy.spatial import Delaunay  # its import would slow the start of every worker

    low, high = domain.centre.copy(), domain.centre.copy()
    low[:2], high[:2] = domain.low[:2], domain.high[:2]
    step = (high - low)[:2] / lattice_shape(domain, (0, 1), side)
    edges = [Locus(domain, on="boundary")]
    edges += [Locus(domain, part=test, beyond=f.negation(test)) for test in tests]
    found = [edge.kinks(low, STRAIGHT) for edge in edges if domain.space == [0, 1]]
    boxes = [(low, high)] if subdomains is None else parted(low, high, subdomains, FINEST)
    plane = np.vstack([*found, *(x for box in boxes for x in _nodes(edges, *box, step))])
    nodes = np.column_stack([plane, np.tile(low[2:], (len(plane), 1))])
    for _ in range(REPAIRS):
        unit, first = np.unique(((nodes - low)[:, :2] / step).round(6), True, axis=0)
        cells = first[Delaunay(unit).simplices] if len(unit) > 2 else np.empty((0, 3), int)
        crossings = [x for test in tests for x in _crossings(domain, nodes, cells, test)]
        if not crossings:
            break
        nodes = np.vstack([nodes, crossings])
    unit = nodes[:, :2] / step
    sides = unit[cells[:, 1:]] - unit[cells[:, :1]]
    has_area = abs(np.linalg.det(sides)) > 1e-5 * np.linalg.norm(sides, axis=2).prod(axis=1)
    cells = cells[has_area & domain.in_shapes(nodes[cells].mean(axis=1))]
    return _split(domain, Simplices(nodes, cells), tests).compacted()


def _nodes(
    edges: Sequence[Locus], low: np.ndarray, high: np.ndarray, step: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield the nodes of one box in the plane: those on the edges, and then the lattice's."""
    from scipy.spatial import KDTree

    domain = edges[0].domain
    counts = np.maximum(np.ceil((high - low)[:2] / step - 1e-9), LEAST).astype(int)
    step = (high - low)[:2] / counts
    pieces = (piece for edge in edges for piece in edge.quadrature(low, high, 3 * counts.max()))
    on_edges = np.vstack(
        [np.empty((0, 2)), *(_thinned(piece, step, domain.space != [0, 1]) for piece in pieces)]
    )
    ticks = []
    for k, count in enumerate(counts):
        ends = {low[k], high[k]} & {domain.low[k], domain.high[k]}
        ticks.append([*ends, *(low[k] + step[k] * (np.arange(count) + 0.5))])
    x = np.stack(np.meshgrid(*ticks, *low[2:, None]), axis=-1).reshape(-1, len(low))
    x = x[domain.inside(domain.points(x)), :2]
    is_corner = ((x == domain.low[:2]) | (x == domain.high[:2])).all(axis=1)
    yield from (on_edges, x[is_corner | (KDTree(on_edges / step).query(x / step)[0] > 0.48)])


def _thinned(piece: Quadrature, step: np.ndarray, with_ends: bool) -> np.ndarray:
    """Return nodes along a smooth piece that are under a step apart, and closer where it turns.

    Nodes at the ends nearly coincide with the next piece's, so they are kept only `with_ends`, when
    the corners are not known.
    """
    x, angles = piece.x[:, :2], np.unwrap(np.arctan2(piece.normals[:, 1], piece.normals[:, 0]))
    lengths = 1.5 * np.linalg.norm(np.diff(x, axis=0) / step, axis=1)
    run = np.concatenate([[0], np.cumsum(np.maximum(lengths, abs(np.diff(angles)) / TURN))])
    wanted = np.linspace(0, run[-1], ceil(run[-1]) + 1)
    wanted = wanted if with_ends else (wanted[1:] + wanted[:-1]) / 2
    return x[np.unique(np.interp(wanted, run, range(len(x))).round().astype(int))]


def _crossings(domain: Domain, nodes: np.ndarray, cells: np.ndarray, test: Expr) -> np.ndarray:
    """Return where sides of triangles cross an interface, as they may beside a small subdomain."""

    def holds(x: np.ndarray) -> np.ndarray:
        return evaluate(test, domain.points(x)) != 0

    sides = np.sort(cells[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2), axis=1)
    one, other = nodes[np.unique(sides, axis=0).T]
    # A side that ends on a curved interface may graze it, so its ends do not count.
    one, other = one + GRAZING * (other - one), other + GRAZING * (one - other)
    is_crossed = (holds(one) != holds(other)) & domain.in_shapes(one) & domain.in_shapes(other)
    one, other = one[is_crossed], other[is_crossed]
    is_inner = holds(one)[:, None]
    return bisect(holds, np.where(is_inner, one, other), np.where(is_inner, other, one))[0]


def _split(domain: Domain, mesh: Simplices, tests: Sequence[Expr]) -> Simplices:
    """Duplicate the nodes on interfaces, so that each side has its own."""
    nodes, cells = mesh
    if not (tests and len(cells)):
        return mesh
    centres = nodes[cells].mean(axis=1)
    passed = np.column_stack([evaluate(test, domain.points(centres)) != 0 for test in tests])
    parts = np.unique(passed, return_inverse=True, axis=0)[1].reshape(-1, 1)
    keys, own = np.unique(parts * len(nodes) + cells, return_inverse=True)
    nodes, own = nodes[keys % len(nodes)], own.reshape(cells.shape)
    inwards = np.zeros_like(nodes)
    np.add.at(inwards, own, centres[:, None] - nodes[own])
    return Simplices(nodes + INWARDS * inwards, own)
