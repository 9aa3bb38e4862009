"""The boxes of one solve, with their subdomains, their patches and the faces between them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from pinnsweep.formulas.tape import select
from pinnsweep.local.cubatures import Cubatures
from pinnsweep.local.equations import Formulation, Terms
from pinnsweep.local.faces import Facet, Joiner
from pinnsweep.local.features import Features
from pinnsweep.local.partition import Box, neighbours
from pinnsweep.local.patches import Patch, Placer
from pinnsweep.local.subdomains import SLIVER, Expansion, Guess, Subdomain, joined
from pinnsweep.nets.local import nearest
from pinnsweep.problem.model import Rows


@dataclass(eq=False)
class Cell:
    """A box with its subdomains. It caches its patches and the faces to its neighbours."""

    box: Box
    subdomains: dict[int, Subdomain]  # by support
    patches: dict[Terms, list[Patch]] = field(default_factory=dict)
    faces: dict[tuple[int, Box], tuple[list[Facet], list[Patch]]] = field(default_factory=dict)


class Mesher:
    """Makes the cells and the rows of one problem in one kind of features."""

    def __init__(self, equations: Formulation, features: Features, marches: bool = False) -> None:
        self.equations, self.features, domain = equations, features, equations.domain
        self.whole = Box(domain.low, domain.high)
        self._cubatures = Cubatures(self.whole, features.points, domain.time if marches else None)
        self._joiner = Joiner(equations, features, self._cubatures)
        self._placer = Placer(equations, self._cubatures, features.degree)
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
        rest = [self.equations.rest[list(outputs)] for _, outputs in self.equations.supports]
        for cell in cells:
            for k, subdomain in cell.subdomains.items():
                subdomain.weights[:, 0] = rest[k]
        if guess:
            self.project(cells, guess, np.ones(self.equations.outputs))
        return cells

    def project(self, cells: Sequence[Cell], guess: Guess, sizes: np.ndarray) -> np.ndarray:
        """Project `guess` onto the cells, and return each cell's mean square error."""
        missed = np.zeros(len(cells))
        for k, (_, outputs) in enumerate(self.equations.supports):
            if own := {i: c.subdomains[k] for i, c in enumerate(cells) if k in c.subdomains}:
                values = guess(k, np.vstack([subdomain.rule.x for subdomain in own.values()]))
                ends = np.cumsum([len(subdomain.rule.x) for subdomain in own.values()])
                for i, part in zip(own, np.split(values, ends[:-1]), strict=True):
                    missed[i] += own[i].project(part) @ sizes[list(outputs)] ** -2
        return missed

    def children(self, parent: Cell, boxes: Sequence[Box]) -> list[Cell]:
        """Return cells for these parts of a cell, with its solution projected onto them."""
        cells = [self._cell(box, parent) for box in boxes]
        for cell in cells:
            for k, subdomain in cell.subdomains.items():
                subdomain.project(parent.subdomains[k].at(subdomain.rule.x))
        return [cell for cell in cells if cell.subdomains]

    def expansion(self, cells: Sequence[Cell], tail: np.ndarray) -> Expansion:
        subdomains = [each for cell in cells for each in cell.subdomains.values()]
        return Expansion.of(self.equations, self.features, subdomains, tail)

    def rows(
        self, cells: Sequence[Cell], further: Sequence[Terms], pause: Callable[[], None]
    ) -> tuple[list[tuple[int, Patch]], list[tuple[int, int, Facet]]]:
        """Return all patches and faces, each preceded by the indices of its cells."""
        patches: list[tuple[int, Patch]] = []
        for terms in (*self.equations.terms, *further):
            if isinstance(terms.source, Rows):
                patches += self._readings(terms, terms.source, cells)
                continue
            for k, cell in enumerate(cells):
                if terms not in cell.patches:
                    pause()
                    cell.patches[terms] = [*self._placer.within(terms, cell.box, cell.subdomains)]
                patches += ((k, patch) for patch in cell.patches[terms])
        faces: list[tuple[int, int, Facet]] = []
        known = [cell.faces for cell in cells]
        for cell in cells:
            cell.faces = {}
        boxes = [cell.box for cell in cells]
        for axis, i, j in neighbours(boxes, self.whole, self.equations.domain.periodic):
            key = axis, boxes[j]
            found = cells[i].faces[key] = known[i].get(key) or self._meet(axis, cells[i], cells[j])
            faces += ((i, j, face) for face in found[0])
            patches += ((i, patch) for patch in found[1])
        return patches, faces

    def _cell(self, box: Box, parent: Cell | None = None) -> Cell:
        """Return a box's cell. A support that misses or fills the `parent` needs no cutting."""
        cell, volume = Cell(box, {}), box.sides.prod()
        for k in parent.subdomains if parent else range(len(self.equations.supports)):
            place, outputs = self.equations.supports[k]
            is_full = parent and parent.subdomains[k].is_uncut
            pieces = [] if is_full else self._cubatures.of(place, box.low, box.high)
            share = 1 if is_full else sum(piece.weights.sum() for piece in pieces) / volume
            if share > SLIVER:
                rule = self._cubatures.uncut(box) if share > 1 - SLIVER else joined(pieces)
                cell.subdomains[k] = Subdomain(box, k, len(outputs), rule, self.features)
        return cell

    def _meet(self, axis: int, below: Cell, above: Cell) -> tuple[list[Facet], list[Patch]]:
        sides = below.subdomains, above.subdomains
        faces = (
            self._joiner.face(axis, s, sides[1][k]) for k, s in sides[0].items() if k in sides[1]
        )
        is_plain = len(sides[0]) == 1 and sides[0].keys() == sides[1].keys()
        patches = [
            patch
            for terms in ([] if is_plain else self._interfaces)
            for patch in self._placer.between(terms, axis, (below.box, above.box), sides)
        ]
        return [face for face in faces if face], patches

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
