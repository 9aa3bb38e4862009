"""Vector calculus in orthogonal coordinates, with components along unit vectors.

A frame is given by its scale factors h: a step dq along a coordinate is h*dq long. A direction that
has no coordinate, as the hoop direction of an axisymmetric problem, is one along which no component
changes. Its unit vectors still turn, which gives terms such as u/r.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from math import pi
from typing import NamedTuple

from sympy import Add, Expr, Mul, Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import normal, partial
from pinnsweep.formulas.functions import ONE, ZERO
from pinnsweep.formulas.tensors import Value, at, build, each, kind, rank, shape
from pinnsweep.support.errors import InputError, suggest

# Each frame's directions in right-handed order, and what it takes as coordinates of space.
FRAMES = {
    "cartesian": ((), "any"),
    "axisymmetric": (("r", "theta", "z"), "r and an axial one, or r alone"),
    "polar": (("r", "theta"), "r and theta, or r alone; a third is axial"),
    "spherical": (("r", "theta", "phi"), "r, then at most theta and phi"),
}
_ANGLES = {"theta": "theta", "θ": "theta", "phi": "phi", "φ": "phi"}

Differentiate = Callable[[Expr, int], Expr]  # a formula, along an axis


class Direction(NamedTuple):
    name: str
    axis: int | None  # None if no coordinate runs along it
    scale: Expr = ONE


class CoordinateSystem:
    """Its directions are the coordinates of space in their order, then those that have none."""

    def __init__(self, space: Mapping[str, int], frame: str | None = None) -> None:
        if frame is not None and frame not in FRAMES:
            raise InputError(f"there is no frame '{frame}'. {suggest(frame, FRAMES)}")
        self.frame, self.space = frame, dict(space)
        self.directions = [Direction(name, axis) for name, axis in space.items()]
        self.radius: str | None = None
        self.measure = ONE  # the Jacobian determinant of the coordinates
        self._handedness = 1
        if frame not in (None, "cartesian"):
            self._curve(str(frame))
        self.names = [direction.name for direction in self.directions]

    def _curve(self, frame: str) -> None:
        roles = self._roles(frame)
        self.radius, r = roles["r"], Symbol(roles["r"])
        order = [*FRAMES[frame][0], *["z"] * (frame == "polar" and "z" in roles)]
        ring = f.sin(Symbol(roles["theta"])) if "theta" in roles else ONE
        scales = {"theta": r, "phi": r * ring}
        given = sorted(roles, key=lambda role: self.space[roles[role]])
        listed = given + sorted((k for k in order if k not in roles), key=lambda k: k != "z")
        self.directions = [
            Direction(roles.get(k, k), self.space.get(roles.get(k, "")), scales.get(k, ONE))
            for k in listed
        ]
        swaps = sum(order.index(a) > order.index(b) for a, b in combinations(listed, 2))
        self._handedness = (-1) ** swaps
        turns = {"theta": 2 if frame == "spherical" else 2 * pi, "phi": 2 * pi}
        spans = (f.number(turns.get(role, 1)) for role in order if role not in roles)
        self.measure = Mul(*(direction.scale for direction in self.directions), *spans)

    def _roles(self, frame: str) -> dict[str, str]:
        """Return the coordinate for each of r, theta, phi and z, by its name or else its order."""
        names = list(self.space)
        radial = names if len(names) == 1 else [x for x in names if x in ("r", "rho", "ρ")]
        others = sorted(set(names) - set(radial[:1]), key=lambda x: (_rank(x), self.space[x]))
        parts = {"axisymmetric": ["z"], "polar": ["theta", "z"], "spherical": ["theta", "phi"]}
        roles = dict(zip(parts[frame], others, strict=False))
        misread = roles.get("z") in _ANGLES or roles.get("theta") == "z"
        misread |= any(role in names for role in FRAMES[frame][0][1:] if role not in roles)
        if not radial or len(roles) < len(others) or misread or radial[0] in _ANGLES:
            raise InputError(
                f"the coordinates of space are {', '.join(names) or 'none'}, and the {frame} frame "
                f"takes {FRAMES[frame][1]}. Rename them, or choose another frame."
            )
        return {"r": radial[0], **roles}

    @property
    def size(self) -> int:
        if not self.directions:
            raise InputError("there is no coordinate of space, so no vector. Write each component.")
        return len(self.directions)

    def index(self, name: str) -> int:
        for position, direction in enumerate(self.directions):
            if name == direction.name or (
                direction.axis is None and _ANGLES.get(name) == direction.name
            ):
                return position
        raise InputError(f"'{name}' is not a direction. Choose from: {', '.join(self.names)}.")

    def stack(self, rows: Sequence[Value]) -> Value:
        """Return what is typed in brackets. Directions with no coordinate may be left out."""
        if not len(self.space) <= len(rows) <= self.size:
            raise InputError(
                f"a vector has a component for each of {', '.join(self.space)}, and this has "
                f"{len(rows)}. Give each, or use round brackets to group terms."
            )
        inner = max(map(shape, rows), key=len)
        if any(shape(row) != inner and (rank(row) or row != 0) for row in rows):
            raise InputError("its entries differ in kind. Write a matrix as [[a, b], [c, d]].")
        return build((self.size, *inner), lambda i, *j: at(rows[i], *j) if i < len(rows) else ZERO)

    def identity(self) -> Value:
        return build((self.size,) * 2, lambda i, j: ONE if i == j else ZERO)

    @property
    def stretch(self) -> Expr:
        """Return the factor by which a surface's measure differs from `measure`."""
        own = [each for each in self.directions if each.axis is not None]
        if all(each.scale == 1 for each in own):
            return ONE
        return f.power(Add(*((normal(each.name) / each.scale) ** 2 for each in own)), f.HALF)

    def normal(self) -> Value:
        """Return the physical unit normal, from the place's normal in coordinate space."""

        def component(i: int) -> Expr:
            name, axis, scale = self.directions[i]
            return ZERO if axis is None else normal(name) / scale / self.stretch

        return build((self.size,), component)

    def gradient(self, value: Value, differentiate: Differentiate) -> Value:
        """Return a value with one more index, the last, which is that of the derivative."""
        self._require_frame()
        return self.slopes(value, differentiate)

    def slopes(self, value: Value, differentiate: Differentiate) -> Value:
        """Return the gradient, in coordinates that are cartesian unless `frame` says otherwise."""
        return build(
            (*shape(value), self.size), lambda *i: self._along(value, i[:-1], i[-1], differentiate)
        )

    def divergence(self, value: Value, differentiate: Differentiate) -> Value:
        self._require_frame()
        if not rank(value):
            if value == 0:
                return ZERO
            raise InputError("div takes a vector or a matrix. For a scalar, write grad().")
        return build(
            value.shape[:-1],
            lambda *i: Add(
                *(self._along(value, (*i, k), k, differentiate) for k in range(self.size))
            ),
        )

    def curl(self, value: Value, differentiate: Differentiate) -> Value:
        """In a plane, a scalar stands for a vector that points out of it."""
        self._require_frame()
        if self.size not in (2, 3) or rank(value) not in ((0, 1) if self.size == 2 else (1,)):
            raise InputError(
                f"curl takes a vector in space, or a vector or a scalar in a plane. It is given "
                f"{kind(value)} along {', '.join(self.names)}."
            )
        index = (lambda j: (j,)) if rank(value) else (lambda j: ())
        return self._wedge(
            1, rank(value), lambda i, j: self._along(value, index(j), i, differentiate)
        )

    def cross(self, first: Value, second: Value) -> Value:
        ranks = rank(first), rank(second)
        if (self.size, *sorted(ranks)) not in ((3, 1, 1), (2, 1, 1), (2, 0, 1)):
            raise InputError(
                "cross takes two vectors in space. In a plane, one may be a scalar, which points "
                f"out of it. It is given {kind(first)} and {kind(second)}."
            )
        return self._wedge(*ranks, lambda i, j: at(first, i) * at(second, j))

    def _wedge(self, first: int, second: int, term: Callable[[int, int], Expr]) -> Value:
        """Return the cross product of factors of these ranks. `term` multiplies two components."""
        if self.size == 3:
            pairs = [((k + 1) % 3, (k + 2) % 3) for k in range(3)]
            result = build((3,), lambda k: term(*pairs[k]) - term(*pairs[k][::-1]))
        elif first and second:
            result = term(0, 1) - term(1, 0)
        else:
            sign = 1 if first else -1
            result = build((2,), lambda k: sign * (-1) ** k * term(1 - k, 1 - k))
        return each(lambda entry: self._handedness * entry, result)

    def _along(
        self, value: Value, index: tuple[int, ...], k: int, differentiate: Differentiate
    ) -> Expr:
        """Return a component of the covariant derivative along direction k."""
        _, axis, scale = self.directions[k]
        terms = [ZERO if axis is None else differentiate(at(value, *index), axis) / scale]
        for j, (name, other, own) in enumerate(self.directions if scale != 1 else ()):
            if other is not None and (bend := partial(scale, Symbol(name)) / (scale * own)) != 0:
                for slot, i in enumerate(index):
                    if i in (j, k):
                        partner = at(value, *index[:slot], j + k - i, *index[slot + 1 :])
                        terms.append((bend if i == k else -bend) * partner)
        return Add(*terms)

    def _require_frame(self) -> None:
        curved = [name for name in self.space if name == "r" or name in _ANGLES]
        if self.frame is None and curved:
            raise InputError(
                f"this operator depends on what the coordinate {curved[0]} means. Add the key "
                "`frame`, with axisymmetric, polar, spherical or cartesian."
            )


def _rank(name: str) -> int:
    """Return a coordinate's position among those after the radius, if its name shows it."""
    return {"theta": 0, "phi": 1}.get(_ANGLES.get(name, ""), 3 if name == "z" else 2)
