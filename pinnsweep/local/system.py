"""The least-squares problem of one set of cells: its weights, residuals and Jacobian.

Each row is divided by the size of its terms in its box's own coordinates. That weights a
second-order equation by h^2 and a flux by h, so a singular corner costs little and does not spoil
the rest. An output's `stiffness` in a subdomain is the sensitivity of the scaled equations to it.
It weights the output's jumps and conditions, so that those of a pressure scale with h, as they
should.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial

import numpy as np

from pinnsweep.local.batches import AT_ONCE, Batch
from pinnsweep.local.equations import Terms
from pinnsweep.local.factor import Factor
from pinnsweep.local.jumps import Jumps
from pinnsweep.local.layout import Arrangement
from pinnsweep.local.mesh import Cell, Mesher
from pinnsweep.local.patches import Patch
from pinnsweep.local.pattern import Pattern
from pinnsweep.support.tasks import TaskPool

DAMPING = 1e-14  # regularises the combinations of features on which no row depends


class LeastSquares:
    """The vector x has each subdomain's weights, output by output, and then the unknowns."""

    def __init__(
        self,
        mesher: Mesher,
        cells: Sequence[Cell],
        further: Sequence[Terms],
        pause: Callable[[], None],
        pool: TaskPool,
        is_whole: bool = True,
    ) -> None:
        self.equations, self.cells, self._pool = mesher.equations, cells, pool
        self.subdomains = [each for cell in cells for each in cell.subdomains.values()]
        ends = np.cumsum([0, *(each.weights.size for each in self.subdomains)]).tolist()
        self.columns = dict(zip(self.subdomains, map(slice, ends, ends[1:]), strict=True))
        self.size = ends[-1] + len(self.equations.start)
        self.points = sum(len(each.rule.x) for each in self.subdomains)
        self.tail = slice(ends[-1], self.size)
        self._numbers = {subdomain: k for k, subdomain in enumerate(self.subdomains)}
        self._outputs = [list(support.outputs) for support in self.equations.supports]
        self._has = np.zeros((len(self.subdomains), self.equations.outputs), bool)
        for k, outputs in enumerate(self._outputs):
            self._has[np.ix_([each.support == k for each in self.subdomains], outputs)] = True
        self._cells = np.repeat(np.arange(len(cells)), [len(cell.subdomains) for cell in cells])
        patches, faces = mesher.rows(cells, further, pause, pool)
        self.batches, self._jumps, self.rows = list[Batch](), list[Jumps](), 0
        self._homes: list[list[int]] = []  # for each batch, the cell of each patch
        for alike in _by_terms(patches):
            self._homes.append([home for home, _ in alike])
            self.batches.append(
                Batch(self.equations, [p for _, p in alike], self.columns, self.rows, pool)
            )
            self.rows += self.batches[-1].size
        for each in faces:
            self._jumps.append(Jumps(each, self._numbers, np.array(ends), self.rows, is_whole))
            self.rows += self._jumps[-1].size
        self._layout = Arrangement(cells, self.columns | {None: self.tail})
        for batch, homes in zip(self.batches, self._homes, strict=True):
            self._layout.add_patches(batch, homes)
        self._layout.add_faces(self._jumps, self._cells)
        self.pattern = Pattern(self._layout.elements, self.size, self.rows)

    def weights(self, tail: np.ndarray) -> np.ndarray:
        return np.concatenate([*(each.weights.ravel() for each in self.subdomains), tail])

    def store(self, x: np.ndarray) -> None:
        for subdomain, columns in self.columns.items():
            subdomain.weights = x[columns].reshape(subdomain.weights.shape)

    def by_output(self, values: np.ndarray, tail: float) -> np.ndarray:
        """Return a vector like x, from [subdomains, outputs] values."""
        spread = np.repeat(values[self._has], self.subdomains[0].weights.shape[1])
        return np.concatenate([spread, np.full(self.size - len(spread), tail)])

    def metric(self, sizes: np.ndarray) -> np.ndarray:
        """Return the factors that turn a step's norm into its root mean square over `sizes`."""
        volumes = np.array([each.volume for each in self.subdomains])
        return self.by_output(np.sqrt(volumes / volumes.sum())[:, None] / sizes, 1.0)

    def constant(self, outputs: np.ndarray, tail: np.ndarray) -> np.ndarray:
        """Return the x at which each output has one value everywhere, or in each subdomain."""
        x = self.by_output(outputs * np.ones((len(self.subdomains), 1)), 0.0)
        x[: self.tail.start].reshape(-1, self.subdomains[0].weights.shape[1])[:, 1:] = 0
        x[self.tail] = tail
        return x

    def residual(self, x: np.ndarray) -> np.ndarray:
        """Return the rows, under the scales of the last `linearise`."""
        parts = [batch.residual(x) for batch in self.batches]
        return np.concatenate(parts + [jumps.residual(x) for jumps in self._jumps])

    def losses(self, residual: np.ndarray) -> np.ndarray:
        """Return each cell's sum of squared residuals.

        Readings are left out, as they may be noisy. Balance rows count without their weight, which
        would magnify their rounding.
        """
        found = np.zeros(len(self.cells))
        for batch, homes in zip(self.batches, self._homes, strict=True):
            if not batch.terms.is_data:
                np.add.at(found, homes, batch.losses(residual))
        for jumps in self._jumps:
            np.add.at(
                found, self._cells[jumps.owners], jumps.losses(residual).sum(axis=0)[:, None] / 2
            )
        return found

    def unfitted(self, residual: np.ndarray) -> float:
        """Return the part of the `losses` that comes from rows that were only measured."""
        return sum(float(jumps.losses(residual)[1].sum()) for jumps in self._jumps)

    def linearise(
        self,
        x: np.ndarray,
        sizes: np.ndarray,
        readings: Mapping[Terms, np.ndarray],
        pause: Callable[[], None],
    ) -> Factor | None:
        """Scale the rows and return the Jacobian at x, unless that is not finite.

        It takes the place of the last one. `sizes` are those of the outputs, and `readings` has the
        weights of the terms of data.
        """
        parts = [batch.linearise(x) for batch in self.batches]
        if not all(np.isfinite(part).all() for part in parts):
            return None
        stiffness = self._scale(parts, sizes, readings)
        factor, tasks = self._assembly
        self._pool.run(tasks, pause)
        factor.factorise(DAMPING * self.by_output(stiffness**2, 1e-12), pause)
        return factor

    @cached_property
    def _assembly(self) -> tuple[Factor, list[Callable[[], None]]]:
        """Return the matrix, and the tasks that fill it in."""
        factor = Factor(self.pattern, self._pool)
        return factor, [
            partial(rows.fill, first, targets[first : first + AT_ONCE])
            for rows, targets in self._layout.targets(factor.blocks)
            for first in range(0, len(targets), AT_ONCE)
        ]

    def _scale(
        self, parts: Sequence[np.ndarray], sizes: np.ndarray, readings: Mapping[Terms, np.ndarray]
    ) -> np.ndarray:
        """Set the scales of all rows, and return the stiffness as [subdomains, outputs]."""
        stiffness = np.zeros((len(self.subdomains) + 1, len(sizes)))
        outputs = np.arange(len(sizes))
        owners = [self._owners(batch) for batch in self.batches]
        for batch, part, own in zip(self.batches, parts, owners, strict=True):
            if batch.terms.has_volume:
                batch.scale(scales := _inverse(np.linalg.norm(part * [*sizes, 1], axis=2)))
                largest = (part[..., :-1] * scales[..., None]).max(axis=1)
                np.maximum.at(stiffness, (own, outputs), largest)
        stiffness = np.where(stiffness > 0, stiffness, 1 / sizes)
        for batch, part, own in zip(self.batches, parts, owners, strict=True):
            if batch.terms.is_data:
                batch.scale(np.tile(readings[batch.terms], (len(part), 1)))
            elif not batch.terms.has_volume:
                local = np.column_stack([1 / stiffness[own, outputs], np.ones(len(own))])
                batch.scale(_inverse(np.linalg.norm(part * local[:, None], axis=2)))
        for jumps in self._jumps:
            jumps.scale(stiffness)
        return stiffness[:-1]

    def _owners(self, batch: Batch) -> np.ndarray:
        """Return the subdomain that gives each output on each patch, or -1."""
        found = np.empty((len(batch.patches), self.equations.outputs), int)
        for k, outputs in enumerate(self._outputs):
            own = [self._numbers[p.owners[k]] if k in p.owners else -1 for p in batch.patches]
            found[:, outputs] = np.array(own)[:, None]
        return found


def _by_terms(patches: Sequence[tuple[int, Patch]]) -> list[list[tuple[int, Patch]]]:
    """Return each set of terms' patches with their cells. Those with the same tables adjoin."""
    found: dict[Terms, dict[tuple[int, ...], list[tuple[int, Patch]]]] = {}
    for home, patch in patches:
        kind = tuple(map(id, patch.tables.values()))
        found.setdefault(patch.terms, {}).setdefault(kind, []).append((home, patch))
    return [[pair for alike in kinds.values() for pair in alike] for kinds in found.values()]


def _inverse(sizes: np.ndarray) -> np.ndarray:
    """Return the reciprocals. A term whose sensitivity is zero keeps the scale 1."""
    return 1 / np.where(sizes > 0, sizes, 1)
