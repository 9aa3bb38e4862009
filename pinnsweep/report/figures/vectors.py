"""Vectors as arrows over their magnitude, and as the displacement of the shape."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from pinnsweep.report.figures import surface
from pinnsweep.report.figures.sheet import Arrays, Sheet, colour_bar, remark
from pinnsweep.report.figures.style import MUTED, drawable, short

MOST_VECTORS = 4
ARROWS = 450  # in the box of the domain
MOVED = 0.1  # of the shape's size: the largest displacement, as it is drawn


def arrows(picture: Arrays) -> Figure | None:
    if not (vectors := dict(_vectors(picture, picture))):
        return None
    sheet = Sheet.of(picture)
    figure, (row,) = sheet.panels(1, len(vectors))
    low, sides = sheet.nodes.min(axis=0), np.ptp(sheet.nodes, axis=0)
    counts = np.ceil(np.sqrt(ARROWS * (sheet.shape or 1) ** np.array([-1.0, 1])))
    ticks = ((np.arange(count) + 0.5) / count for count in counts)
    points = low + sides * np.stack(np.meshgrid(*ticks), axis=-1).reshape(-1, 2)
    for axes, (name, values) in zip(row, vectors.items(), strict=True):
        sizes = np.linalg.norm(values, axis=1)
        colour_bar(figure, sheet.paint(axes, sizes, cmap="YlGnBu", norm=sheet.scale(sizes)), axes)
        steps = sheet.at(points, values[:, :2]) * counts / sides
        lengths = np.linalg.norm(steps, axis=1, keepdims=True)
        if np.nanmax(lengths, initial=0) > 0:  # an arrow's length is the root of the magnitude
            steps *= 0.85 * sides / counts / np.sqrt(lengths * np.nanmax(lengths)).clip(1e-300)
            look = {"angles": "xy", "scale_units": "xy", "scale": 1, "pivot": "mid", "lw": 0.3}
            axes.quiver(*points.T, *steps.T, ec="white", width=0.11 / counts[0], **look)
        axes.set_title(f"{name}, magnitude and direction")
        sheet.frame(axes)
    remark(figure, sheet.remarks)
    return figure


def deformed(picture: Arrays) -> Figure | None:
    """Draw the shape displaced by each vector. A solid is drawn with its first vector only."""
    own = surface.surface_of(picture) or picture
    if not (vectors := dict(_vectors(picture, own))):
        return None
    sheet = Sheet.of(own)
    if len(sheet.names) == 3:
        name, values = next(iter(vectors.items()))
        return surface.shaded(*_moved(sheet, name, values))
    figure, (row,) = sheet.panels(1, len(vectors))
    for axes, (name, values) in zip(row, vectors.items(), strict=True):
        moved, fields = _moved(sheet, name, values)
        ((title, sizes),) = fields.items()
        shaded = moved.paint(axes, sizes, cmap="viridis", norm=moved.scale(sizes))
        sheet.outline(axes, colors=MUTED, linewidths=0.8)
        colour_bar(figure, shaded, axes)
        axes.set_title(title)
        moved.frame(axes)
    remark(figure, sheet.remarks)
    return figure


def _moved(sheet: Sheet, name: str, values: np.ndarray) -> tuple[Sheet, dict[str, np.ndarray]]:
    """Return the moved shape, and the vector's magnitude under a title that gives the scale."""
    sizes, extent = np.linalg.norm(values, axis=1), np.ptp(sheet.nodes, axis=0).max()
    factor = float(f"{MOVED * extent / (np.nanmax(sizes) or 1):.0e}")
    steps = factor * np.nan_to_num(values[:, : len(sheet.names)])
    title = f"deformed by {factor:g} times {name}, and its magnitude"
    return replace(sheet, nodes=sheet.nodes + steps, grid=None), {title: sizes}


def _vectors(picture: Arrays, own: Arrays) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each vector at the nodes, if the picture's axes are its first directions."""
    (_, *space), *rows = picture.get("vectors", np.array([[""]])).tolist()
    shown = own.get("axes", np.array([])).tolist()
    for name, *columns in (
        rows[:MOST_VECTORS] if len(shown) > 1 and space[: len(shown)] == shown else ()
    ):
        known = {k: drawable(own[f"field.{k}"]).ravel() for k in columns if k}
        zeros = 0 * next(iter(known.values()))
        if not np.isnan(values := np.column_stack([known.get(k, zeros) for k in columns])).all():
            yield short(name, 16), values
