"""Which dense block of the Jacobian holds the rows of each patch and each face."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pinnsweep.local.batches import Batch
from pinnsweep.local.jumps import Jumps
from pinnsweep.local.mesh import Cell
from pinnsweep.local.pattern import Element
from pinnsweep.local.subdomains import Subdomain

Owner = Subdomain | None  # of some columns; None stands for the unknown constants
_Spot = tuple[int, slice, slice]  # an element, with some of its rows and some of its columns


class Arrangement:
    """Makes each cell an element, with its patches' rows and then those of its faces."""

    def __init__(self, cells: Sequence[Cell], columns: Mapping[Owner, slice]) -> None:
        self.elements: list[Element] = []
        self._columns, self._heights = columns, list[int]()
        self._places: list[dict[Owner, slice]] = []  # of each owner's columns, in each element
        self._patches: dict[Batch, list[dict[Owner, _Spot]]] = {}
        self._faces: dict[Jumps, dict[int, tuple[_Spot, ...]]] = {}
        for cell in cells:
            self._add_element(cell.box.path + "0", cell.subdomains.values())

    def add_patches(self, batch: Batch, homes: Sequence[int]) -> None:
        self._patches[batch], unknowns = [], [None] * bool(batch.terms.unknowns)
        for k, (home, patch) in enumerate(zip(homes, batch.patches, strict=True)):
            self.elements[home].rows.extend(batch.rows_of(k))
            rows = self._rows(home, batch.width * (len(patch.x) + len(patch.moments)))
            owners = (*patch.owners.values(), *unknowns)
            self._patches[batch].append({s: (home, rows, self._place(home, s)) for s in owners})

    def add_faces(self, every: Sequence[Jumps], cells: np.ndarray) -> None:
        """Add the faces last, given the cell of each subdomain.

        Where many small cells meet one side of a large one, their traces would outnumber its
        columns. Each of those faces is an element of its own, which has the columns of both.
        """
        shared, extra = [], Counter[int]()
        for jumps in every:
            spots = self._faces[jumps] = {}
            traces = [np.bincount(side, jumps.fitted)[side] for side in jumps.owners.T]
            crowded = np.array(traces) > jumps.faces.sides[0][0].weights.size
            each = zip(cells[jumps.owners].tolist(), crowded.T.tolist(), strict=True)
            for k, ((i, j), (below, above)) in enumerate(each):
                if i != j and not (below or above):
                    shared.append((jumps, k, (i, j)))
                    continue
                home, sides = j if below else i, jumps.faces.sides[k]
                if i != j:
                    extra[home] += 1
                    path = self.elements[home].path[:-1] + "1" * extra[home] + "0"
                    home = self._add_element(path, sides)
                self.elements[home].rows.append(own := jumps.rows_of(k))
                rows = self._rows(home, own.stop - own.start)
                spots[k] = tuple((home, rows, self._places[home][side]) for side in sides)
        for jumps, k, (i, j) in shared:
            (below, above), own = jumps.faces.sides[k], jumps.rows_of(k)
            self.elements[i].shared.append((own, 1))
            self.elements[j].shared.append((own, -1))
            self._faces[jumps][k] = (
                (i, self._rows(i, own.stop - own.start), self._places[i][below]),
                (j, self._rows(j, own.stop - own.start), self._places[j][above]),
            )

    def targets(self, blocks: Sequence[np.ndarray]) -> Iterator[tuple[Batch | Jumps, list[Any]]]:
        """Yield each set of rows, with the parts of these blocks that it is to `fill`."""
        for batch, patches in self._patches.items():
            yield batch, [{s: blocks[e][r, c] for s, (e, r, c) in p.items()} for p in patches]
        for jumps, faces in self._faces.items():
            yield jumps, [[blocks[e][r, c] for e, r, c in faces[k]] for k in range(len(faces))]

    def _add_element(self, path: str, owners: Iterable[Owner]) -> int:
        self.elements.append(Element(path, [], [], []))
        self._heights.append(0)
        self._places.append({})
        for owner in owners:
            self._place(len(self.elements) - 1, owner)
        return len(self.elements) - 1

    def _rows(self, element: int, count: int) -> slice:
        """Return the element's next rows."""
        self._heights[element] += count
        return slice(self._heights[element] - count, self._heights[element])

    def _place(self, element: int, owner: Owner) -> slice:
        """Return the owner's columns in an element, which gets them if it has none."""
        if owner not in (places := self._places[element]):
            own, start = self._columns[owner], max((p.stop for p in places.values()), default=0)
            places[owner] = slice(start, start + own.stop - own.start)
            self.elements[element].columns.append(own)
        return places[owner]
