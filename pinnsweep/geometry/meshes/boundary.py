"""The facets of a mesh that matter: its boundary, and the interfaces between its named bodies."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pinnsweep.support import limits
from pinnsweep.support.errors import InputError
from pinnsweep.tables.meshes import CellBlock, MeshFile

WELD = 2e-7  # of the largest coordinate: closer nodes are merged, as float32 files need
# For each kind of cell, its faces as rings of corners, and the edges that its further nodes halve.
# The order of the nodes is VTK's, which meshio gives for every format.
_CELLS = {
    "line": ("0 1", "01"),
    "triangle": ("01 12 20", "01 12 20"),
    "quad": ("01 12 23 30", "01 12 23 30"),
    "tetra": ("012 013 123 023", "01 12 02 03 13 23"),
    "hexahedron": ("0123 4567 0154 1265 2376 3047", "01 12 23 30 45 56 67 74 04 15 26 37"),
    "wedge": ("012 345 0143 1254 2035", "01 12 20 34 45 53 03 14 25"),
    "pyramid": ("0123 014 124 234 304", "01 12 23 30 04 14 24 34"),
}
_SECOND_ORDER = {"line3", "triangle6", "triangle7", "quad8", "quad9", "tetra10", "hexahedron20"}
_SECOND_ORDER |= {"hexahedron27", "wedge15", "wedge18", "pyramid13", "pyramid14"}


class BoundaryMesh(NamedTuple):
    """Segments in a plane, or triangles. They need no orientation."""

    points: np.ndarray  # [nodes, 2 or 3]
    facets: np.ndarray  # [facets, 2 or 3]
    # Whether each facet is on the "boundary", on the "place NAME", or around the "body NAME".
    sets: dict[str, np.ndarray]

    def arrays(self) -> dict[str, np.ndarray]:
        return {"points": self.points, "facets": self.facets, **self.sets}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "BoundaryMesh":
        sets = dict(arrays)
        return cls(sets.pop("points"), sets.pop("facets"), sets)

    @property
    def classes(self) -> np.ndarray:
        """Return a number for each facet, equal for those that are in the same sets."""
        return row_ids(np.transpose(list(self.sets.values())))


def row_ids(rows: np.ndarray) -> np.ndarray:
    """Number the rows from 0, so that equal rows have equal numbers."""
    order, ids = np.lexsort(rows.T), np.empty(len(rows), int)
    ids[order] = np.cumsum(np.diff(rows[order], axis=0, prepend=rows[order[:1]]).any(axis=1))
    return ids


def components(count: int, pairs: np.ndarray) -> np.ndarray:
    """Return the number of each item's connected component, given [pairs, 2] that are joined."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (count, count))
    return connected_components(graph, directed=False)[1]


def boundary_of(mesh: MeshFile) -> BoundaryMesh:
    from scipy.spatial import KDTree

    top = max((block.dimension for block in mesh.blocks), default=0)
    solid = mesh.trimmed()
    space = 2 if solid.is_flat else 3
    if top < space - 1:
        raise InputError(
            "it has no surface or volume elements. In Gmsh, put the body itself in a physical "
            "group too, as only those are saved."
        )
    points = mesh.points[:, :space]
    twins = KDTree(points).query_pairs(WELD * abs(solid.points).max(), output_type="ndarray")
    _, first, welded = np.unique(components(len(points), twins), True, True)
    blocks = [b._replace(nodes=first[welded][b.nodes]) for b in mesh.blocks if b.dimension]
    if odd := {block.kind for block in blocks} - _SECOND_ORDER - _CELLS.keys():
        raise InputError(
            f"its elements of kind {min(odd)} are not read. Use first or second order."
        )
    sheets, places = _rings([b for b in blocks if b.dimension == space - 1], whole=True)
    if top == space:
        rings, sets = _outer([block for block in blocks if block.dimension == top])
    else:
        rings, sets = _once(sheets), {}
        sets["boundary"] = np.ones(len(rings), bool)
    ids = row_ids(np.sort(np.vstack([rings, sheets]), axis=1))
    for name, members in places.items():
        if (
            named := np.isin(ids[: len(rings)], ids[len(rings) :][members]) & sets["boundary"]
        ).any():
            sets[f"place {name}"] = named
    facets, source = _simplices(rings, _Midpoints(blocks, len(points)), space)
    if len(facets) > limits.FACETS:
        raise InputError(
            f"its boundary has {len(facets):,} facets, and the limit is {limits.FACETS:,}. Save "
            "a coarser mesh."
        )
    if not len(facets):
        raise InputError("it encloses nothing. Mesh the shape, and save it again.")
    if len(gaps := _gaps(facets[sets["boundary"][source]])):
        place = ", ".join(f"{x:.6g}" for x in points[gaps[0]].mean(axis=0))
        raise InputError(
            f"it is not closed: there is a gap at ({place}), and {len(gaps) - 1:,} more. Mend the "
            "surface, or mesh the whole body. A plane mesh must lie in the plane of x and y."
        )
    used, facets = np.unique(facets, return_inverse=True)
    return BoundaryMesh(
        points[used], facets, {name: members[source] for name, members in sets.items()}
    )


