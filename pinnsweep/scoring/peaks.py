"""Finds narrow features, which a few thousand evenly spread points can miss.

They are the peaks of a source or a coefficient, and the small pieces that a formula's tests or a
shape mark out.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from pinnsweep.formulas.tape import Points, count, select
from pinnsweep.geometry.domain import Domain
from pinnsweep.geometry.places import Place
from pinnsweep.geometry.quadrature import Quadrature
from pinnsweep.problem.lowering import Bundle
from pinnsweep.problem.validation import subsample
from pinnsweep.support.errors import InputError

DENSE = 2**20  # points of a place, on which its known functions are searched
CHECKED = 1024  # the residual is taken on so many of the points that lie on peaks
# With more known functions than this, fewer points are searched, to bound the memory.
MOST_COLUMNS = 16
ORDER = 3  # of the Gauss rule on a piece
NARROW = 0.01  # a piece is narrow if it is less than this share of its place


def narrow_features(bundle: Bundle) -> list[tuple[Points, np.ndarray]]:
    """Return sets of points on such features, with each point's share of the bundle's place."""
    return [*_peaks(bundle), *_pieces(bundle)]


def points_of(domain: Domain, pieces: Sequence[Quadrature]) -> tuple[Points, np.ndarray]:
    """Return the pieces' points with their normals, and their weights."""
    x, normals, weights = (np.concatenate(parts) for parts in zip(*pieces, strict=True))
    return domain.points(x) | domain.named_normals(normals), weights


def _pieces(bundle: Bundle) -> Iterator[tuple[Points, np.ndarray]]:
    """Yield Gauss points of the narrow pieces, with their weights.

    A small piece of boundary counts as much as a large one, since a thin wire at a fixed potential
    sets the field all around it.
    """
    place = bundle.source
    if not (isinstance(place, Place) and place.dimensions):
        return
    domain = place.domain
    breaks = list(dict.fromkeys(s for rule in bundle.rules for s in domain.switches(rule.residual)))
    if not (breaks or (domain.region and not place.has_volume)):
        return
    try:
        pieces = place.quadrature(domain.low, domain.high, ORDER, tuple(breaks))
    except InputError:  # its edges tie too many coordinates together
        return
    total = sum(piece.weights.sum() for piece in pieces)
    if narrow := [piece for piece in pieces if 0 < piece.weights.sum() < NARROW * total]:
        points, weights = points_of(domain, narrow)
        is_hole = domain.region and not place.has_volume
        yield (
            points,
            np.full(len(weights), 1 / len(weights) / len(pieces)) if is_hole else weights / total,
        )


def _peaks(bundle: Bundle) -> Iterator[tuple[Points, np.ndarray]]:
    """Yield points where a known function is far outside its usual range, with their weights."""
    place = bundle.source
    if not (isinstance(place, Place) and place.dimensions and bundle.group.columns):
        return
    fewer = max(1 if place.dimensions > 1 else 8, len(bundle.group.columns) // MOST_COLUMNS)
    dense = place.probe(DENSE // fewer)
    found = np.zeros(count(dense), bool)
    for usual, column in zip(bundle.columns(place.survey), bundle.columns(dense), strict=True):
        low, high = np.nanmin(usual), np.nanmax(usual)
        found |= (column < 2 * low - high) | (column > 2 * high - low)
    if found.any():
        peaks = subsample(select(dense, found), CHECKED)
        yield peaks, np.full(count(peaks), found.mean() / count(peaks))
