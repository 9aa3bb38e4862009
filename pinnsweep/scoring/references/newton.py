"""Formulas at one point at a time, as an integrator needs them, and their roots."""

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from sympy import Expr, Symbol

from pinnsweep.formulas.calculus import partial, switches, symbols_in
from pinnsweep.formulas.tape import Tape, operation

ITERATIONS = 60
GUESSES = 24  # sizes from which Newton's method looks for a second root


def pointwise(formulas: Sequence[Expr], arguments: Sequence[Symbol]) -> Callable[..., np.ndarray]:
    """Return the formulas as one function of NumPy numbers.

    The tape is run once, to list its operations. Repeating those is several times faster.
    """
    memory: list[Any] = [None] * len(arguments)
    program: list[tuple[Callable[..., Any], int, Any]] = []

    @dataclass
    class Cell:
        position: int

        def __add__(self, other: "Cell") -> "Cell":
            return record(operator.add, self, other)

        def __mul__(self, other: "Cell") -> "Cell":
            return record(operator.mul, self, other)

    def stored(value: Any) -> Cell:
        if not isinstance(value, Cell):
            memory.append(value)
        return value if isinstance(value, Cell) else Cell(len(memory) - 1)

    def record(function: Callable[..., Any], *args: Any) -> Cell:
        positions, result = [stored(arg).position for arg in args], stored(None)
        read = positions if len(args) > 1 else [slice(positions[0], positions[0] + 1)]
        program.append((function, result.position, operator.itemgetter(*read)))
        return result

    cells = Tape.of(formulas).run(
        {symbol.name: Cell(position) for position, symbol in enumerate(arguments)},
        lambda number: stored(np.float64(number)),
        lambda name, *args: record(operation(name), *args),
    )
    results = [cell.position for cell in cells]

    def evaluate(*values: float) -> np.ndarray:
        memory[: len(values)] = values
        for function, position, read in program:
            memory[position] = function(*read(memory))
        return np.array([memory[position] for position in results], float)

    return evaluate


class Equations:
    """As many formulas as there are `symbols` to solve them for. They also read those `given`."""

    def __init__(
        self, residuals: Sequence[Expr], symbols: Sequence[Symbol], given: Sequence[Symbol]
    ) -> None:
        entries = {
            (row, symbols.index(symbol)): partial(residual, symbol)
            for row, residual in enumerate(residuals)
            for symbol in symbols_in(residual)
            if symbol in symbols
        }
        varying = [*entries.values(), *(s for residual in residuals for s in switches(residual))]
        self._is_linear = not any(s in symbols for part in varying for s in symbols_in(part))
        self._is_constant = self._is_linear and all(one.is_Number for one in entries.values())
        self._filled = tuple(np.array(list(entries), int).reshape(-1, 2).T)
        self._evaluate = pointwise([*residuals, *entries.values()], [*given, *symbols])
        self._zeros = np.zeros(len(symbols))
        self._inverse: np.ndarray | None = None

    def root(
        self, given: Sequence[float], guess: np.ndarray, size: np.ndarray | float
    ) -> tuple[np.ndarray, float]:
        """Return a root, or NaN, and a sign that changes where the Jacobian is singular.

        `size` is the root's usual size, against which a root near zero counts as converged.
        """
        count = len(guess)
        if self._inverse is not None:
            return -self._inverse @ self._evaluate(*given, *self._zeros)[:count], 1
        found, matrix = self._zeros if self._is_linear else guess, np.zeros((count, count))
        with suppress(np.linalg.LinAlgError):
            for _ in range(ITERATIONS):
                if not np.isfinite(values := self._evaluate(*given, *found)).all():
                    break
                matrix[self._filled] = values[count:]
                step = np.linalg.solve(matrix, values[:count])
                found = found - step
                if self._is_constant:
                    self._inverse = np.linalg.inv(matrix)
                    return found, 1
                if self._is_linear or (abs(step) <= 1e-10 * np.maximum(abs(found), size)).all():
                    return found, np.linalg.slogdet(matrix)[0]
        return np.full(count, np.nan), 0

    def roots(self, given: Sequence[float]) -> list[np.ndarray]:
        """Return the distinct simple roots that guesses of both signs and many sizes lead to."""
        rng, count, roots = np.random.default_rng(0), len(self._zeros), list[np.ndarray]()
        for size in np.ones(1) if self._is_linear else np.geomspace(1e-6, 1e6, GUESSES):
            for sign in (1, -1, rng.choice([1, -1], count)):
                found, _ = self.root(given, sign * size * rng.uniform(1, 2, count), 1e-6)
                is_new = not any(np.allclose(found, other, 1e-7, 1e-14) for other in roots)
                if np.isfinite(found).all() and is_new:
                    roots.append(found)
        return roots
