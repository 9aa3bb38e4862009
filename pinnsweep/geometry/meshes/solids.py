"""Smooth surfaces through the vertices of a boundary of triangles.

Triangles that meet at a shallow angle form one smooth patch, here called a sheet. If every sheet is
a plane or a quadric, such as a cylinder, cone or sphere, those are the shape. Otherwise the curved
sheets stay triangles, which are subdivided towards the surface that the vertex normals define.
"""

from collections.abc import Iterator
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from pinnsweep.formulas.bodies import (
    ANCHOR,
    COLUMNS,
    DEVIATION,
    GRADIENT,
    HESSIAN,
    VALUE,
    quadric_jet,
    unit_normals,
)
from pinnsweep.geometry.meshes.boundary import BoundaryMesh, components, row_ids
from pinnsweep.geometry.meshes.curves import NOISE, SHARP

SHEETS = 300  # that get a plane or quadric of their own, at most
DIVIDED = 4_000  # triangles, up to which curved sheets are divided again
# A flat part this many times wider than its neighbours is a true plane, not a facet of a curve.
WIDER = 2.5
_SQUARES = np.array(list(combinations_with_replacement(range(3), 2)))


class Sheets(NamedTuple):
    points: np.ndarray
    facets: np.ndarray
    sources: np.ndarray  # for each triangle, the boundary's facet that it comes from
    sheet: np.ndarray  # of each triangle
    quadrics: np.ndarray  # of each sheet, as `Body` has them
    seams: list[tuple[np.ndarray, np.ndarray]]  # quadrics across smooth joints, with points there


class _Joints(NamedTuple):
    """The edges that just two triangles share."""

    pairs: np.ndarray  # of triangles
    ends: np.ndarray
    angles: np.ndarray
    rises: np.ndarray  # the lesser height of one triangle's far corner over the other's plane

    @classmethod
    def of(cls, points: np.ndarray, facets: np.ndarray) -> "_Joints":
        ends = np.sort(np.vstack([np.delete(facets, k, 1) for k in range(3)]), axis=1)
        ids = row_ids(ends)
        twice = np.flatnonzero(np.bincount(ids)[ids] == 2)
        shared = twice[np.argsort(ids[twice], kind="stable")].reshape(-1, 2)
        ends = ends[shared[:, 0]]
        along = (points[ends[:, 1]] - points[ends[:, 0]])[:, None]
        away = points[facets.T.ravel()[shared]] - points[ends[:, :1]]
        away -= along * (away * along).sum(-1, keepdims=True) / (along**2).sum(-1, keepdims=True)
        sine = np.linalg.norm(np.cross(away[:, 0], away[:, 1]), axis=1)
        angles = np.arctan2(sine, -(away[:, 0] * away[:, 1]).sum(axis=1))
        rises = angles * np.linalg.norm(away, axis=2).min(axis=1)
        return cls(shared % len(facets), ends, angles, rises)


