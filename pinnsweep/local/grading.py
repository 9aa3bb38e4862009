"""Geometric grading: boxes that shrink by a fixed factor towards a singular point, edge or face."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pinnsweep.geometry.domain import Domain
from pinnsweep.local.partition import Box

GRADING = 0.25  # the share of a side that is cut off towards a singularity
REENTRANT = np.radians(210)  # a corner with a wider angle inside is singular in any problem


class Focus(NamedTuple):
    """A vertex, an edge or a face of a box, and the sides that the boxes at it should have.

    It is flat along the axes on which those sides are finite.
    """

    low: np.ndarray
    high: np.ndarray
    sides: np.ndarray

    @classmethod
    def at(cls, box: Box, ends: Mapping[int, bool], layers: int) -> "Focus":
        """Return the focus at the high or the low end of some of a box's axes."""
        low, high, sides = box.low.copy(), box.high.copy(), np.full(len(box.low), np.inf)
        for axis, is_high in ends.items():
            low[axis] = high[axis] = (box.high if is_high else box.low)[axis]
            sides[axis] = box.sides[axis] * GRADING**layers
        return cls(low, high, sides)


def graded(boxes: Sequence[Box], foci: Sequence[Focus]) -> Iterator[list[Box]]:
    """Yield the parts of each box, once those that end at a focus are about as small as it asks."""
    lows, highs, sides = np.reshape(foci, (-1, 3, len(boxes[0].low))).transpose(1, 0, 2)
    ends = np.array([(box.low, box.high) for box in boxes])[:, :, None]
    overlaps = (ends[:, 0] < highs) & (ends[:, 1] > lows)
    touches = np.where(sides < np.inf, (ends == lows).any(axis=1), overlaps).all(axis=2)
    for box, near in zip(boxes, touches, strict=True):
        yield _parts(box, [foci[k] for k in near.nonzero()[0]])


def corner_foci(boxes: Sequence[Box], domain: Domain) -> Iterator[Focus]:
    """Yield a focus at each re-entrant corner that is a vertex of these boxes of a plane.

    Each asks for two layers.
    """
    ends = np.array([(box.low, box.high) for box in boxes])
    sides = ends[:, 1] - ends[:, 0]
    for point in domain.corners.x[domain.corners.angles > REENTRANT]:
        gaps = abs(ends - point) / sides[:, None]
        if len(at := np.flatnonzero(gaps.min(axis=1).max(axis=1) < 1e-6)):
            vertex = ends[at[0], gaps[at[0]].argmin(axis=0), [0, 1]]
            yield Focus(vertex, vertex, np.exp(np.log(sides[at]).mean(axis=0)) * GRADING**2)


def _parts(box: Box, foci: Sequence[Focus]) -> list[Box]:
    """Cut the side that is most in excess, towards its focus or between two, and go on."""
    excess = np.max([box.sides / focus.sides for focus in foci], axis=0) if foci else np.zeros(1)
    if excess[axis := int(excess.argmax())] <= GRADING**-0.5:
        return [box]
    low, high = box.low[axis], box.high[axis]
    places = {focus.low[axis] for focus in foci if focus.sides[axis] < np.inf}
    share = 0.5 if len(places) > 1 else GRADING if low in places else 1 - GRADING
    return [
        part
        for half in box.cut(axis, low + share * (high - low))
        for part in _parts(half, [focus for focus in foci if _reaches(focus, half, axis)])
    ]


def _reaches(focus: Focus, box: Box, axis: int) -> bool:
    return bool(focus.low[axis] <= box.high[axis] and focus.high[axis] >= box.low[axis])
