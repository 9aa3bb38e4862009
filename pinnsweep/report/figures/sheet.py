"""The plane on which a stored picture lies, as triangles, and how values are shaded on it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import FuncNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.tri import Triangulation

from pinnsweep.report.figures import style
from pinnsweep.report.figures.style import INK, short

MOST_STRETCH = 20  # a domain that is so many times longer than wide is too thin to show to scale
FLAT = 1e-7  # a field that varies by less than this share of its size is a constant
SPIKE = 5  # times the usual range of a field: one that reaches so far gets compressed colours

Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Sheet:
    """A triangulated picture. One that is stored on a `grid` has two triangles for each cell."""

    names: list[str]
    nodes: np.ndarray
    triangles: np.ndarray
    held: str = ""
    grid: tuple[np.ndarray, np.ndarray] | None = None

    @classmethod
    def of(cls, picture: Arrays) -> "Sheet":
        names, held = [*map(str, picture["axes"])], str(picture.get("held", ""))
        if "nodes" in picture:
            return cls(
                names, picture["nodes"].astype(float), picture["triangles"].astype(int), held
            )
        x, y = (picture[f"axis.{name}"] for name in names)
        nodes = np.stack(np.meshgrid(x, y, indexing="ij"), axis=-1).reshape(-1, 2)
        first = np.arange(len(nodes)).reshape(len(x), -1)[:-1, :-1].reshape(-1, 1, 1)
        halves = first + np.array([[0, len(y), len(y) + 1], [0, len(y) + 1, 1]])
        return cls(names, nodes, halves.reshape(-1, 3), held, (x, y))

    @cached_property
    def shape(self) -> float | None:
        """Return its height over its width, or None if it is not drawn to scale."""
        width, height = np.ptp(self.nodes, axis=0)
        is_to_scale = "t" not in self.names and 1 / MOST_STRETCH <= height / width <= MOST_STRETCH
        return float(height / width) if is_to_scale else None

    @property
    def remarks(self) -> list[str]:
        is_stretched = self.shape is None and "t" not in self.names
        return [f"Slice at {self.held}"] * bool(self.held) + ["Not to scale"] * is_stretched

    @cached_property
    def edges(self) -> np.ndarray:
        """Return the sides that only one triangle has, which are the boundary and interfaces."""
        sides = np.sort(self.triangles[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2), axis=1)
        keys, counts = np.unique(sides @ [len(self.nodes), 1], return_counts=True)
        return np.column_stack(np.divmod(keys[counts == 1], len(self.nodes)))

    def panels(self, groups: int, each: int) -> tuple[Figure, np.ndarray]:
        """Return axes [groups, each] that suit its shape. Each group starts a new row."""
        least, most = (4.0, 5.0) if self.shape and self.shape < 0.45 else (2.4, 3.3)  # inches
        most = 2 * most if groups * each == 1 else 1.4 * most if groups * each == 2 else most
        fitting = max(1, int(style.room() / (least if each > 5 or least > 3 else 1.6)))
        abreast = math.ceil(each / math.ceil(each / fitting))
        side = min(most, style.room() / abreast)
        height = min((side - 0.6) * (self.shape or 0.8), 1.6 * side, 6) + 1.15
        return style.rows_of_panels(groups, each, abreast, height, side * abreast)

    def paint(self, axes: Axes, values: np.ndarray, **shading: Any) -> Any:
        """Shade the values, and return what a colour bar needs."""
        if self.grid:
            grid = values.reshape(*map(len, self.grid)).T
            return axes.pcolormesh(*self.grid, grid, shading="nearest", rasterized=True, **shading)
        known = np.isfinite(values)
        shown = self.triangles[known[self.triangles].all(axis=1)]
        values = np.where(known, values, np.nanmin(values, initial=0))
        mesh = Triangulation(self.nodes[:, 0], self.nodes[:, 1], shown)
        return axes.tripcolor(mesh, values, shading="gouraud", rasterized=True, **shading)

    def outline(self, axes: Axes, **look: Any) -> LineCollection:
        usual: style.Look = {"colors": INK, "linewidths": 0.5, "capstyle": "round"}
        lines = LineCollection(list(self.nodes[self.edges]), **usual | look)
        axes.add_collection(lines)
        return lines

    def frame(self, axes: Axes) -> None:
        """Give the axes their names and proportions, and a fitted shape its outline."""
        if not self.grid:
            self.outline(axes)
            axes.margins(0.01)
        axes.grid(False)
        axes.locator_params(nbins=4)
        axes.tick_params(labelsize=8)
        axes.set_xlabel(short(self.names[0]), labelpad=1)
        axes.set_ylabel(short(self.names[1]), labelpad=4)
        if self.shape:
            axes.set_aspect("equal")
            axes.locator_params("y", nbins=4 if self.shape > 0.3 else 2)
            axes.locator_params("x", nbins=4 if self.shape < 3 else 1)

    def scale(self, *layers: np.ndarray) -> Normalize:
        """Return a colour scale over the whole range, compressed by asinh if there is a spike."""
        low, high = float(np.nanmin(layers)), float(np.nanmax(layers))
        if high - low <= FLAT * (size := max(abs(low), abs(high))):
            return Normalize(low - 0.01 * (size or 1), high + 0.01 * (size or 1))
        means = layers[0].ravel()[self.triangles].mean(axis=1)
        sides = self.nodes[self.triangles[:, 1:]] - self.nodes[self.triangles[:, :1]]
        areas = np.sqrt(abs(np.linalg.det(sides @ sides.swapaxes(1, 2))))
        if not (known := np.isfinite(means) & (areas > 0)).any():
            return Normalize(low, high)
        shares, weights = [0.01, 0.5, 0.99], areas[known]
        least, middle, most = np.quantile(
            means[known], shares, method="inverted_cdf", weights=weights
        )
        if not high - low > SPIKE * (width := most - least) > 1e-6 * (high - low):
            return Normalize(low, high)
        return FuncNorm(
            (
                lambda v: np.arcsinh(4 * (v - middle) / width),
                lambda s: middle + width / 4 * np.sinh(s),
            ),
            low,
            high,
        )

    def at(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the values, which have a row for each node, at the points. NaN is outside."""
        corners = self.nodes[self.triangles]
        low, high = corners.min(axis=1), corners.max(axis=1)
        point, cell = np.nonzero(((low <= points[:, None]) & (points[:, None] <= high)).all(axis=2))
        sides = (corners[cell, 1:] - corners[cell, :1]).swapaxes(1, 2)
        shares = (np.linalg.pinv(sides) @ (points[point] - corners[cell, 0])[..., None])[..., 0]
        shares = np.column_stack([1 - shares.sum(axis=1), shares])
        inside, found = shares.min(axis=1) > -1e-9, np.full((len(points), values.shape[1]), np.nan)
        found[point[inside]] = np.einsum("pc,pcv->pv", shares, values[self.triangles[cell]])[inside]
        return found