def sheets_of(boundary: BoundaryMesh, smooth: bool) -> Sheets:
    points, facets, classes = boundary.points, boundary.facets, boundary.classes
    joints, noise = _Joints.of(points, facets), NOISE * abs(points).max()
    corners = points[facets]
    areas = np.linalg.norm(np.cross(*(corners[:, k] - corners[:, 0] for k in (1, 2))), axis=1)
    joined = (joints.angles < SHARP) & (np.ptp(classes[joints.pairs], axis=1) == 0)
    flats = components(len(facets), joints.pairs[joined & (joints.rises <= noise)])
    planes = _wide(flats, areas, points, joints, joined)
    sheet, fits = np.full(len(facets), -1), list[np.ndarray]()

    def fit_each(pairs: np.ndarray, curved: bool) -> None:
        """Fit a surface to each connected group of triangles that has none, largest first."""
        groups = components(len(facets), pairs)
        sizes = np.bincount(groups, areas * (sheet < 0))
        for group in np.argsort(-sizes)[: min(SHEETS - len(fits), np.count_nonzero(sizes))]:
            own = np.flatnonzero(groups == group)
            vertices = points[np.unique(facets[own])]
            found = _plane(vertices, noise)
            if found is None and curved:
                found = _quadric(vertices, corners[own], noise)
            if found is not None:
                sheet[own] = len(fits)
                fits.append(_shared(found, fits, vertices, noise))

    fit_each(joints.pairs[joined], smooth)
    parted = planes[joints.pairs].any(axis=1) & (np.ptp(flats[joints.pairs], axis=1) > 0)
    fit_each(joints.pairs[joined & (~parted | (sheet[joints.pairs[:, 0]] >= 0))], smooth)
    quadrics, sources = np.reshape(fits, (-1, COLUMNS)), np.arange(len(facets))
    sheet = _absorbed(sheet, quadrics, corners, joints, noise) if fits else sheet
    if (sheet < 0).any():
        rough = (sheet < 0) | np.isin(sheet, np.flatnonzero(quadrics[:, HESSIAN].any(axis=1)))
        groups = components(len(facets), joints.pairs[joined & rough[joints.pairs].all(axis=1)])
        few = len(np.unique(groups[rough])) <= SHEETS
        sheet[rough] = len(fits) + (groups if few else classes)[rough]
        used, sheet = np.unique(sheet, return_inverse=True)
        quadrics = np.vstack([quadrics, np.zeros(COLUMNS)])[np.minimum(used, len(fits))]
    seams = list(_seams(points, unit_normals(corners), sheet, joints, noise))
    while smooth and not quadrics.any(axis=1).all() and len(facets) <= DIVIDED and few:
        points, facets = _divided(points, facets, sheet, quadrics[sheet, GRADIENT])
        sheet, sources = np.tile(sheet, 4), np.tile(sources, 4)
    for index in np.intersect1d(np.flatnonzero(quadrics.any(axis=1)), sheet):
        own = points[facets[sheet == index]]
        x = np.vstack(
            [own.mean(axis=1), *own.swapaxes(0, 1), *(own + own[:, [1, 2, 0]]).swapaxes(0, 1) / 2]
        )
        quadrics[index, DEVIATION] = 1.5 * abs(_distances(quadrics[index], x)).max() + noise
    return Sheets(points, facets, sources, sheet, quadrics, seams)


def _wide(
    flats: np.ndarray, areas: np.ndarray, points: np.ndarray, joints: _Joints, joined: np.ndarray
) -> np.ndarray:
    """Return whether each triangle is in a flat part that is much wider than those beside it."""
    bent = joined & (np.ptp(flats[joints.pairs], axis=1) > 0)
    sides, count = flats[joints.pairs[bent]], flats.max() + 1
    lengths = np.linalg.norm(np.diff(points[joints.ends[bent]], axis=1), axis=2).repeat(2)
    borders = np.bincount(sides.ravel(), lengths, count) + 1e-300
    widths = np.bincount(flats, areas) / np.maximum(borders, 1e-100)
    beside = np.bincount(sides.ravel(), lengths * widths[sides[:, ::-1].ravel()], count) / borders
    sheets = components(count, sides)
    return ((widths > WIDER * beside) | (np.bincount(sheets)[sheets] <= 3))[flats]


def _absorbed(
    sheet: np.ndarray, quadrics: np.ndarray, corners: np.ndarray, joints: _Joints, noise: float
) -> np.ndarray:
    """Return the sheets, with each lone triangle joined to an adjacent quadric that it lies on.

    A coarse mesh of a curved surface has some sharp joints, which cut such triangles off. As planes
    of their own they would not meet the quadric along their sides, and the solid would not close.
    """
    sheet, normals = sheet.copy(), unit_normals(corners)
    is_curved = np.append(quadrics[:, HESSIAN].any(axis=1), False)  # the last is for no sheet, -1
    is_lone = (np.bincount(sheet + 1)[sheet + 1] == 1) & ~is_curved[sheet]
    own, other = np.vstack([joints.pairs, joints.pairs[:, ::-1]]).T
    while True:
        rows = np.flatnonzero(is_lone[own] & is_curved[sheet[other]])
        lone, quadric = own[rows], quadrics[sheet[other[rows]]]
        gradient = quadric_jet(quadric, corners[lone].mean(axis=1))[1]
        cosines = abs((gradient * normals[lone]).sum(axis=1)) / np.linalg.norm(gradient, axis=1)
        gaps = abs(_distances(quadric[:, None], corners[lone])).max(axis=1)
        if not (fits := (gaps <= 2 * noise) & (cosines >= np.cos(SHARP))).any():
            return sheet
        sheet[lone[fits]], is_lone[lone[fits]] = sheet[other[rows[fits]]], False


