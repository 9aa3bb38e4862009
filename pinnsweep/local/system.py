"""The least-squares problem of one set of cells: its weights, residuals and Jacobian.

Each row is divided by the size of its terms in its box's own coordinates. That weights a
second-order equation by h^2 and a flux by h, so a singular corner costs little and does not spoil
the rest. An output's `stiffness` in a subdomain is the sensitivity of the scaled equations to it.
It weights the output's jumps and conditions, so that those of a pressure scale with h, as they
should.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pinnsweep.local.batches import Batch
from pinnsweep.local.equations import Terms
from pinnsweep.local.factor import Element, Factor, Pattern
from pinnsweep.local.mesh import Cell, Mesher
from pinnsweep.local.subdomains import Subdomain
from pinnsweep.support.tasks import TaskPool

DAMPING = 1e-14  # regularises the combinations of features on which no row depends


@dataclass
class _Draft:
    """An element, while its rows are gathered. The owner None stands for the unknown constants."""

    path: str
    owners: dict[Subdomain | None, None] = field(default_factory=dict)
    rows: list[np.ndarray] = field(default_factory=lambda: [np.empty(0, int)])
    sides: list[np.ndarray] = field(default_factory=lambda: [np.empty(0)])


class LeastSquares:
    """The vector x has each subdomain's weights, output by output, and then the unknowns."""

    def __init__(
        self,
        mesher: Mesher,
        cells: Sequence[Cell],
        further: Sequence[Terms],
        pause: Callable[[], None],
        pool: TaskPool,
    ) -> None:
        self.equations, self.cells, self._pool = mesher.equations, cells, pool
        self.subdomains = [each for cell in cells for each in cell.subdomains.values()]
        ends = np.cumsum([0, *(each.weights.size for each in self.subdomains)]).tolist()
        self.columns = dict(zip(self.subdomains, map(slice, ends, ends[1:]), strict=True))
        self.size = ends[-1] + len(self.equations.start)
        self.points = sum(len(each.rule.x) for each in self.subdomains)
        self.tail = slice(ends[-1], self.size)
        self._numbers = {subdomain: k for k, subdomain in enumerate(self.subdomains)}
        self._outputs = [np.array(support.outputs) for support in self.equations.supports]
        patches, self._faces = mesher.rows(cells, further, pause)
        self.batches: list[Batch] = []
        self._homes: list[np.ndarray] = []  # for each batch, the cell of each patch
        rows = 0
        for terms in dict.fromkeys(patch.terms for _, patch in patches):
            homes, own = zip(*(pair for pair in patches if pair[1].terms is terms), strict=True)
            self.batches.append(Batch(self.equations, own, self.columns, rows))
            self._homes.append(np.array(homes))
            rows += self.batches[-1].size
        ends = np.cumsum([rows, *(len(face.outputs) for _, _, face in self._faces)]).tolist()
        self._face_rows, self.rows = list(map(slice, ends, ends[1:])), ends[-1]
        self._face_scales: list[np.ndarray] = []
        self._lay_out()

    def weights(self, tail: np.ndarray) -> np.ndarray:
        return np.concatenate([*(each.weights.ravel() for each in self.subdomains), tail])

    def store(self, x: np.ndarray) -> None:
        for subdomain, columns in self.columns.items():
            subdomain.weights = x[columns].reshape(subdomain.weights.shape)

    def by_output(self, values: np.ndarray, tail: float) -> np.ndarray:
        """Return a vector like x, from [subdomains, outputs] values."""
        own = (values[k, self._outputs[each.support]] for k, each in enumerate(self.subdomains))
        spread = np.repeat(np.concatenate(list(own)), self.subdomains[0].weights.shape[1])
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
        for (_, _, face), scale in zip(self._faces, self._face_scales, strict=True):
            (a, b), (left, right), (first, second) = face[:3]
            jump = first * (left @ x[self.columns[a]]) + second * (right @ x[self.columns[b]])
            parts.append(scale * jump)
        return np.concatenate(parts)

    def losses(self, residual: np.ndarray) -> np.ndarray:
        """Return each cell's sum of squared residuals.

        Readings are left out, as they may be noisy. Balance rows count without their weight, which
        would magnify their rounding.
        """
        found = np.zeros(len(self.cells))
        for batch, homes in zip(self.batches, self._homes, strict=True):
            if not batch.terms.is_data:
                np.add.at(found, homes, batch.losses(residual))
        for (i, j, face), rows in zip(self._faces, self._face_rows, strict=True):
            jumps = residual[rows] / face.weights
            np.add.at(found, [i, j], jumps @ jumps / 2)
        return found

    def linearise(
        self,
        x: np.ndarray,
        sizes: np.ndarray,
        readings: Mapping[Terms, np.ndarray],
        pause: Callable[[], None],
    ) -> Factor | None:
        """Scale the rows and return the Jacobian at x, unless that is not finite.

        `sizes` are those of the outputs, and `readings` has the weights of the terms of data.
        """
        parts = [batch.linearise(x) for batch in self.batches]
        if not all(np.isfinite(part).all() for part in parts):
            return None
        stiffness = self._scale(parts, sizes, readings)
        blocks = [np.zeros((len(e.rows), len(e.columns))) for e in self.pattern.elements]
        filled = [0] * len(blocks)

        def add(cell: int, pieces: Mapping[Subdomain | None, np.ndarray]) -> None:
            rows = slice(filled[cell], filled[cell] + len(next(iter(pieces.values()))))
            for owner, piece in pieces.items():
                blocks[cell][rows, self._places[cell][owner]] = piece
            filled[cell] = rows.stop

        for batch, homes in zip(self.batches, self._homes, strict=True):
            for cell, pieces in zip(homes, batch.blocks(), strict=True):
                pause()
                add(cell, pieces)
        for k, i, j in self._face_order:
            face, scale = self._faces[k][2], self._face_scales[k]
            a, b = (t * (s * scale)[:, None] for t, s in zip(face.tables, face.scales, strict=True))
            if i != j:
                add(i, {face.sides[0]: a})
                add(j, {face.sides[1]: b})
            elif face.sides[0] is face.sides[1]:
                add(i, {face.sides[0]: a + b})
            else:
                add(i, {face.sides[0]: a, face.sides[1]: b})
        damping = DAMPING * self.by_output(stiffness**2, 1e-12)
        return Factor(self.pattern, blocks, damping, pause, self._pool)

    def _scale(
        self, parts: Sequence[np.ndarray], sizes: np.ndarray, readings: Mapping[Terms, np.ndarray]
    ) -> np.ndarray:
        """Set the scales of all rows, and return the stiffness as [subdomains, outputs]."""
        stiffness = np.zeros((len(self.subdomains) + 1, len(sizes)))
        outputs = np.arange(len(sizes))
        owners = [self._owners(batch) for batch in self.batches]
        for batch, part, own in zip(self.batches, parts, owners, strict=True):
            if batch.terms.has_volume:
                batch.scales = _inverse(np.linalg.norm(part * [*sizes, 1], axis=2))
                largest = (part[..., :-1] * batch.scales[..., None]).max(axis=1)
                np.maximum.at(stiffness, (own, outputs), largest)
        stiffness = np.where(stiffness > 0, stiffness, 1 / sizes)
        for batch, part, own in zip(self.batches, parts, owners, strict=True):
            if batch.terms.is_data:
                batch.scales[:] = readings[batch.terms]
            elif not batch.terms.has_volume:
                local = np.pad(1 / stiffness[own, outputs], ((0, 0), (0, 1)), constant_values=1)
                batch.scales = _inverse(np.linalg.norm(part * local[:, None], axis=2))
        self._face_scales = [
            np.minimum(*(stiffness[self._numbers[side]] for side in face.sides))[
                self._outputs[face.sides[0].support][face.outputs]
            ]
            for _, _, face in self._faces
        ]
        return stiffness[:-1]

    def _owners(self, batch: Batch) -> np.ndarray:
        """Return the subdomain that gives each output on each patch, or -1."""
        found = np.full((len(batch.patches), self.equations.outputs), -1)
        for row, patch in zip(found, batch.patches, strict=True):
            for k, subdomain in patch.owners.items():
                row[self._outputs[k]] = self._numbers[subdomain]
        return found

    def _lay_out(self) -> None:
        """Make each cell an element, with its patches' rows and then those of its faces.

        Where many small cells meet one side of a large one, their traces would outnumber its
        columns. Each of those faces is an element of its own, which has the columns of both.
        """
        drafts = [_Draft(cell.box.path + "0") for cell in self.cells]
        for draft, cell in zip(drafts, self.cells, strict=True):
            draft.owners |= dict.fromkeys(cell.subdomains.values())
        for batch, homes in zip(self.batches, self._homes, strict=True):
            for k, (home, patch) in enumerate(zip(homes, batch.patches, strict=True)):
                drafts[home].rows.append(batch.rows_of(k))
                drafts[home].owners |= dict.fromkeys(patch.owners.values())
                drafts[home].owners |= {None: None} if batch.terms.unknowns else {}
        traces: Counter[tuple[Subdomain, int, int]] = Counter()
        for _, _, face in self._faces:
            for side, subdomain in enumerate(face.sides):
                traces[subdomain, face.axis, side] += len(face.outputs)
        self._face_order: list[tuple[int, int, int]] = []  # each face, and its two elements
        extra: Counter[int] = Counter()
        row_numbers, column_numbers = np.arange(self.rows), np.arange(self.size)
        for k in sorted(range(len(self._faces)), key=lambda k: len(set(self._faces[k][:2]))):
            (i, j, face), own = self._faces[k], row_numbers[self._face_rows[k]]
            crowded = [traces[s, face.axis, n] > s.weights.size for n, s in enumerate(face.sides)]
            if i != j and any(crowded):
                small = j if crowded[0] else i
                path = self.cells[small].box.path + "1" * (extra[small] + 1) + "0"
                extra[small] += 1
                drafts.append(_Draft(path, dict.fromkeys(face.sides)))
                i = j = len(drafts) - 1
            for home, sign in {i: 1.0, j: -1.0}.items():
                drafts[home].rows.append(own)
                drafts[home].sides += [np.full(len(own), sign)] * (i != j)
            self._face_order.append((k, i, j))
        self._places, elements = [], []
        for draft in drafts:
            columns = [column_numbers[self.columns[s] if s else self.tail] for s in draft.owners]
            ends = np.cumsum([0, *map(len, columns)]).tolist()
            self._places.append(dict(zip(draft.owners, map(slice, ends, ends[1:]), strict=True)))
            parts = (np.concatenate(each) for each in (columns, draft.rows, draft.sides))
            elements.append(Element(draft.path, *parts))
        self.pattern = Pattern(elements, self.size, self.rows)


def _inverse(sizes: np.ndarray) -> np.ndarray:
    """Return the reciprocals. A term whose sensitivity is zero keeps the scale 1."""
    return 1 / np.where(sizes > 0, sizes, 1)
