"""Tetrahedra that fit the region in three coordinates, for pictures and mesh files.

Those of a lattice are cut where their edges leave the region (marching tetrahedra). So every
node of the surface lies on the boundary, but a sharp edge is bevelled within one cell unless one of
its faces is normal to an axis.
"""

from collections.abc import Sequence
from itertools import combinations, permutations

import numpy as np

from pinnsweep.geometry.domain import Domain
from pinnsweep.geometry.frame import bisect
from pinnsweep.geometry.triangles import Simplices, lattice_shape

# The bit of a node that lies on a shape. The six lower bits are for the faces of the box.
CUT = 1 << 6
# The part of a tetrahedron that is inside, by its number of inner corners, which are listed first.
# A pair (i, j) is the crossing on that edge, and (i, i) the corner itself. A prism lists one end
# and then the other.
_PARTS = {
    1: ((0, 0), (0, 1), (0, 2), (0, 3)),
    2: ((0, 0), (0, 2), (0, 3), (1, 1), (1, 2), (1, 3)),
    3: ((0, 0), (1, 1), (2, 2), (0, 3), (1, 3), (2, 3)),
}


def tetrahedra(
    domain: Domain, axes: Sequence[int], side: int, bits: int = 16
) -> tuple[Simplices, Simplices]:
    """Return the body over these axes, with any others at mid-range, and its surface.

    The boundary is found to so many `bits` of a cell.
    """
    counts = lattice_shape(domain, axes, side)
    index = np.indices(counts + 1).reshape(3, -1).T
    x = _lattice(domain, axes, counts, bits).reshape(len(index), -1)
    marks = np.hstack([index == 0, index == counts]) @ (1 << np.arange(6))
    strides = np.array([(counts[1] + 1) * (counts[2] + 1), counts[2] + 1, 1])
    paths = np.cumsum([[0, *strides[list(order)]] for order in permutations(range(3))], axis=1)
    cells = (np.flatnonzero((index < counts).all(axis=1))[:, None, None] + paths).reshape(-1, 4)

    inside = domain.inside(domain.points(x))
    cells = np.take_along_axis(cells, np.argsort(~inside[cells], axis=1, kind="stable"), axis=1)
    kept = inside[cells].sum(axis=1)
    pairs = [cells[kept == number][:, part] @ [len(x), 1] for number, part in _PARTS.items()]
    keys = np.unique(np.concatenate([each.ravel() for each in pairs]))
    inner, outer = np.divmod(keys, len(x))
    is_cut = inner != outer
    numbers = np.where(is_cut, len(x) + np.cumsum(is_cut) - 1, inner)
    tips, *prisms = (numbers[keys.searchsorted(each)] for each in pairs)
    inner, outer = inner[is_cut], outer[is_cut]
    x = np.vstack([x, _crossings(domain, x[inner], x[outer], bits)])
    marks = np.concatenate([marks, marks[inner] & marks[outer] | CUT])
    cells = np.vstack([cells[kept == 4], tips, _divided(np.vstack(prisms))])

    outermost = cells[(marks[cells] != 0).sum(axis=1) > 2]
    faces = outermost[:, list(combinations(range(4), 3))].reshape(-1, 3)
    faces = faces[np.bitwise_and.reduce(marks[faces], axis=1) != 0]
    unit = x[:, axes] / domain.half[axes] * counts
    volumes = np.linalg.det(unit[cells[:, 1:]] - unit[cells[:, :1]])
    cells[volumes < 0] = cells[volumes < 0][:, [1, 0, 2, 3]]
    areas = np.cross(*(unit[faces[:, 1:]] - unit[faces[:, :1]]).swapaxes(0, 1))
    body = Simplices(x, cells[abs(volumes) > 1e-9])
    return body.compacted(), Simplices(x, faces[abs(areas).sum(axis=1) > 1e-6]).compacted()


def _lattice(domain: Domain, axes: Sequence[int], counts: np.ndarray, bits: int) -> np.ndarray:
    """Return the lattice's nodes, with the nearest layer moved onto each axis-aligned flat face."""
    x = np.tile(domain.centre, (*counts + 1, 1))
    for k, axis in enumerate(axes):
        np.moveaxis(x, k, 2)[..., axis] = np.linspace(
            *domain.bounds[domain.names[axis]], counts[k] + 1
        )
    moved, inside = x.copy(), domain.inside(domain.points(x))
    for k, axis in enumerate(axes):
        lines, kept = np.moveaxis(x, k, 0), np.moveaxis(inside, k, 0)
        leaves, enters = kept[:-1] & ~kept[1:], kept[1:] & ~kept[:-1]
        inner = np.vstack([lines[:-1][leaves], lines[1:][enters]])
        outer = np.vstack([lines[1:][leaves], lines[:-1][enters]])
        faces, hits = np.unique(_crossings(domain, inner, outer, bits)[:, axis], return_counts=True)
        # A cylinder along another axis is also hit at one position, but by just one row of lines.
        for face in faces[hits > 2 * (counts.max() + 1)]:
            layer = 1 + abs(lines[1:-1, 0, 0, axis] - face).argmin()
            np.moveaxis(moved, k, 0)[layer, ..., axis] = face
    return moved


def _crossings(domain: Domain, inner: np.ndarray, outer: np.ndarray, bits: int) -> np.ndarray:
    return bisect(domain.in_shapes, inner, outer, bits)[0] if len(inner) else inner


def _divided(prisms: np.ndarray) -> np.ndarray:
    """Return three tetrahedra for each prism.

    Each of its sides is cut from the corner with the lowest number, so neighbours agree.
    """
    ends, first = prisms.reshape(-1, 2, 3), prisms.argmin(axis=1)[:, None, None]
    rows = np.arange(len(prisms))[:, None, None]
    turned = ends[rows, (first // 3 + np.arange(2)[:, None]) % 2, (first + np.arange(3)) % 3]
    p = turned.reshape(-1, 6)
    is_from_second = np.minimum(p[:, 1], p[:, 5]) < np.minimum(p[:, 2], p[:, 4])
    one, other = p[:, [[0, 1, 2, 5], [0, 1, 5, 4]]], p[:, [[0, 1, 2, 4], [0, 4, 2, 5]]]
    chosen = np.where(is_from_second[:, None, None], one, other)
    return np.vstack([chosen.reshape(-1, 4), p[:, [0, 4, 5, 3]]])
