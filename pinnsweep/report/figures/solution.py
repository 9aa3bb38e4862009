"""A solution beside its reference and data, with its error and the spread across seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pinnsweep.report.figures import style
from pinnsweep.report.figures.sheet import Sheet, colour_bar, remark
from pinnsweep.report.figures.style import BLUE, INK, MUTED, drawable, short

Grids = dict[str, np.ndarray]
MOST_FIELDS = 6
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
    if len(names) > MOST_FIELDS:  # drop the components of tensors first
        names.sort(key=lambda name: "." in name and not name.endswith((".re", ".im")))
    # Local networks of other seeds have other subdomains, and so other points.
    places = [key for key in shown if key == "nodes" or key.startswith("axis.")]
    solutions = [
        s for s in solutions if all(np.array_equal(s.get(k, ()), shown[k]) for k in places)
    ]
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
    if len(shown["axes"]) == 1:
        name, held = str(shown["axes"][0]), str(shown.get("held", ""))
        figure = _lines({name: shown[f"axis.{name}"]}, fields)
        remark(figure, [f"Slice at {held}"] * bool(held))
        return figure
    return _maps(Sheet.of(shown), fields)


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


def _lines(coordinates: dict[str, np.ndarray], fields: Sequence[Field]) -> Figure:
    ((coordinate, x),) = coordinates.items()
    columns = [i for i in (2, 3, 4) if any(field.panels[i] is not None for field in fields)]
    across = 1 if style.is_narrow() else 1 + len(columns)
    height = 2.4 if style.room() >= style.PAGE_WIDTH else 1.7
    figure, grid = style.rows_of_panels(
        len(fields), 1 + len(columns), across, height, style.PAGE_WIDTH
    )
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


def _maps(sheet: Sheet, fields: Sequence[Field]) -> Figure:
    columns = [
        i for i in range(len(TITLES)) if any(field.panels[i] is not None for field in fields)
    ]
    counts = (len(fields), len(columns)) if len(columns) > 1 else (1, len(fields))
    figure, grid = sheet.panels(*counts)
    for field, row in zip(fields, grid.reshape(len(fields), -1), strict=True):
        panels = field.panels
        scale = sheet.scale(*(panel for panel in panels[:2] if panel is not None))
        for column, axes in zip(columns, row, strict=True):
            values, title = panels[column], TITLES[column].format(field.name) + field.case
            axes.set(title=title, visible=values is not None)
            if values is None:
                continue
            top = np.nanmax(abs(values), initial=0) or 1
            shading = (
                {"cmap": "viridis", "norm": scale},
                {"cmap": "RdBu_r", "vmin": -top, "vmax": top},
                {"cmap": "magma_r", "vmin": 0, "vmax": top},
            )[min(max(0, column - 1), 2)]
            colour_bar(figure, sheet.paint(axes, values, **shading), axes, ends=column < 2)
            if column == 0 and field.data.size:
                places, measured = field.data[:, :2].T, field.data[:, 2]
                axes.scatter(*places, s=9, c=measured, edgecolors="white", lw=0.4, **shading)
                axes.set_title(f"{field.name}, network and data (dots)")
            if column == 0 and field.covered:
                (left, right), (low, high) = field.covered
                axes.plot([left, right, right, left, left], [low, low, high, high, low], "w:")
            sheet.frame(axes)
    remark(figure, sheet.remarks)
    return figure
