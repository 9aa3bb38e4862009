"""Sparse least squares, for a matrix that is a sum of dense blocks.

The normal equations are factored by the multifrontal method. Conjugate gradients on the rows then
restore the digits that forming those equations loses. Compiled code does the arithmetic, a subtree
at a time. It adds a front's children in a fixed order, so threads change no bit.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import count, pairwise
from threading import Event, get_ident

import numpy as np
from numpy.linalg import LinAlgError

from pinnsweep.backends.cpu import sparse_abi as abi
from pinnsweep.local.pattern import Front, Pattern, offsets
from pinnsweep.optimizers.algebra import blas
from pinnsweep.support.tasks import TaskPool

MOST_ITERATIONS = 30
# Relative shifts of the diagonal, tried in turn until Cholesky succeeds.
SHIFTS = (1e-15, 1e-13, 1e-11, 1e-8)
# The entries of a task's panels. A smaller task would not repay its start, and a larger one would
# delay a pause. Between those, each thread gets about so many `TASKS`.
SMALLEST_TASK, LARGEST_TASK, TASKS = 3e5, 5e6, 12


@dataclass(eq=False)
class _Task:
    """The fronts `first:end`: a whole subtree, or one front above some other tasks."""

    first: int
    end: int
    parent: "_Task | None"
    children: list["_Task"] = field(default_factory=list)


class Factor:
    """A matrix, and the Cholesky factor of its normal equations.

    Fill in its `blocks` and call `factorise`, as often as the matrix changes.
    """

    def __init__(self, pattern: Pattern, pool: TaskPool) -> None:
        self.pattern, self._pool, self._kernel = pattern, pool, abi.kernel()
        fronts, blocks = pattern.fronts, pattern.blocks
        # NumPy asks for huge pages for one large array, which saves most of the page faults.
        starts = offsets(sizes := blocks["rows"] * blocks["columns"])
        parts = np.split(numbers := np.empty(sizes.sum()), starts[1:])
        self.blocks = [
            part.reshape(-1, n) for part, n in zip(parts, blocks["columns"], strict=True)
        ]
        for k in np.flatnonzero(blocks["owners"] > 1):  # some of their rows leave an owner out
            self.blocks[k][:] = 0
        blocks["matrix"] = numbers.ctypes.data + 8 * starts
        sizes = fronts["own"] * (fronts["own"] + fronts["rest"])
        self._panels = np.empty(sizes.sum())
        fronts["panel"] = self._panels.ctypes.data + 8 * offsets(sizes)
        self._is_held = np.bincount(pattern.all_rows, minlength=pattern.rows) > 0  # by some block
        self._stack = _stack(pattern)
        share = sizes.sum() / (TASKS * pool.threads) if pool.threads > 1 else np.inf
        self._tasks = _tasks(pattern, sizes, np.clip(share, SMALLEST_TASK, LARGEST_TASK))

    def factorise(self, damping: np.ndarray, pause: Callable[[], None]) -> None:
        """Factor the normal equations, plus `damping` on their diagonal. `pause` may raise."""
        for shift in SHIFTS:
            try:
                self._factorise(damping[self.pattern.all_columns], shift, pause)
                break
            except LinAlgError:
                if shift == SHIFTS[-1]:
                    raise

    def times(self, x: np.ndarray) -> np.ndarray:
        pattern = self.pattern
        return self._product(abi.TIMES, x[pattern.all_columns], pattern.all_rows, pattern.rows)

    def transposed_times(self, r: np.ndarray) -> np.ndarray:
        rows, columns = self.pattern.all_rows, self.pattern.all_columns
        return self._product(abi.TRANSPOSED, r[rows], columns, self.pattern.columns)

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        """Return the solution of the normal equations for this right-hand side."""
        z, done = np.zeros(self.pattern.length), {task: Event() for task in self._tasks}
        z[self.pattern.positions] = gradient
        apply = self._applier(z, z)

        def descend(task: _Task) -> None:
            try:
                if task.parent:
                    done[task.parent].wait()
                apply(abi.BACKWARD, task.first, task.end)
            finally:
                done[task].set()

        self._upwards(lambda task: apply(abi.FORWARD, task.first, task.end))
        self._pool.run([partial(descend, task) for task in self._tasks])
        return z[self.pattern.positions]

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
        residual, before = target * self._is_held, np.inf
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

    def _factorise(self, damping: np.ndarray, shift: float, pause: Callable[[], None]) -> None:
        fronts, caller = self.pattern.fronts, get_ident()
        normal = int(self.pattern.blocks["columns"].max()) ** 2
        updates: dict[_Task, np.ndarray] = {}

        def eliminate(task: _Task) -> None:
            if get_ident() == caller:
                pause()
            inner, root = slice(task.first, task.end - 1), task.end - 1
            sizes = fronts["rest"][task.first : task.end] ** 2
            starts = normal + self._stack[inner] - self._stack[root] - sizes[-1]
            scratch = np.empty((starts + sizes[:-1]).max(initial=normal))
            updates[task] = np.empty(sizes[-1])
            fronts["update"][inner] = scratch.ctypes.data + 8 * starts
            fronts["update"][root] = updates[task].ctypes.data
            if self._applier(damping, scratch, shift)(abi.FACTOR, task.first, task.end):
                raise LinAlgError("The normal equations are not positive definite.")
            for child in task.children:
                del updates[child]

        self._upwards(eliminate)

    def _upwards(self, act: Callable[[_Task], object]) -> None:
        """Act on each task after its children, on the thread that ends the last of them."""
        finished, failed = {task: count(1) for task in self._tasks}, Event()

        def climb(task: _Task | None) -> None:
            try:
                while task and not failed.is_set():
                    act(task)
                    task = task.parent
                    if task and next(finished[task]) < len(task.children):
                        return
            except BaseException:
                failed.set()
                raise

        lowest = sorted((task for task in self._tasks if not task.children), key=lambda t: t.first)
        self._pool.run([partial(climb, task) for task in lowest])

    def _product(self, way: int, source: np.ndarray, indices: np.ndarray, size: int) -> np.ndarray:
        parts, tasks = np.zeros(len(indices)), min(len(self._tasks), 4 * self._pool.threads)
        apply, blocks = self._applier(source, parts), len(self.blocks)
        ends = [blocks * k // tasks for k in range(tasks + 1)]
        self._pool.run([partial(apply, way, *pair) for pair in pairwise(ends)])
        return np.bincount(indices, parts, size)

    def _applier(
        self, source: np.ndarray, result: np.ndarray, shift: float = 0.0
    ) -> Callable[[int, int, int], int]:
        """Return a function that applies an operation to a range of fronts or of blocks."""
        arrays = self.pattern.fronts, self.pattern.blocks, source, result
        routines = (blas.address("d" + name) for name in abi.ROUTINES)
        call = np.array((*(array.ctypes.data for array in arrays), *routines, shift), abi.CALL)
        return lambda operation, first, end: self._kernel(operation, call.ctypes.data, first, end)


def _stack(pattern: Pattern) -> np.ndarray:
    """Return the offset of each front's update in a stack, on which its children's follow it."""
    sizes, starts = (pattern.fronts["rest"] ** 2).tolist(), [0] * len(pattern.tree)
    for front in reversed(pattern.tree):
        top = starts[front.number] + sizes[front.number]
        for child in front.children:
            starts[child.number], top = top, top + sizes[child.number]
    return np.array(starts)


def _tasks(pattern: Pattern, sizes: np.ndarray, largest: float) -> list[_Task]:
    """Return the tasks from the top down. A subtree is one task, unless it is too large."""
    inner = {child for front in pattern.tree for child in front.children}
    pending: list[tuple[Front, _Task | None]] = [(f, None) for f in pattern.tree if f not in inner]
    tasks = []
    for front, parent in pending:
        is_whole = sizes[front.first : front.number + 1].sum() <= largest
        tasks.append(
            task := _Task(front.first if is_whole else front.number, front.number + 1, parent)
        )
        if parent:
            parent.children.append(task)
        pending += [] if is_whole else [(child, task) for child in front.children]
    return tasks
