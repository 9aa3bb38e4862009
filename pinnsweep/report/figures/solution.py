"""A solution beside its reference and data, with its error and the spread across seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pinnsweep.report.figures import style
from pinnsweep.report.figures.style import BLUE, INK, MUTED, drawable, short

Grids = dict[str, np.ndarray]
MOST_FIELDS = 6
MOST_STRETCH = 20  # a domain that is so many times longer than wide is too thin to show to scale
TITLES = (
    "{}, network",
    "{}, reference",
    "error of {}",
    "spread of {} across seeds",
    "standard deviation of {}",
)


@dataclass
class Field:
    name: str
    seeds: np.ndarray  # the first is the one shown
    reference: np.ndarray | None
    data: np.ndarray  # a row for each measurement: its coordinates, then its value
    case: str = ""  # the values of the parameters, on a line of their own
    deviation: np.ndarray | None = None  # of the first seed's posterior
    covered: Sequence[Sequence[float]] = ()  # by the data: the two ends along each axis

    @property
    def panels(self) -> list[np.ndarray | None]:
        """Return panels in the order of `TITLES`, with `None` where there is nothing to draw."""
        error = None if self.reference is None else self.seeds[0] - self.reference
        spread = self.seeds.std(axis=0, ddof=1) if len(self.seeds) > 1 else None
        return [self.seeds[0], self.reference, error, spread, self.deviation]


def draw(solutions: Sequence[Grids]) -> Figure | None:
    shown = solutions[0]
    fields = []
    names = [key.removeprefix("field.") for key in shown if key.startswith("field.")]
    for name, (case, label) in list(product(names, _cases(shown)))[:MOST_FIELDS]:
        key = f"{case}field.{name}"
        seeds = [s[key] for s in solutions if np.shape(s.get(key, ())) == shown[key].shape]
        reference = drawable(shown.get(f"{case}reference.{name}", np.nan))
        known = None if np.isnan(reference).all() else reference
        if not np.isnan(drawable(seeds[0])).all():
            data = drawable(shown.get(f"data.{name}", []))
            std = drawable(shown[key]) if (key := f"{case}std.{name}") in shown else None
            fields.append(Field(short(name, 16), drawable(seeds), known, data, label, std))
            fields[-1].covered = list(shown.get("covered", ()))
    if not fields:
        return None
    axes = {str(name): shown[f"axis.{name}"] for name in shown["axes"]}
    remarks = [f"Slice at {held}"] if (held := str(shown.get("held", ""))) else []
    if len(axes) == 1:
        figure = _lines(axes, fields)
    else:
        x, y = axes.values()
        shape = None if "t" in axes else float(np.ptp(y) / np.ptp(x))
        if shape and not 1 / MOST_STRETCH <= shape <= MOST_STRETCH:
            shape = None
            remarks.append("Not to scale")
        figure = _maps(axes, fields, shape)
    if remarks:
        figure.suptitle(short(". ".join(remarks), 120), x=0.005, ha="left", size="medium")
    return figure


def draw_function(name: str, solutions: Sequence[Grids]) -> Figure | None:
    """Draw an unknown function against its own arguments, with the range that the data cover."""
    prefix = f"function.{name}/"
    own = [{k.removeprefix(prefix): a for k, a in s.items() if prefix in k} for s in solutions]
    return draw(own)


def function_names(solution: Grids) -> list[str]:
    keys = (key for key in solution if key.startswith("function.") and key.endswith("/axes"))
    return [key.removeprefix("function.").removesuffix("/axes") for key in keys]


def _cases(shown: Grids) -> list[tuple[str, str]]:
    """Return each pictured case's prefix and label. Mid-range goes between the first two ends."""
    labels = [f"\n{short(str(label), 32)}" for label in shown.get("cases", [])]
    middle, *ends = [(f"case{i}." * bool(i), label) for i, label in enumerate(labels or [""])]
    return [*ends[:1], middle, *ends[1:]]


def _grid(
    fields: int, panels: int, across: int, height: float, width: float
) -> tuple[Figure, np.ndarray]:
    """Return each field's axes, which start a new row and fill rows of `height` inches."""
    down = fields * math.ceil(panels / across)
    figure = style.canvas(0.2 + height * down, width)
    grid = figure.subplots(down, across, squeeze=False).reshape(fields, -1)
    for unused in grid[:, panels:].flat:
        unused.remove()
    return figure, grid[:, :panels]


