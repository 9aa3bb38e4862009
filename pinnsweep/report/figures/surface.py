"""The surface of a body in three coordinates, in parallel projection."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from pinnsweep.report.figures import style
from pinnsweep.report.figures.sheet import Arrays, Sheet, colour_bar, remark
from pinnsweep.report.figures.style import MUTED, drawable, short

PREFIX = "surface/"
MOST_FIELDS = 6
TURN, TILT = math.radians(32), math.radians(27)
# Rows are to the right, upwards and towards the eye. The second view is from the opposite corner.
FRONT = np.array(
    [
        [math.cos(TURN), math.sin(TURN), 0],
        [-math.sin(TURN) * math.sin(TILT), math.cos(TURN) * math.sin(TILT), math.cos(TILT)],
        [math.sin(TURN) * math.cos(TILT), -math.cos(TURN) * math.cos(TILT), math.sin(TILT)],
    ]
)
VIEWS = (FRONT, FRONT * [[-1], [1], [-1]])
LIGHT = np.array([-0.3, 0.6, 0.74])  # as the eye sees it


def surface_of(picture: Arrays) -> dict[str, np.ndarray]:
    return {k.removeprefix(PREFIX): array for k, array in picture.items() if k.startswith(PREFIX)}


def draw(picture: Arrays) -> Figure | None:
    if not (own := surface_of(picture)):
        return None
    fields = {k.removeprefix("field."): drawable(a) for k, a in own.items() if "field." in k}
    names = [name for name, values in fields.items() if not np.isnan(values).all()]
    # Components of tensors come last, as there are many.
    names = sorted(names, key=lambda name: "." in name)[:MOST_FIELDS]
    return shaded(Sheet.of(own), {name: fields[name] for name in names}) if names else None


def shaded(body: Sheet, fields: dict[str, np.ndarray]) -> Figure:
    """Return each field on the body, from the front and from behind."""
    figure, grid = views(len(fields))
    for (title, values), row in zip(fields.items(), grid, strict=True):
        colours = ScalarMappable(body.scale(values), "viridis")
        for axes, view in zip(row, VIEWS, strict=True):
            project(axes, body, view, colours.to_rgba(values[body.triangles].mean(axis=1)))
        row[0].set_title(short(title, 100))
        colour_bar(figure, colours, list(row))
    remark(figure, [f"At {body.held}"] * bool(body.held))
    return figure


def views(count: int) -> tuple[Figure, np.ndarray]:
    width = min(style.room(), 8.0)
    return style.rows_of_panels(count, 2, 2, 0.36 * width + 0.7, width)


def project(axes: Axes, body: Sheet, view: np.ndarray, colours: Any) -> None:
    """Draw the triangles from the farthest to the nearest, lit, with the directions of the axes."""
    corners = (body.nodes @ view.T)[body.triangles]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals *= np.sign(normals[:, 2:]) / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-300)
    lit = np.array(np.broadcast_to(colours, (len(corners), 4)))
    lit[:, :3] *= 0.6 + 0.4 * (normals @ LIGHT).clip(0, 1)[:, None]
    order = corners[:, :, 2].sum(axis=1).argsort()
    look: style.Look = {"facecolors": lit[order], "antialiased": False, "linewidths": 0}
    axes.add_collection(PolyCollection(corners[order, :, :2], rasterized=True, **look))
    low, size = corners.min(axis=(0, 1))[:2], np.ptp(corners, axis=(0, 1)).max()
    for name, step in zip(body.names, 0.1 * size * view[:2].T, strict=True):
        origin = low - 0.06 * size
        axes.plot(*np.transpose([origin, origin + step]), color=MUTED, lw=0.8)
        x, y = origin + 1.35 * step
        axes.text(x, y, short(name, 8), size=8, ha="center", va="center")
    axes.set_aspect("equal")
    axes.set_axis_off()
