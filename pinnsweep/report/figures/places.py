"""A problem's shape, with the place of each condition in its own colour."""

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.spatial import KDTree

from pinnsweep.report.figures import style, surface
from pinnsweep.report.figures.details import fill
from pinnsweep.report.figures.sheet import Arrays, Sheet, remark
from pinnsweep.report.figures.style import FAINT, short

GAP = 0.012  # of the shape's size, between the lines of places that overlap
REACH = 1.5  # cells of the surface, from a point of a place
FEW = 100  # distinct points, which are drawn one by one


def draw(sketch: Arrays) -> Figure:
    """Draw a sketch from `scoring.sketch`: a shape, with points and normals for each place."""
    names = sketch["places"].tolist()
    places = [(sketch[f"points.{k}"], sketch[f"normals.{k}"]) for k in range(len(names))]
    figure = (_on_line, _in_plane, _on_body)[len(sketch["axes"]) - 1](sketch, places)
    marks = [Line2D([], [], color=style.colour(k), lw=3) for k in range(len(names))]
    style.legend(figure, list(zip(marks, names, strict=True)), loc="outside lower left", ncols=4)
    return figure


def _on_line(sketch: Arrays, places: list[tuple[np.ndarray, np.ndarray]]) -> Figure:
    figure = style.canvas(1.4 + 0.15 * len(places), 6.6)
    axes, name = figure.subplots(), str(sketch["axes"][0])
    axes.plot(sketch["nodes"], 0 * sketch["nodes"], "s", color=FAINT, ms=5)
    for k, (x, _) in enumerate(places):
        axes.plot(x, 0 * x + k + 1, "o", color=style.colour(k), ms=6)
    axes.set(xlabel=short(name), yticks=[], ylim=(-1, len(places) + 1))
    axes.spines["left"].set_visible(False)
    return figure


def _in_plane(sketch: Arrays, places: list[tuple[np.ndarray, np.ndarray]]) -> Figure:
    """Draw each place just outside the boundary, and further out where it overlaps another."""
    sheet = Sheet.of(sketch)
    figure, ((axes,),) = sheet.panels(1, 1)
    fill(axes, sheet)
    sides = np.ptp(sheet.nodes, axis=0)
    gap, drawn = GAP * (np.full(2, sides.max()) if sheet.shape else sides), list[np.ndarray]()
    for k, (x, normals) in enumerate(places):
        own = np.hstack([x / gap, normals])
        near = (KDTree(each).query(own)[0] < 0.25 for each in drawn)
        layers = sum(is_near for is_near in near if is_near.mean() > 0.05) + np.full(len(x), 0.5)
        drawn += [own] * bool(normals.any())
        size = 45 if len(np.unique(x, axis=0)) < FEW else 8 if normals.any() else 2
        shown = x + 0.8 * gap * layers[:, None] * normals
        axes.scatter(*shown.T, s=size, color=style.colour(k), lw=0, rasterized=True, zorder=3)
    sheet.frame(axes)
    axes.margins(0.03)
    remark(figure, sheet.remarks)
    return figure


def _on_body(sketch: Arrays, places: list[tuple[np.ndarray, np.ndarray]]) -> Figure:
    """Colour each face by the nearest place that touches it. Shared faces are striped."""
    body = Sheet.of(sketch)
    corners = body.nodes[body.triangles]
    centres, step = corners.mean(axis=1), np.ptp(corners, axis=1).max()
    facing = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    facing /= np.linalg.norm(facing, axis=1, keepdims=True)
    gaps = np.full((len(centres), len(places) + 1), np.inf)
    for k, (x, normals) in enumerate(places):
        if normals.any():
            distances, nearest = KDTree(x).query(centres, distance_upper_bound=REACH * step)
            is_along = abs((facing * normals[nearest % len(x)]).sum(axis=1)) > 0.5
            gaps[is_along, k] = distances[is_along]
    gaps[:, -1] = np.where(np.isinf(gaps).all(axis=1), 0, np.inf)  # no condition holds there
    touches = gaps < gaps.min(axis=1, keepdims=True) + 0.4 * step
    stripe = (centres.sum(axis=1) // (2 * step)).astype(int) % touches.sum(axis=1)
    chosen = (touches.cumsum(axis=1) > stripe[:, None]).argmax(axis=1)
    colours = to_rgba_array([*map(style.colour, range(len(places))), FAINT])
    figure, (row,) = surface.views(1)
    for axes, view in zip(row, surface.VIEWS, strict=True):
        surface.project(axes, body, view, colours[chosen])
        for k, (x, _) in enumerate(places):
            if not touches[:, k].any():
                size = 45 if len(np.unique(x, axis=0)) < FEW else 2
                axes.scatter(*(x[: 10 * FEW] @ view.T).T[:2], s=size, color=style.colour(k), lw=0)
    return figure