def _lines(coordinates: dict[str, np.ndarray], fields: Sequence[Field]) -> Figure:
    ((coordinate, x),) = coordinates.items()
    columns = [i for i in (2, 3, 4) if any(field.panels[i] is not None for field in fields)]
    across = 1 if style.is_narrow() else 1 + len(columns)
    height = 2.4 if style.room() >= style.PAGE_WIDTH else 1.7
    figure, grid = _grid(len(fields), 1 + len(columns), across, height, style.PAGE_WIDTH)
    shown: dict[str, Any] = {}  # each kind of mark, by its label
    for field, (main, *others) in zip(fields, grid, strict=True):
        entries: style.Legend = [(main.plot(x, field.seeds[0], c=BLUE, lw=1.8)[0], "network")]
        if field.reference is not None:
            known = ~np.isnan(field.reference)
            dashes = main.plot(x[known], field.reference[known], "--", c=INK)
            entries.append((dashes[0], "reference"))
        if len(field.seeds) > 1:
            ends = field.seeds.min(axis=0), field.seeds.max(axis=0)
            band = main.fill_between(x, *ends, color=BLUE, alpha=0.18, lw=0)
            entries.append((band, f"range of {len(field.seeds)} seeds"))
        if field.deviation is not None:
            ends = field.seeds[0] - 2 * field.deviation, field.seeds[0] + 2 * field.deviation
            band = main.fill_between(x, *ends, color=style.colour(3), alpha=0.3, lw=0)
            entries.append((band, "± 2 standard deviations"))
        if field.data.size:
            entries.append((main.scatter(*field.data.T, s=7, color=MUTED, lw=0), "data"))
        for reach in field.covered:
            lines = [main.axvline(end, c=MUTED, ls=":", lw=1.2) for end in reach]
            entries.append((lines[0], "range of the data"))
        main.set(title=field.name + field.case, ylabel=field.name)
        shown |= {name: artist for artist, name in entries}
        for column, axes in zip(columns, others, strict=True):
            values = field.panels[column]
            axes.set(title=TITLES[column].format(field.name), visible=values is not None)
            if values is not None:
                axes.plot(x, values, color=style.colour(column - 1))
                axes.set_ylabel("network − reference" if column == 2 else "standard deviation")
                axes.sharex(main)
    for axes in figure.axes:
        axes.set_xlabel(short(coordinate))
    entries = [(artist, name) for name, artist in shown.items()]
    style.legend(figure, entries, loc="outside upper left", ncols=5)
    return figure


def _maps(
    coordinates: dict[str, np.ndarray], fields: Sequence[Field], shape: float | None
) -> Figure:
    """`shape` is the domain's height over its width, where the picture is to keep that."""
    (across, x), (up, y) = coordinates.items()
    columns = [
        i for i in range(len(TITLES)) if any(field.panels[i] is not None for field in fields)
    ]
    least, most = (4.0, 5.0) if shape and shape < 0.45 else (1.6, 3.0)  # inches for each panel
    fitting = max(1, int(style.room() / least))
    abreast = math.ceil(len(columns) / math.ceil(len(columns) / fitting))
    side = min(most, style.room() / abreast)
    height = min((side - 0.6) * (shape or 1), 1.6 * side) + 1.15
    figure, grid = _grid(len(fields), len(columns), abreast, height, side * abreast)
    strip: style.Look = {"fraction": 0.3, "aspect": (side - 0.6) / 0.09, "panchor": False}
    for field, row in zip(fields, grid, strict=True):
        panels = field.panels
        both = [panel for panel in panels[:2] if panel is not None]
        for column, axes in zip(columns, row, strict=True):
            values, title = panels[column], TITLES[column].format(field.name) + field.case
            axes.set(title=title, visible=values is not None)
            if values is None:
                continue
            top = np.nanmax(abs(values), initial=0) or 1
            shading = (
                {"cmap": "viridis", "vmin": np.nanmin(both), "vmax": np.nanmax(both)},
                {"cmap": "RdBu_r", "vmin": -top, "vmax": top},
                {"cmap": "magma_r", "vmin": 0, "vmax": top},
            )[min(max(0, column - 1), 2)]
            mesh = axes.pcolormesh(x, y, values.T, shading="nearest", rasterized=True, **shading)
            if column == 0 and field.data.size:
                places, measured = field.data[:, :2].T, field.data[:, 2]
                axes.scatter(*places, s=9, c=measured, edgecolors="white", lw=0.4, **shading)
                axes.set_title(f"{field.name}, network and data (dots)")
            if column == 0 and field.covered:
                (left, right), (low, high) = field.covered
                axes.plot([left, right, right, left, left], [low, low, high, high, low], "w:")
            bar = figure.colorbar(mesh, ax=axes, location="bottom", pad=0.02, **strip)
            bar.ax.tick_params(labelsize=7.5)
            bar.ax.locator_params(nbins=3)
            bar.outline.set_visible(False)
            axes.grid(False)
            axes.locator_params(nbins=4)
            axes.tick_params(labelsize=8)
            axes.set_xlabel(short(across), labelpad=1)
            axes.set_ylabel(short(up), labelpad=1)
            if shape:
                axes.set_aspect("equal")
                axes.locator_params("y", nbins=4 if shape > 0.3 else 2)
                axes.locator_params("x", nbins=4 if shape < 3 else 1)
    return figure
