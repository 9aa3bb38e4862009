"""Where a matrix has its dense blocks, and the order in which its unknowns are eliminated.

The order follows the tree of cuts that made the boxes, which is a nested dissection. A row that two
elements share would couple all their columns. So each such row gets an unknown of its own, its
trace t: the minimum over t of 2(a - t)^2 + 2(b + t)^2 is (a + b)^2. Columns are then eliminated
inside their elements, and fronts hold only traces, which are a third as many.

Unknowns are handled in groups: the columns of a subdomain, or the traces of a face.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from pinnsweep.backends.cpu import sparse_abi as abi


class Element(NamedTuple):
    """The position of a dense block in the matrix. Its `shared` rows follow its own."""

    path: str  # of its box in the tree: a 0 or a 1 for each cut
    columns: list[slice]  # each is a whole group
    rows: list[slice]
    shared: list[tuple[slice, int]]  # with 1 or -1, and the opposite in the other element


@dataclass(eq=False)
class Front:
    """A node of the elimination tree. A group is named by its first unknown."""

    own: list[int]
    rest: list[int]
    children: list["Front"] = field(default_factory=list)
    elements: list[int] = field(default_factory=list)
    first: int = 0  # the fronts of its subtree are those from `first` to its own `number`
    number: int = 0


class Pattern:
    """The tables of fronts and blocks. They serve one `Factor`, which fills in its addresses.

    `all_rows` and `all_columns` list the indices of each block in turn. `positions` has the place
    of each column in the fronts' vectors.
    """

    def __init__(self, elements: Sequence[Element], columns: int, rows: int) -> None:
        self.columns, self.rows = columns, rows
        self._sizes: dict[int, int] = {}
        self._groups: list[list[int]] = []  # of each element
        for element in elements:
            found = {part.start: part.stop - part.start for part in element.columns}
            found |= {columns + part.start: part.stop - part.start for part, _ in element.shared}
            self._sizes |= found
            self._groups.append(list(found))
        self._ranked = sorted(range(len(elements)), key=lambda k: elements[k].path)
        self._paths = [elements[k].path for k in self._ranked]
        ranks = [(group, rank) for rank, k in enumerate(self._ranked) for group in self._groups[k]]
        self._first, self._last = dict(reversed(ranks)), dict(ranks)
        self.tree: list[Front] = []  # each after its children
        self._dissect(0, len(elements))
        self.blocks = self._block_table(elements)
        self.fronts = np.zeros(len(self.tree), abi.FRONT)
        self._link(elements)

    @property
    def entries(self) -> int:
        """Return about how many numbers a matrix and its factor hold together."""
        own, rest = self.fronts["own"], self.fronts["rest"]
        blocks = self.blocks["rows"] @ self.blocks["columns"]
        return int(blocks + own @ (own + rest) + 3 * rest.max() ** 2)

    def _dissect(self, first: int, end: int) -> Front:
        """Eliminate each group in the smallest subtree that has all of its elements."""
        front = Front([], [], first=len(self.tree))
        if end - first == 1:
            front.elements = [self._ranked[first]]
            groups: Iterable[int] = self._groups[self._ranked[first]]
        else:
            low, high = self._paths[first], self._paths[end - 1]
            stem = low[: next(k for k, bit in enumerate(low) if bit != high[k])]
            middle = bisect_left(self._paths, stem + "1", first, end)
            halves = self._dissect(first, middle), self._dissect(middle, end)
            groups = dict.fromkeys(halves[0].rest + halves[1].rest)
            for half in halves:  # one that eliminates nothing would only copy its matrices
                front.children += [half] if half.own else half.children
                front.elements += [] if half.own else half.elements
        for group in groups:
            is_own = self._first[group] >= first and self._last[group] < end
            (front.own if is_own else front.rest).append(group)
        if front.own:
            front.number = len(self.tree)
            self.tree.append(front)
        return front

    def _block_table(self, elements: Sequence[Element]) -> np.ndarray:
        blocks = np.zeros(len(elements), abi.BLOCK)
        shared = [[part for part, _ in element.shared] for element in elements]
        self.all_columns, blocks["columns"] = _indices([each.columns for each in elements])
        rows = [element.rows + more for element, more in zip(elements, shared, strict=True)]
        self.all_rows, blocks["rows"] = _indices(rows)
        blocks["shared"] = [sum(part.stop - part.start for part in each) for each in shared]
        blocks["owners"] = [len(element.columns) for element in elements]
        blocks["faces"] = list(map(len, shared))
        blocks["first_row"], blocks["first_column"] = map(
            offsets, (blocks["rows"], blocks["columns"])
        )
        return blocks

    def _link(self, elements: Sequence[Element]) -> None:
        """Fill in the fronts, and the runs that place each block or front in the front above."""
        sizes, fronts, blocks = self._sizes, self.fronts, self.blocks
        order = {group: k for k, group in enumerate(g for f in self.tree for g in f.own)}
        count = sum(len(front.rest) for front in self.tree) + sum(map(len, self._groups))
        self._runs, runs = np.zeros(count, abi.RUN), list[tuple[int, int, int]]()
        at_front, at_block, at_run = map(_addresses, (fronts, blocks, self._runs))
        self.positions, self.length = np.empty(self.columns, int), 0
        for front in self.tree:
            front.rest.sort(key=order.__getitem__)
            groups, row = front.own + front.rest, fronts[front.number]
            ends = list(accumulate((sizes[group] for group in groups), initial=0))
            places, own = dict(zip(groups, ends, strict=False)), ends[len(front.own)]
            for group in (group for group in front.own if group < self.columns):
                start = self.length + places[group]
                self.positions[group : group + sizes[group]] = np.arange(
                    start, start + sizes[group]
                )
            row["own"], row["rest"], row["vector"] = own, ends[-1] - own, self.length
            self.length += ends[-1]
            for k in front.elements:
                block, sides = blocks[k], [0] * len(elements[k].columns)
                block["runs"], block["next"] = at_run[len(runs)], row["block"]
                row["block"] = at_block[k]
                sides += (side for _, side in elements[k].shared)
                pairs = zip(self._groups[k], sides, strict=True)
                runs += ((sizes[group], places[group], side) for group, side in pairs)
            for child in front.children:
                below = fronts[child.number]
                below["runs"], below["groups"] = at_run[len(runs)], len(child.rest)
                below["parent"], below["sibling"] = at_front[front.number], row["child"]
                row["child"] = at_front[child.number]
                runs += ((sizes[group], places[group], 0) for group in child.rest)
        self._runs[:] = runs


def offsets(sizes: np.ndarray) -> np.ndarray:
    """Return where parts of these sizes start, if they are laid end to end."""
    return np.cumsum(sizes) - sizes


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the indices of many ranges, one range after another."""
    return np.arange(lengths.sum()) + np.repeat(starts - offsets(lengths), lengths)


def _indices(slices: Sequence[Sequence[slice]]) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices in all the slices, and how many each list has."""
    starts, stops = np.array([(part.start, part.stop) for each in slices for part in each]).T
    lengths = stops - starts
    owners = np.repeat(np.arange(len(slices)), list(map(len, slices)))
    return ranges(starts, lengths), np.bincount(owners, lengths, len(slices))


def _addresses(table: np.ndarray) -> range:
    return range(table.ctypes.data, table.ctypes.data + table.nbytes + 1, table.itemsize)
