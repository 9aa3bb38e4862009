"""The points at which a solution is pictured, with the reference where that is known there."""

from functools import lru_cache

import numpy as np
from sympy import Expr

from pinnsweep.formulas.functions import all_of
from pinnsweep.formulas.tape import Points, count, evaluate, join, select
from pinnsweep.geometry.domain import Domain
from pinnsweep.geometry.places import Place
from pinnsweep.geometry.tetrahedra import tetrahedra
from pinnsweep.geometry.triangles import triangles
from pinnsweep.problem.likelihoods import measured
from pinnsweep.problem.model import Model, Rows
from pinnsweep.problem.validation import holds
from pinnsweep.quantities.fields import Fields
from pinnsweep.quantities.peaks import Peak
from pinnsweep.quantities.quantity import Quantity
from pinnsweep.scoring.truth import Truth, mesh

SIDES = {1: 257, 2: 65}  # points along each axis of a grid
CELLS = {2: 48, 3: 28}  # along each axis of a mesh that fits the region
BITS = 8  # bisections of a cell, to locate a body's surface
IN_SUBDOMAIN = 9  # points along one coordinate
MARKERS = 400  # the most measurements of one quantity that are drawn
VARIED = 2  # parameters whose two ends are pictured too
COARSEST = 16  # a reference table's own grid is used if it has so many points along each axis
SURFACE = "surface/"  # starts the keys of the picture of a body's surface


class Canvas:
    """Covers the first two coordinates, with any others at mid-range, and the surface of a body.

    It is a grid, or triangles where there are a region, interfaces or `subdomains` to fit. It is
    repeated for a few `cases`, which are values of the parameters. The first is mid-range.
    """

    def __init__(
        self,
        model: Model,
        truth: Truth,
        names: tuple[str, ...],
        subdomains: np.ndarray | None = None,
    ) -> None:
        domain = model.domain
        shown = domain.names[: min(2, len(domain.names) - len(domain.parameters))]
        own = _own_grid(truth) if shown == domain.names and truth.table else None
        if own:
            self._fixed = {f"axis.{name}": axis for name, axis in own[0].items()}
        else:
            self._fixed = _plane(model, shown, subdomains)
        if "nodes" in self._fixed:
            plane = dict(zip(shown, self._fixed["nodes"].T, strict=True))
            self._shape = [count(plane)]
        else:
            axes = {x: self._fixed[f"axis.{x}"] for x in shown}
            plane, self._shape = mesh(axes), [*map(len, axes.values())]
        held = dict(zip(domain.names[len(shown) :], domain.centre[len(shown) :], strict=True))
        middle = {domain.names[axis]: domain.centre[axis] for axis in domain.parameters}
        ends = [{name: end} for name in list(middle)[:VARIED] for end in domain.bounds[name]]
        cases = [middle | change for change in ({}, *ends)]
        parts = [
            plane | {x: np.full(count(plane), value) for x, value in (held | case).items()}
            for case in cases
        ]
        self._size = len(cases) * count(plane)
        self._fixed |= {
            "axes": np.array(shown),
            "held": np.array(_spell({x: v for x, v in held.items() if x not in middle})),
            "vectors": np.array(_vectors(model)),
        }
        if len(domain.space) == 3:
            points, arrays = _surface(domain)
            parts.append(points)
            self._fixed |= {SURFACE + key: array for key, array in arrays.items()}
        self.points = join(parts)
        self._masks = {name: holds(name, self.points, model) for name in names}
        known = {name: evaluate(formula, self.points) for name, formula in truth.formulas.items()}
        known |= {} if own is None else select(truth.table, own[1])
        self._fixed |= self._layers("reference", known)
        self._fixed |= _measurements(model) if shown == domain.names else {}
        if middle:
            self._fixed["cases"] = np.array([_spell(case) for case in cases])
        if subdomains is not None:
            starts, stops = subdomains[:, 0], subdomains[:, 1]
            is_met = ((starts <= domain.centre) & (domain.centre < stops))[:, len(shown) :]
            self._fixed["subdomains"] = subdomains[is_met.all(axis=1), :, : len(shown)]

    def paint(self, quantities: Points) -> dict[str, np.ndarray]:
        """Return the arrays that picture a solution, given every quantity at `points`."""
        return self._fixed | self._layers("field", quantities)

    def paint_peaks(self, quantities: dict[str, Quantity], fields: Fields) -> Points:
        """Return the formula of each quantity that is a peak, if the whole region is pictured."""
        layers = {}
        for name, quantity in quantities.items():
            x, peak = quantity.model.domain.array(self.points), quantity.peak
            if not isinstance(peak, Peak) or peak.argument.parts or peak.locus.is_surface:
                continue
            factor = float(quantity.expression.as_coeff_Mul()[0])
            if len(peak.over) == x.shape[1] == 2:
                key, rows, shape = f"peak.{name}", slice(None), self._shape
            elif len(peak.over) == x.shape[1] == 3 and len(x) > self._size:
                key, rows, shape = f"{SURFACE}peak.{name}", slice(self._size, None), [-1]
            else:
                continue
            is_searched = evaluate(all_of(peak.locus.part, peak.locus.test), self.points) != 0
            is_searched &= np.any(list(self._masks.values()), axis=0)
            values = np.where(is_searched[rows], factor * peak.argument(fields, x[rows]), np.nan)
            layers[key] = values.reshape(shape)
        return layers

    def _layers(self, kind: str, quantities: Points) -> dict[str, np.ndarray]:
        layers = {}
        for name, values in quantities.items():
            shown = np.where(self._masks[name] & np.isfinite(values), values, np.nan)
            for case, grid in enumerate(shown[: self._size].reshape(-1, *self._shape)):
                layers[f"case{case}." * bool(case) + f"{kind}.{name}"] = grid
            if kind == "field" and len(shown) > self._size:
                layers[f"{SURFACE}field.{name}"] = shown[self._size :].astype(np.float32)
        return layers