def _distances(quadric: np.ndarray, x: np.ndarray) -> np.ndarray:
    values, gradients = quadric_jet(quadric, x)
    return values / (np.linalg.norm(gradients, axis=-1) + 1e-300)


def _shared(
    found: np.ndarray, earlier: list[np.ndarray], x: np.ndarray, noise: float
) -> np.ndarray:
    """Return an earlier surface if it fits the points too, so that coplanar sheets share one."""
    alike = [each for each in earlier if each[HESSIAN].any() == found[HESSIAN].any()]
    table = np.reshape(alike, (-1, COLUMNS))
    likely = table[abs(_distances(table, x[0])) <= noise]
    return next((each for each in likely if abs(_distances(each, x)).max() <= noise), found)


def _plane(x: np.ndarray, noise: float) -> np.ndarray | None:
    anchor = np.median(x, axis=0)
    normal = np.eye(3)[np.ptp(x, axis=0).argmin()]
    if abs((x - anchor) @ normal).max() > noise:
        anchor = x.mean(axis=0)
        normal = np.linalg.svd(x - anchor, full_matrices=False)[2][-1]
        normal = np.where(abs(normal) * np.ptp(x, axis=0) <= noise, 0, normal)
    fits = abs((x - anchor) @ normal).max() <= noise
    return np.r_[anchor, 0, normal, np.zeros(10)] if fits else None


