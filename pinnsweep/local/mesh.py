"""The boxes of one solve, with their subdomains, their patches and the faces between them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from pinnsweep.formulas.tape import select
from pinnsweep.geometry.places import Place
from pinnsweep.geometry.quadrature import Quadrature
from pinnsweep.local.cubatures import Cubatures
from pinnsweep.local.equations import Formulation, Terms
from pinnsweep.local.faces import Faces, Joiner, Pair
from pinnsweep.local.features import Features
from pinnsweep.local.partition import Box, neighbours
from pinnsweep.local.patches import Patch, Placer
from pinnsweep.local.subdomains import SLIVER, Expansion, Guess, Subdomain, joined
from pinnsweep.nets.local import nearest
from pinnsweep.problem.model import Rows
from pinnsweep.support.tasks import TaskPool


@dataclass(eq=False)
class Cell:
    """A box with its subdomains. It caches its patches, and those on faces to its neighbours."""

    box: Box
    subdomains: dict[int, Subdomain]  # by support
    patches: dict[Terms, list[Patch] | None] = field(default_factory=dict)  # None if it is missed
    interfaces: dict[tuple[int, Box], list[Patch]] = field(default_factory=dict)


class Mesher:
    """Makes the cells and the rows of one problem in one kind of features."""

    def __init__(self, equations: Formulation, features: Features, marches: bool = False) -> None:
        self.equations, self.features, domain = equations, features, equations.domain
        self.whole = Box(domain.low, domain.high)
        self._cubatures = Cubatures(self.whole, features.points, domain.time if marches else None)
        self._joiner = Joiner(equations, features, self._cubatures)
        self._placer = Placer(equations, features, self._cubatures)
        self._interfaces = [
            terms
            for terms in equations.terms
            if not (terms.has_volume or terms.is_data)
            and len({equations.homes[output][0] for output, _ in terms.derivatives}) > 1
        ]

    def cells(
        self,
        boxes: Sequence[Box],
        guess: Guess | None = None,
        pause: Callable[[], None] = lambda: None,
    ) -> list[Cell]:
        """Return a cell for each box that is not empty. Its outputs are at rest, or `guess`."""
        cells = []
        for box in boxes:
            pause()
            cells += [cell] if (cell := self._cell(box)).subdomains else []
        rest = self.equations.by_support(self.equations.rest)
        for cell in cells:
            for k, subdomain in cell.subdomains.items():
                subdomain.weights[:, 0] = rest[k]
        if guess:
            self.project(cells, guess, np.ones(self.equations.outputs))
        return cells

    def project(self, cells: Sequence[Cell], guess: Guess, sizes: np.ndarray) -> np.ndarray:
        """Project `guess` onto the cells, and return each cell's mean square error."""
        missed = np.zeros(len(cells))
        for k, scales in enumerate(self.equations.by_support(sizes)):
            if own := {i: c.subdomains[k] for i, c in enumerate(cells) if k in c.subdomains}:
                values = guess(k, np.vstack([subdomain.rule.x for subdomain in own.values()]))
                ends = np.cumsum([len(subdomain.rule.x) for subdomain in own.values()])
                for i, part in zip(own, np.split(values, ends[:-1]), strict=True):
                    missed[i] += own[i].project(part) @ scales**-2
        return missed

    def children(self, parent: Cell, boxes: Sequence[Box]) -> list[Cell]:
        """Return cells for these parts of a cell, with its solution projected onto them."""
        cells = [self._cell(box, parent) for box in boxes]
        for cell in cells:
            cell.patches = {terms: None for terms, own in parent.patches.items() if own is None}
            for k, subdomain in cell.subdomains.items():
                subdomain.project(parent.subdomains[k].on(subdomain))
        return [cell for cell in cells if cell.subdomains]

    def expansion(self, cells: Sequence[Cell], tail: np.ndarray) -> Expansion:
        subdomains = [each for cell in cells for each in cell.subdomains.values()]
        return Expansion.of(self.equations, self.features, subdomains, tail)

    def rows(
        self,
        cells: Sequence[Cell],
        further: Sequence[Terms],
        pause: Callable[[], None],
        pool: TaskPool,
    ) -> tuple[list[tuple[int, Patch]], list[Faces]]:
        """Return all patches, each preceded by the index of its cell, and all faces."""
        patches: list[tuple[int, Patch]] = []
        for terms in (*self.equations.terms, *further):
            if isinstance(terms.source, Rows):
                patches += self._readings(terms, terms.source, cells)
                continue
            new = (cell.subdomains for cell in cells if terms not in cell.patches)
            pool.run([task for own in new for task in self._placer.tables(terms, own)], pause)
            for k, cell in enumerate(cells):
                if terms not in cell.patches:
                    pause()
                    cell.patches[terms] = self._placer.within(terms, cell.box, cell.subdomains)
                patches += [(k, patch) for patch in cell.patches[terms] or ()]
        pairs: dict[tuple[int, int], list[Pair]] = {}
        boxes = [cell.box for cell in cells]
        for axis, i, j in neighbours(boxes, self.whole, self.equations.domain.periodic):
            below, above = cells[i].subdomains, cells[j].subdomains
            for k in below.keys() & above.keys():
                pairs.setdefault((k, axis), []).append((below[k], above[k]))
            if self._interfaces and (len(below) > 1 or below.keys() != above.keys()):
                patches += [(i, patch) for patch in self._between(axis, cells[i], cells[j])]
        faces = (self._joiner.faces(*key, each) for key, each in pairs.items())
        return patches, [each for each in faces if each]

    def walls(self, low: np.ndarray, high: np.ndarray) -> Iterator[Quadrature]:
        """Yield the pieces in a box of the boundaries and interfaces that have conditions."""
        low, high = np.maximum(low, self.whole.low), np.minimum(high, self.whole.high)
        for place in dict.fromkeys(terms.source for terms in self.equations.terms):
            if isinstance(place, Place) and not place.has_volume:
                yield from place.quadrature(low, high, 2)

    def _cell(self, box: Box, parent: Cell | None = None) -> Cell:
        """Return a box's cell. A support that misses or fills the `parent` needs no cutting."""
        cell = Cell(box, {})
        for k in parent.subdomains if parent else range(len(self.equations.supports)):
            place, outputs = self.equations.supports[k]
            is_full = parent and parent.subdomains[k].is_uncut
            pieces = [] if is_full else self._cubatures.of(place, box.low, box.high)
            share = 1 if is_full else sum(piece.weights.sum() for piece in pieces) / box.volume
            if share > SLIVER:
                rule = self._cubatures.uncut(box) if share > 1 - SLIVER else joined(pieces)
                cell.subdomains[k] = Subdomain(box, k, len(outputs), rule, self.features)
        return cell

    def _between(self, axis: int, below: Cell, above: Cell) -> list[Patch]:
        """Return the patches that join different supports on the face between two cells."""
        if (key := (axis, above.box)) not in below.interfaces:
            boxes, sides = (below.box, above.box), (below.subdomains, above.subdomains)
            each = (self._placer.between(terms, axis, boxes, sides) for terms in self._interfaces)
            below.interfaces[key] = [patch for patches in each for patch in patches]
        return below.interfaces[key]

    def _readings(
        self, terms: Terms, rows: Rows, cells: Sequence[Cell]
    ) -> Iterator[tuple[int, Patch]]:
        """Yield a patch for each set of subdomains that some readings lie in, or nearest to."""
        x = torch.from_numpy(self.equations.domain.array(rows.training) / self.equations.lengths)
        supports = sorted({self.equations.homes[output][0] for output, _ in terms.derivatives})
        homes = []
        for k in supports:
            own = {i: cell.subdomains[k] for i, cell in enumerate(cells) if k in cell.subdomains}
            boxes = np.array([(each.centre, each.half) for each in own.values()])
            centres, halves = torch.from_numpy(boxes / self.equations.lengths).unbind(dim=1)
            homes.append(np.array(list(own))[nearest(x, centres, halves).numpy()])
        groups, members = np.unique(np.transpose(homes), axis=0, return_inverse=True)
        for number, group in enumerate(groups.tolist()):
            owners = {k: cells[i].subdomains[k] for k, i in zip(supports, group, strict=True)}
            points = select(rows.training, members == number)
            yield group[0], self._placer.of_rows(terms, cells[group[0]].box, owners, points)