def interfaces(model: Model) -> list[Expr]:
    """Return the tests that divide the region into places with equations of their own."""
    places = (rule.source for rule in model.rules if rule.governs)
    tests = (place.test for place in places if isinstance(place, Place) and place.has_volume)
    found = dict.fromkeys([*(part.test for part in model.parts), *tests])
    return [test for test in found if test != 1]


def ticks(domain: Domain, number: int, subdomains: np.ndarray | None) -> np.ndarray:
    """Return even values of the first coordinate, and more in each subdomain that has few."""
    even = np.linspace(domain.low[0], domain.high[0], number)
    ends = np.empty((0, 2)) if subdomains is None else subdomains[:, :, 0]
    small = ends[ends[:, 1] - ends[:, 0] < IN_SUBDOMAIN * (even[1] - even[0])]
    return np.union1d(
        even, np.linspace(small[:, 0], small[:, 1], IN_SUBDOMAIN).clip(even[0], even[-1])
    )


def _plane(model: Model, shown: tuple[str, ...], subdomains: np.ndarray | None) -> Points:
    """Return the axes of a grid, or nodes and triangles. A shape with parameters gets a grid."""
    domain, tests = model.domain, interfaces(model)
    if len(shown) == 1:
        return {f"axis.{shown[0]}": ticks(domain, SIDES[1], subdomains)}
    shaping = [*domain.region_axes().values(), *map(model.jets.axes, tests)]
    is_fixed = set(domain.parameters).isdisjoint(axis for axes in shaping for axis in axes)
    if is_fixed and (shaping or subdomains is not None) and len(domain.names) <= 4:
        nodes, cells = triangles(domain, CELLS[2], tests, subdomains)
        if len(cells):
            return {"nodes": nodes[:, :2], "triangles": cells}
    return {f"axis.{x}": np.linspace(*domain.bounds[x], SIDES[2]) for x in shown}


@lru_cache(maxsize=4)
def _surface(domain: Domain) -> tuple[Points, Points]:
    """Return the points of a body's surface, and the arrays that describe it."""
    nodes, faces = tetrahedra(domain, domain.space, CELLS[3], BITS)[1]
    held = {x: domain.centre[k] for k, x in enumerate(domain.names) if k not in domain.space}
    return domain.points(nodes), {
        "axes": np.array(domain.names)[domain.space],
        "held": np.array(_spell(held)),
        "nodes": nodes[:, domain.space].astype(np.float32),
        "triangles": faces,
    }


def _vectors(model: Model) -> list[list[str]]:
    """Return a heading with the coordinates of space, and each real vector's name and columns.

    No vectors are listed if a coordinate is an angle, since the basis then turns from point to
    point.
    """
    space = [model.domain.names[axis] for axis in model.domain.space]
    is_straight = {"theta", "θ", "phi", "φ"}.isdisjoint(space)
    vectors = ((k, own) for k, own in model.layouts.items() if is_straight and own.keys() & space)
    return [["", *space], *([name, *(own.get(x, "") for x in space)] for name, own in vectors)]


def _spell(position: dict[str, float]) -> str:
    return ", ".join(f"{name} = {value:g}" for name, value in position.items())


def _measurements(model: Model) -> dict[str, np.ndarray]:
    """Return rows of coordinates and a value, for each quantity that is trained on data."""
    tables: dict[str, list[np.ndarray]] = {}
    for rule in model.rules:
        if isinstance(rule.source, Rows):
            rows, quantity = rule.source.training, rule.likelihood.quantity
            table = np.column_stack([model.domain.array(rows), rows[measured(quantity).name]])
            tables.setdefault(f"data.{quantity}", []).append(table)
    joined = {name: np.vstack(parts) for name, parts in tables.items()}
    return {name: table[_spread(len(table), MARKERS)] for name, table in joined.items()}


def _spread(length: int, most: int) -> np.ndarray:
    return np.linspace(0, length - 1, min(length, most)).round().astype(int)


def _own_grid(truth: Truth) -> tuple[Points, np.ndarray] | None:
    """Return the thinned axes and each node's row, if the table's rows fill a grid."""
    axes = {name: np.unique(column) for name, column in truth.points.items()}
    shape = [len(axis) for axis in axes.values()]
    if np.prod(shape) != count(truth.points) or min(shape) < COARSEST:
        return None
    rows = np.full(shape, -1)
    nodes = tuple(np.searchsorted(axis, truth.points[name]) for name, axis in axes.items())
    rows[nodes] = np.arange(rows.size)
    if (rows < 0).any():
        return None
    kept = [_spread(side, 2 * SIDES[len(shape)]) for side in shape]
    thinned = {name: axis[index] for (name, axis), index in zip(axes.items(), kept, strict=True)}
    return thinned, rows[np.ix_(*kept)].ravel()