def _rings(blocks: Sequence[CellBlock], whole: bool) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the cells, or their faces, as four corners padded with -1, and their groups."""
    rings, owners = [np.empty((0, 4), int)], []
    for block in blocks:
        faces = _CELLS[block.kind.rstrip("0123456789")][0].split()
        for face in ["0123"[: len(faces)]] if whole else faces:
            corners = block.nodes[:, list(map(int, face))]
            rings.append(np.pad(corners, ((0, 0), (0, 4 - len(face))), constant_values=-1))
            owners.append(block)
    names = dict.fromkeys(name for block in blocks for name in block.groups)
    return np.vstack(rings), {
        name: np.concatenate([b.groups.get(name, np.zeros(len(b.nodes), bool)) for b in owners])
        for name in names
    }


def _outer(blocks: Sequence[CellBlock]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the faces that only one cell of the mesh has, or only one cell of a body."""
    rings, bodies = _rings(blocks, whole=False)
    faces = row_ids(np.sort(rings, axis=1))
    # Gmsh 2.2 repeats a cell for each group that it is in. So cells are identified by a hash: the
    # sum of a random number for each node.
    scrambled = np.random.default_rng(0).integers(
        2**56, size=max(b.nodes.max() for b in blocks) + 1
    )
    sides = [len(_CELLS[block.kind.rstrip("0123456789")][0].split()) for block in blocks]
    cells = [np.tile(scrambled[b.nodes].sum(axis=1), n) for b, n in zip(blocks, sides, strict=True)]
    pairs = row_ids(np.c_[faces, np.concatenate(cells)])
    sets = {}
    for name, members in {"": np.ones(len(rings), bool), **bodies}.items():
        once = np.unique(pairs[members], return_index=True)[1]
        counts = np.bincount(faces[members][once], minlength=faces.max() + 1)
        sets[f"body {name}" if name else "boundary"] = counts == 1
    kept = np.any(list(sets.values()), axis=0)
    first = np.unique(faces, return_index=True)[1]
    return rings[first[kept]], {name: members[kept] for name, members in sets.items()}


def _once(rings: np.ndarray) -> np.ndarray:
    """Remove duplicate facets. Both copies go if that closes the surface, as where bodies touch."""
    _, first, counts = np.unique(row_ids(np.sort(rings, axis=1)), True, return_counts=True)
    single, odd = rings[first], rings[first[counts % 2 == 1]]
    corners = 2 if (rings[:, 2] < 0).all() else 3
    gaps = [len(_gaps(_simplices(each, _Midpoints([], 0), corners)[0])) for each in (single, odd)]
    return odd if len(odd) and gaps[1] < gaps[0] else single


def _gaps(facets: np.ndarray) -> np.ndarray:
    """Return the free ends or edges, which an odd number of facets share."""
    ridges = np.sort(np.vstack([np.delete(facets, k, 1) for k in range(facets.shape[1])]), axis=1)
    _, first, counts = np.unique(row_ids(ridges), True, return_counts=True)
    return ridges[first[counts % 2 == 1]]


class _Midpoints:
    """Finds the node that halves an edge of a cell of second order, or gives -1."""

    def __init__(self, blocks: Sequence[CellBlock], count: int) -> None:
        self.count, keys, nodes = count, [np.array([np.iinfo(int).max])], [np.array([-1])]
        for block in (block for block in blocks if block.kind in _SECOND_ORDER):
            edges = [list(map(int, e)) for e in _CELLS[block.kind.rstrip("0123456789")][1].split()]
            keys += [self._key(*block.nodes[:, edge].T) for edge in edges]
            nodes += list(block.nodes[:, np.max(edges) + 1 :].T[: len(edges)])
        self.keys, first = np.unique(np.concatenate(keys), return_index=True)
        self.nodes = np.concatenate(nodes)[first]

    def _key(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.minimum(a, b) * self.count + np.maximum(a, b)

    def __call__(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        at = np.searchsorted(self.keys, key := self._key(a, b))
        return np.where(self.keys[at] == key, self.nodes[at], -1)


def _simplices(rings: np.ndarray, halves: _Midpoints, space: int) -> tuple[np.ndarray, np.ndarray]:
    """Return segments or triangles through all nodes of the rings' edges, and the ring of each."""
    facets, sources = [np.empty((0, space), int)], [np.empty(0, int)]
    for size in (2,) if space == 2 else (3, 4):
        rows = np.flatnonzero((rings >= 0).sum(axis=1) == size)
        ring = rings[rows, :size]
        middle = halves(ring, np.roll(ring, -1, axis=1))
        curved = middle.min(axis=1) >= 0
        if size == 2:
            tips = [np.c_[ring[:, k], middle[:, 0]] for k in (0, 1)]
            parts = [(ring, ~curved), *((tip, curved) for tip in tips)]
        else:
            inner = np.where(curved[:, None], middle, ring)
            parts = [(inner[:, [0, k - 1, k]], curved | True) for k in range(2, size)]
            parts += [
                (np.c_[middle[:, k - 1], ring[:, k], middle[:, k]], curved) for k in range(size)
            ]
        for part, chosen in parts:
            kept = chosen & np.diff(np.sort(part, axis=1), axis=1).all(axis=1)
            facets.append(part[kept])
            sources.append(rows[kept])
    return np.vstack(facets), np.concatenate(sources)