def _quadric(x: np.ndarray, corners: np.ndarray, noise: float) -> np.ndarray | None:
    """Return the quadric through the points that best matches the facets' normals, or None."""
    from scipy.linalg import eigh

    anchor, size = x.mean(axis=0), np.ptp(x, axis=0).max()
    sample, corners = x[:: len(x) // 2000 + 1], corners[:: len(corners) // 2000 + 1]
    basis = np.zeros((10, COLUMNS))  # the monomials, each as a quadric
    basis[:, ANCHOR], basis[0, VALUE], basis[1:4, GRADIENT] = anchor, 1, np.eye(3) / size
    for row, (i, j) in enumerate(_SQUARES, 4):
        np.add.at(basis[row], [7 + 3 * i + j, 7 + 3 * j + i], size**-2)
    values = quadric_jet(basis, sample[:, None])[0] / len(sample) ** 0.5
    slopes = quadric_jet(basis, corners.mean(axis=1)[:, None])[1]
    normals, best, used = unit_normals(corners), None, np.ones(10, bool)
    for _ in range(2):  # the second fit drops negligible terms, so a cylinder ignores its axis
        _, sizes, rows = np.linalg.svd(np.vstack([values, np.zeros((10, 10))])[:, used], False)
        if not len(null := rows[sizes <= noise / size]):
            break
        gradients = np.einsum("nk,pkd->pnd", null, slopes[:, used])
        across = np.cross(gradients, normals[:, None])
        misfit, scale = (np.einsum("pnd,pmd->nm", each, each) for each in (across, gradients))
        terms = np.zeros(10)
        terms[used] = (
            eigh(misfit, scale + 1e-12 * scale.trace() * np.eye(len(null)))[1][:, 0] @ null
        )
        found = np.r_[anchor, terms @ basis[:, 3:]]
        gradient = quadric_jet(found, corners.mean(axis=1))[1]
        lengths = np.linalg.norm(gradient, axis=1)
        along = abs((gradient * normals).sum(axis=1)) >= np.cos(SHARP) * lengths
        if along.all() and abs(_distances(found, x)).max() <= 2 * noise:
            best = np.r_[anchor, found[3:] / lengths.mean()]
        used = abs(terms) > 1e-4 * abs(terms).max()
    return best


def _seams(
    points: np.ndarray, normals: np.ndarray, sheet: np.ndarray, joints: _Joints, noise: float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield a separating surface along each joint of two tangent sheets, with points on it.

    Tangent surfaces do not cross, so quadrature needs a third one to tell where each ends.
    """
    between = np.sort(sheet[joints.pairs], axis=1)
    rows = np.flatnonzero((joints.angles < SHARP) & (between[:, 0] != between[:, 1]))
    kinds, found = row_ids(between[rows]), list[np.ndarray]()
    ends = row_ids(np.c_[joints.ends[rows].ravel(), kinds.repeat(2)]).reshape(-1, 2)
    curves = components(2 * len(rows), ends)[ends[:, 0]] if len(rows) else rows
    for own in (rows[curves == curve] for curve in np.unique(curves)):
        edges = points[joints.ends[own]]
        up = normals[joints.pairs[own, 0]] * np.linalg.norm(np.diff(edges, axis=1), axis=2)
        walls = np.concatenate([edges, edges + up[:, None]], axis=1)
        x = walls.reshape(-1, 3)
        whole = _plane(x, noise)
        if whole is None and (flat := _plane(edges.reshape(-1, 3), noise)) is not None:
            upright = abs(normals[joints.pairs[own]] @ flat[GRADIENT]).min() < np.cos(SHARP)
            lifted = np.concatenate(
                [edges, edges + flat[GRADIENT] * np.ptp(x, axis=0).max()], axis=1
            )
            if upright:
                whole = flat
            elif len(own) >= 10:
                whole = _quadric(lifted.reshape(-1, 3), lifted[:, :3], noise)
        for part in [x] if whole is not None else walls[:SHEETS]:
            if (fit := whole if whole is not None else _plane(part, noise)) is not None:
                found.append(_shared(fit, found, part, noise))
                yield found[-1], part


def _divided(
    points: np.ndarray, facets: np.ndarray, sheet: np.ndarray, planes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Split each triangle in four, moving the new midpoints to suit the vertex normals.

    `planes` has the normal of each triangle that must stay in its plane, and zero for the others.
    """
    corners, normals = points[facets], unit_normals(points[facets])
    sides = np.roll(corners, -1, axis=1) - corners
    squares = (sides**2).sum(axis=2)
    # These weights give a sphere's own normals (Max, 1999). Tensors need no orientation.
    weights = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1)[:, None]
    weights = weights / (squares * np.roll(squares, 1, axis=1))
    owners = row_ids(np.c_[facets.ravel(), sheet.repeat(3)]).reshape(-1, 3)
    tensors = np.zeros((owners.max() + 1, 3, 3))
    np.add.at(tensors, owners, np.einsum("fk,fi,fj->fkij", weights, normals, normals))
    own = np.linalg.eigh(tensors)[1][..., -1][owners]
    bulges = sum(
        sign * n * (sides * n).sum(axis=2, keepdims=True) / 8
        for sign, n in ((-1, own), (1, np.roll(own, -1, axis=1)))
    )
    edges = row_ids(np.sort(np.stack([facets, np.roll(facets, -1, axis=1)], 2).reshape(-1, 2)))
    edges, curved = edges.reshape(-1, 3), abs(planes).max(axis=1) == 0
    once = np.unique(row_ids(np.c_[edges.ravel(), sheet.repeat(3)]), return_index=True)[1]
    moves, middles = np.zeros((2, edges.max() + 1, 3))
    np.add.at(moves, edges.ravel()[once], np.reshape(bulges * curved[:, None, None], (-1, 3))[once])
    flat, normal = edges[~curved], planes[~curved, None]
    moves[flat] -= normal * (moves[flat] * normal).sum(axis=2, keepdims=True)
    middles[edges] = corners + sides / 2
    edges = edges + len(points)
    tips = [np.c_[facets[:, k], edges[:, k], edges[:, k - 1]] for k in range(3)]
    return np.vstack([points, middles + moves]), np.vstack([*tips, edges])