def colour_bar(figure: Figure, shaded: Any, axes: Axes | list[Axes], ends: bool = True) -> None:
    """Put a bar under the axes. With `ends`, its labels are the least and the largest value."""
    columns = (axes[0] if isinstance(axes, list) else axes).get_gridspec()
    inches = figure.get_figwidth() / (1 if isinstance(axes, list) or not columns else columns.ncols)
    strip: style.Look = {"fraction": 0.3, "aspect": (inches - 0.6) / 0.09, "panchor": False}
    bar = figure.colorbar(shaded, ax=axes, location="bottom", pad=0.02, **strip)
    bar.ax.tick_params(labelsize=7.5)
    bar.outline.set_visible(False)
    low, high = shaded.norm.vmin, shaded.norm.vmax
    if not (ends and high > low):
        bar.ax.locator_params(nbins=3)
        return
    digits = 3 + max(0, int(math.log10(max(abs(low), abs(high)) / (high - low)) + 0.5))
    ticks = [low, float(shaded.norm.inverse(0.5)), high]
    is_zero = abs(np.array(ticks)) < 1e-4 * min(ticks[1] - low, high - ticks[1])
    texts = (f"{tick:.{digits}g}".replace("e+0", "e").replace("e-0", "e-") for tick in ticks)
    bar.set_ticks(ticks, labels=np.where(is_zero, "0", list(texts)).tolist())
    bar.minorticks_off()
    for label, side in zip(bar.ax.get_xticklabels(), ("left", "center", "right"), strict=True):
        label.set_horizontalalignment(side)  # type: ignore[arg-type]


def remark(figure: Figure, remarks: list[str]) -> None:
    if remarks:
        figure.suptitle(short(". ".join(remarks), 120), x=0.005, ha="left", size="medium")
