"""Sparse least squares, for a matrix that is a sum of dense elements.

The normal equations are factored by the multifrontal method, along the tree of cuts that made the
boxes, which is a nested dissection. A row that two elements share would couple all their columns.
So each such row gets an unknown of its own, its trace t: the minimum over t of 2(a - t)^2 + 2(b +
t)^2 is (a + b)^2. Columns are then eliminated inside their elements, and fronts hold only traces,
which are a third as many. Conjugate gradients on the rows restore the digits that forming the
normal equations loses.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count, pairwise
from threading import Event, get_ident
from typing import NamedTuple

import numpy as np
from numpy.linalg import LinAlgError
from scipy.linalg.blas import dtrsv

from pinnsweep.optimizers.algebra import blas
from pinnsweep.support.tasks import TaskPool

MOST_ITERATIONS = 30
# Relative shifts of the diagonal, tried in turn until Cholesky succeeds.
SHIFTS = (1e-15, 1e-13, 1e-11, 1e-8)

_Update = tuple[np.ndarray, np.ndarray]  # positions, and a symmetric matrix to add there


class Element(NamedTuple):
    """The position of a dense block in the matrix. Its last rows are shared with other elements."""

    path: str  # of its box in the tree: a 0 or a 1 for each cut
    columns: np.ndarray
    rows: np.ndarray
    sides: np.ndarray  # 1 or -1 for each shared row, and the opposite in the other element


@dataclass(eq=False)
class _Front:
    """A node of the elimination tree. It eliminates `start:end`, and updates the `rest`."""

    start: int
    end: int
    rest: np.ndarray
    children: list["_Front"] = field(default_factory=list)
    element: int | None = None

    @property
    def is_idle(self) -> bool:
        return self.start == self.end and self.element is None


class Pattern:
    """The order of elimination, which serves all matrices with the same elements.

    The unknowns are the columns, followed by a trace for each row. Only the traces of shared rows
    are used.
    """

    def __init__(self, elements: Sequence[Element], columns: int, rows: int) -> None:
        self.elements, self.columns, self.rows = elements, columns, rows
        self.unknowns = [
            np.concatenate([e.columns, columns + e.rows[len(e.rows) - len(e.sides) :]])
            for e in elements
        ]
        ranked = sorted(range(len(elements)), key=lambda k: elements[k].path)
        self._first, self._last = np.full((2, columns + rows), [[len(ranked)], [-1]])
        for rank, k in enumerate(ranked):
            self._last[self.unknowns[k]] = rank
        for rank, k in reversed(list(enumerate(ranked))):
            self._first[self.unknowns[k]] = rank
        self.positions, self.size = np.full(columns + rows, -1), 0
        self.fronts: list[_Front] = []  # each after its children
        self._dissect(ranked, 0, len(ranked))
        self.fronts = [front for front in self.fronts if not front.is_idle]
        for front in self.fronts:
            front.rest = np.sort(self.positions[front.rest])

    @property
    def entries(self) -> int:
        """Return about how many numbers a matrix and its factor hold together."""
        sizes = np.array([(f.end - f.start, len(f.rest)) for f in self.fronts])
        blocks = sum(len(e.rows) * len(e.columns) for e in self.elements)
        return int(blocks + sizes[:, 0] @ sizes.sum(axis=1) + 3 * sizes[:, 1].max() ** 2)

    def _dissect(self, ranked: list[int], first: int, end: int) -> _Front:
        """Eliminate each unknown in the smallest subtree that has all of its elements."""
        if end - first == 1:
            children, unknowns = [], self.unknowns[ranked[first]]
        else:
            paths = [self.elements[k].path for k in ranked[first:end]]
            depth = next(k for k, bit in enumerate(paths[0]) if bit != paths[-1][k])
            middle = first + sum(path[depth] == "0" for path in paths)
            children = [self._dissect(ranked, first, middle), self._dissect(ranked, middle, end)]
            unknowns = np.union1d(children[0].rest, children[1].rest)
            # A front that eliminates nothing would only copy its children's matrices.
            children = [each for c in children for each in (c.children if c.is_idle else [c])]
            # Sorted by element, a subtree's unknowns form few contiguous runs.
            unknowns = unknowns[np.argsort(self._first[unknowns], kind="stable")]
        is_own = (self._first[unknowns] >= first) & (self._last[unknowns] < end)
        start, self.size = self.size, self.size + int(is_own.sum())
        self.positions[unknowns[is_own]] = np.arange(start, self.size)
        element = None if children else ranked[first]
        self.fronts.append(_Front(start, self.size, unknowns[~is_own], children, element))
        return self.fronts[-1]


class Factor:
    """A matrix with the Cholesky factor of its normal equations, plus `damping` on the diagonal.

    `pause` is called between fronts, and may raise.
    """

    def __init__(
        self,
        pattern: Pattern,
        blocks: Sequence[np.ndarray],
        damping: np.ndarray,
        pause: Callable[[], None],
        pool: TaskPool,
    ) -> None:
        self.pattern, self.blocks, self.damping = pattern, blocks, damping
        for shift in SHIFTS:
            try:
                self._parts = self._factored(shift, pause, pool)
                return
            except LinAlgError:
                if shift == SHIFTS[-1]:
                    raise

    def times(self, x: np.ndarray) -> np.ndarray:
        result = np.zeros(self.pattern.rows)
        for element, block in zip(self.pattern.elements, self.blocks, strict=True):
            result[element.rows] += block @ x[element.columns]
        return result

    def transposed_times(self, r: np.ndarray) -> np.ndarray:
        result = np.zeros(self.pattern.columns)
        for element, block in zip(self.pattern.elements, self.blocks, strict=True):
            result[element.columns] += r[element.rows] @ block
        return result

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        """Return the solution of the normal equations for this right-hand side."""
        positions = self.pattern.positions[: self.pattern.columns]
        z = np.zeros(self.pattern.size)
        z[positions] = gradient
        for front, root, beside in self._parts:
            own = z[front.start : front.end]
            own[:] = dtrsv(root, own, trans=1)
            z[front.rest] -= own @ beside
        for front, root, beside in reversed(self._parts):
            own = z[front.start : front.end]
            own[:] = dtrsv(root, own - beside @ z[front.rest])
        return z[positions]

    def least_squares(
        self,
        target: np.ndarray,
        accuracy: float = 1e-3,
        force: np.ndarray | float = 0.0,
        rough: bool = False,
    ) -> np.ndarray:
        """Return the x that minimises |A x - target|, by preconditioned conjugate gradients.

        `force` is added to the right-hand side of the normal equations. The iteration ends once a
        step changes x by less than the share `accuracy`. Unless `rough` is set, the squared
        residual must have settled likewise.
        """
        x, direction = np.zeros((2, self.pattern.columns))
        residual, before = target.copy(), np.inf
        for _ in range(MOST_ITERATIONS):
            gradient = self.transposed_times(residual) + force
            preconditioned = self.solve(gradient)
            if not (now := gradient @ preconditioned) > 0:
                break
            direction, before = preconditioned + now / before * direction, now
            image = self.times(direction)
            length = now / (image @ image)
            x += length * direction
            residual -= length * image
            is_still = length**2 * (direction @ direction) <= accuracy**2 * (x @ x)
            if is_still and (rough or length * now <= accuracy * (residual @ residual)):
                break
        return x

    def _factored(
        self, shift: float, pause: Callable[[], None], pool: TaskPool
    ) -> list[tuple[_Front, np.ndarray, np.ndarray]]:
        """Return each front with its rows of the factor, as a triangle and the block beside it.

        Threads take the leaves in turn. The one that finishes a front's last child goes on to that
        front. Children are always added in the same order, so the result is the same to the bit on
        any number of threads. Only the calling thread calls `pause`.
        """
        fronts, caller, failed = self.pattern.fronts, get_ident(), Event()
        parents = {child: front for front in fronts for child in front.children}
        finished = {front: count(1) for front in fronts}
        parts, updates = dict[_Front, tuple[np.ndarray, np.ndarray]](), dict[_Front, _Update]()

        def eliminate(front: _Front) -> None:
            if front.element is None:
                pivot, beside, rest = _joined(front, [updates.pop(c) for c in front.children])
            elif front.start == front.end:
                updates[front] = self._whole(front.element, shift)
                return
            else:
                pivot, beside, rest = self._leaf(front, front.element, shift)
            if not blas.cholesky(pivot):
                raise LinAlgError("The normal equations are not positive definite.")
            if len(rest):
                blas.divide(pivot, beside)
                blas.multiply(beside, beside, rest, -1.0, 1.0)
            parts[front], updates[front] = (pivot, beside), (front.rest, rest)

        def climb(front: _Front | None) -> None:
            try:
                while front and not failed.is_set():
                    if get_ident() == caller:
                        pause()
                    eliminate(front)
                    front = parents.get(front)
                    if front and next(finished[front]) < len(front.children):
                        return
            except BaseException:
                failed.set()
                raise

        pool.run([partial(climb, front) for front in fronts if not front.children])
        return [(front, *parts[front]) for front in fronts if front in parts]

    def _leaf(self, front: _Front, k: int, shift: float) -> list[np.ndarray]:
        """Return the three blocks of an element's front."""
        columns = len(self.pattern.elements[k].columns)
        if front.end - front.start != columns:  # it shares some with other elements
            return _joined(front, [self._whole(k, shift)])
        normal, coupling, traces = self._normal(k, shift)
        order = np.argsort(self.pattern.positions[self.pattern.unknowns[k][columns:]])
        return [normal, coupling[order].T, traces]

    def _whole(self, k: int, shift: float) -> _Update:
        normal, coupling, traces = self._normal(k, shift)
        whole = np.block([[normal + np.triu(normal, 1).T, coupling.T], [coupling, traces]])
        return self.pattern.positions[self.pattern.unknowns[k]], whole.T

    def _normal(self, k: int, shift: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return an element's normal matrix as three blocks.

        They are columns by columns (only the upper triangle), traces by columns, and traces by
        traces.
        """
        element, block = self.pattern.elements[k], self.blocks[k]
        own, shared = np.split(block, [len(block) - len(element.sides)])
        normal = np.zeros((len(element.columns),) * 2, order="F")
        for rows, weight in ((own, 1.0), (shared, 2.0)):
            if len(rows):
                blas.multiply(rows, rows, normal, weight, 1.0)
        diagonal = np.einsum("ii->i", normal)
        diagonal += shift * diagonal + self.damping[element.columns]
        traces = np.diag(np.full(len(shared), 2 + 2 * shift)).T
        return normal, shared * (-2.0 * element.sides[:, None]), traces


def _joined(front: _Front, updates: list[_Update]) -> list[np.ndarray]:
    """Add symmetric matrices into a front's three blocks, a contiguous run of positions at a time.

    If a matrix's positions ascend, only its upper triangle is needed.
    """
    own, others = front.end - front.start, len(front.rest)
    shapes = (own, own), (own, others), (others, others)
    blocks = [np.zeros(shape, order="F") for shape in shapes]
    for positions, update in updates:
        if not len(positions):
            continue
        is_later = positions >= front.end
        places = np.where(is_later, front.rest.searchsorted(positions), positions - front.start)
        cuts = (np.flatnonzero((np.diff(places) != 1) | np.diff(is_later)) + 1).tolist()
        runs = [
            (int(is_later[a]), slice(places[a], places[a] + b - a), slice(a, b))
            for a, b in sorted(pairwise([0, *cuts, len(places)]), key=lambda run: positions[run[0]])
        ]
        for number, (right, to_columns, columns) in enumerate(runs):
            for lower, to_rows, rows in runs[: number + 1]:
                target = blocks[right + lower][to_rows, to_columns]
                target += update[rows, columns]
    return blocks
