"""Smooth curves through the vertices of a plane boundary, as arcs of circles.

Vertices that lie on one line or circle give that. Between the others, each segment becomes two arcs
that share a tangent (a biarc), so the curve has no corner. Points are complex numbers here.
"""

from cmath import exp, phase
from collections.abc import Iterator
from itertools import pairwise
from math import ceil, floor, pi, sin, tan

import numpy as np

from pinnsweep.geometry.meshes.boundary import BoundaryMesh

SHARP = np.radians(30) - 1e-6  # facets that turn by less are one smooth surface
NOISE = 2e-6  # of the largest coordinate: how far a file's rounding may move a vertex
# A facet this many times longer than its neighbours is straight, since a mesher would have divided
# a curve.
LONGER = 3

CircularArc = tuple[
    complex, complex, float
]  # an arc's ends, and half the angle by which it turns left


def arcs_of(boundary: BoundaryMesh, smooth: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return monotone arcs as rows of x0, y0, x1, y1 and curvature, and each one's source facet."""
    z, rows, sources = boundary.points @ [1, 1j], [], []
    for nodes, facet in _chains(boundary, z):
        for arc in _circular_arcs(z[nodes], NOISE * abs(boundary.points).max(), smooth):
            rows += (parts := list(_monotone(*arc)))
            sources += [facet] * len(parts)
    return np.array(rows), np.array(sources)


def _chains(boundary: BoundaryMesh, z: np.ndarray) -> Iterator[tuple[list[int], int]]:
    """Yield the nodes from one corner, junction or change of name to the next, or around a loop."""
    facets, classes = boundary.facets.tolist(), boundary.classes
    meeting: list[list[int]] = [[] for _ in z]
    for facet, ends in enumerate(facets):
        for node in ends:
            meeting[node].append(facet)

    def runs_through(node: int) -> bool:
        if len(meeting[node]) != 2 or classes[meeting[node][0]] != classes[meeting[node][1]]:
            return False
        before, after = (z[sum(facets[facet]) - node] for facet in meeting[node])
        return abs(phase((after - z[node]) / (z[node] - before))) < SHARP

    passes, done = list(map(runs_through, range(len(z)))), [False] * len(facets)
    starts = [(n, facet) for n, own in enumerate(meeting) if not passes[n] for facet in own]
    longest = np.argsort(-abs(np.diff(z[boundary.facets])[:, 0]), kind="stable").tolist()
    for node, first in starts + [(facets[facet][0], facet) for facet in longest]:
        nodes, facet = [node], first
        while not done[facet]:
            done[facet] = True
            nodes.append(node := sum(facets[facet]) - node)
            facet = sum(meeting[node]) - facet if passes[node] else facet
        if len(nodes) > 1:
            yield nodes, first


def _circular_arcs(z: np.ndarray, noise: float, smooth: bool) -> Iterator[CircularArc]:
    """Yield an arc for each run of vertices on a line or circle, and biarcs between the others."""
    steps = np.diff(z)
    count, lengths = len(steps), abs(steps)
    closed = z[0] == z[-1] and abs(phase(steps[0] / steps[-1])) < SHARP
    # The tangent at each vertex, by the circle through it and its neighbours.
    tangents = np.r_[0, 1 / steps[:-1].conj() + 1 / steps[1:].conj(), 0]
    tangents[[0, -1]] = closed / steps[-1].conj() + closed / steps[0].conj()
    beside = np.minimum(*(np.roll(lengths, shift) for shift in (1, -1)))
    spans, start = [], 0
    while start < count:
        end, turn = _longest_run(z, start, noise, smooth)
        if turn is None and (not smooth or count == 1 or lengths[start] > LONGER * beside[start]):
            turn = 0.0
        if turn is not None:
            chord = z[end] - z[start]
            for vertex, sign in ((start, -1), (end, 1)):
                both = [0, -1] if closed and vertex in (0, count) else [vertex]
                tangents[both] = chord * exp(1j * sign * turn)
        spans.append((start, end, turn))
        start = end
    for start, end, turn in spans:
        p, q = complex(z[start]), complex(z[end])
        first, last = (phase(tangents[k] / (q - p)) if tangents[k] else None for k in (start, end))
        if turn is not None or first is None or last is None:
            yield p, q, turn if turn is not None else last if last is not None else -(first or 0.0)
        elif abs(first + last) * abs(q - p) < noise:
            yield p, q, (last - first) / 2
        else:
            lean = (first - last) / 4
            joint = p + (q - p) * (1 + 1j * tan(lean)) / 2
            yield from ((p, joint, lean - first), (joint, q, last + lean))


def _longest_run(z: np.ndarray, start: int, noise: float, bent: bool) -> tuple[int, float | None]:
    """Return the last vertex on one line or semicircle from `start`, and half the arc's angle.

    If none fits, return the next vertex and None.
    """
    best: tuple[int, float | None] = (start + 1, None)
    # Any three points lie on a circle, and so do four that are symmetric.
    for least in (2, 4) if bent else (2,):
        good, bad, step = start + least - 1, len(z), 1
        while good + 1 < bad:
            end = min(good + step, (good + bad) // 2)
            if (turn := _turn(z[start : end + 1], noise, least > 2)) is None:
                bad = end
            else:
                good, step, best = end, 2 * step, (end, turn) if end > best[0] else best
    return best


def _turn(z: np.ndarray, noise: float, bent: bool) -> float | None:
    """Return half the angle of the arc through all these points, or None if there is none."""
    p, middle, q, lengths = z[0], z[len(z) // 2], z[-1], abs(np.diff(z))
    turn = phase((q - middle) / (middle - p)) if bent else 0.0
    if p == q or abs(turn) > pi / 2 + 0.3 or (bent and lengths.max() > LONGER * lengths.min()):
        return None
    u = (z - p) * (abs(q - p) / (q - p) * exp(1j * turn))
    misses = u.imag - sin(turn) / abs(q - p) * abs(u) ** 2
    return turn if abs(misses).max() <= min(noise, 1e-3 * lengths.min()) else None


def _monotone(p: complex, q: complex, turn: float) -> Iterator[tuple[float, ...]]:
    """Split an arc where its tangent is parallel to an axis."""
    curvature, points = 2 * sin(turn) / abs(q - p) * (abs(turn) > 1e-7), [p]
    low, high = (phase(q - p) + sign * (abs(turn) - 1e-7) for sign in (-1, 1))
    quarters = range(ceil(low * 2 / pi), floor(high * 2 / pi) + 1) if curvature else range(0)
    for quarter in quarters if turn > 0 else reversed(quarters):
        points.append(p + (1j**quarter - exp(1j * (phase(q - p) - turn))) / (1j * curvature))
    for a, b in pairwise([*points, q]):
        yield a.real, a.imag, b.real, b.imag, curvature
