"""The interface of a shape: how it is read, and what it tells the rest of `geometry/`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import numpy as np

from pinnsweep.formulas.tape import Points
from pinnsweep.geometry.exact.levels import Edge
from pinnsweep.geometry.frame import Frame
from pinnsweep.geometry.patches import Patches

if TYPE_CHECKING:  # hashing a problem's files, and loading a stored run, do without SymPy
    from sympy import Expr

ReadNumber = Callable[[object], float]  # evaluates a number or a formula of the constants


class Files(Protocol):
    """Reads a problem's files. A stored run keeps what is returned, and needs the files no more."""

    def keep(
        self, entry: Mapping[str, Any], required: Sequence[str], names: Sequence[str]
    ) -> Points:
        """Return these columns of the table `entry["file"]`."""

    def keep_arrays(self, key: str, file: str, read: Callable[[Path], Points]) -> Points:
        """Return what `read` makes of the file that stands under this key."""


class TypedEntry(NamedTuple):
    """An entry such as `{polygon: ..., keep: outside}`, with the options of all kinds parsed."""

    options: Mapping[str, Any]
    keeps_inside: bool
    coordinates: list[str] | None
    files: Files


class RegionEntry(NamedTuple):
    """An entry of `region` after reading. Only its `kind` knows what the `definition` holds."""

    kind: type[Shape]
    definition: Any


class Shape:
    """A set of points. The region is the intersection of the box and all shapes.

    A subclass provides `read`, `test`, `contains`, `keeps`, `edges` and `patches`. Corners and
    quadrature follow from those. Arrays of points have the coordinates along their last axis.
    """

    key: ClassVar[str]  # that marks an entry of this kind, as in {polygon: ...}
    options: ClassVar[tuple[str, ...]] = ()  # its further keys, beside `keep` and `coordinates`
    example: ClassVar[str]  # an entry, for messages
    # Whether its `unit` and `coordinates` also apply to mesh files that hold data.
    is_mesh: ClassVar[bool] = False
    is_slow: ClassVar[bool] = False  # whether testing many points costs more than a quadrature

    names: tuple[str, ...]  # of the pieces of its boundary, as typed after `on`
    axes: list[int]  # that it depends on
    covered: Sequence[int] = ()  # axes for which its patches include the faces of the box

    def __init__(self, frame: Frame, name: str, definition: Any) -> None:
        self.frame, self.names = frame, (name,)

    @classmethod
    def read(cls, typed: TypedEntry, frame: Frame, number: ReadNumber) -> Any:
        """Check an entry, and return the definition that the constructor takes."""
        raise NotImplementedError

    @classmethod
    def of(cls, frame: Frame, definitions: Mapping[str, Any]) -> Sequence[Shape]:
        """Return the shapes for all entries of this kind, by default one for each."""
        return [cls(frame, name, definition) for name, definition in definitions.items()]

    @classmethod
    def files(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return the files that an entry names, each under a label that tells it from the rest."""
        return {}

    @classmethod
    def ranges(cls, typed: TypedEntry, space: list[str]) -> dict[str, list[float]]:
        """Return the ranges of the coordinates that `domain` may leave to this entry."""
        return {}

    @property
    def test(self) -> Expr:
        """Return the test of the coordinates that holds inside."""
        raise NotImplementedError

    @property
    def margin(self) -> Expr | None:
        """Return a formula that is negative only outside, which a stored run evaluates."""
        from pinnsweep.geometry.shapes.margin import margin

        return margin(self.test)

    @property
    def on_faces(self) -> Expr | None:
        """Return the test for the parts of the box's faces that lie on its boundary.

        It is None if `patches` includes those parts.
        """
        return None

    @property
    def bodies(self) -> dict[str, Expr]:
        """Return the test for each named part of its inside."""
        return {}

    def contains(self, x: np.ndarray) -> np.ndarray:
        """Return whether points are inside, with no allowance for rounding."""
        raise NotImplementedError

    def keeps(self, points: Points) -> np.ndarray:
        """Return whether points are inside, or on the boundary to within rounding."""
        raise NotImplementedError

    @property
    def edges(self) -> Sequence[Edge]:
        """Return smooth surfaces that include its boundary."""
        raise NotImplementedError

    def patches(self, name: str) -> Iterator[Patches]:
        """Yield the patches from which points are drawn on a named piece, or on `boundary`."""
        raise NotImplementedError

    def separates(self, name: str, inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
        """Return whether the named piece runs between points inside and their close neighbours."""
        return ~self.contains(outer)

    def is_idle(self, name: str) -> bool:
        """Return whether the entry of this name cuts nothing off the box."""
        return False

    def turns(self, axis: int, points: Points) -> bool:
        """Return whether its normal changes along the axis, at any of the points that are on it."""
        return False

    def describe(self) -> Iterator[tuple[str, str, str]]:
        """Yield rows for `pinnsweep describe`: a kind, a name and a description."""
        yield from ()
