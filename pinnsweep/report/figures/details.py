"""Pictures of the subdomains of local networks, and close-ups of each peak."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from pinnsweep.report.figures import style, surface
from pinnsweep.report.figures.sheet import Arrays, Sheet, colour_bar, remark
from pinnsweep.report.figures.style import BLUE, FAILURE, FAINT, drawable, short
from pinnsweep.report.quantities import UNBOUNDED, QuantityValue
from pinnsweep.report.wording import counted, position
from pinnsweep.store.result import Result

CLOSE = 1 / 6  # of the shape's size: the side of the view of a peak
RING: style.Look = {"marker": "o", "ms": 11, "mfc": "none", "mec": FAILURE, "mew": 1.4}


def subdomains(picture: Arrays) -> Figure | None:
    if not len(ends := picture.get("subdomains", np.empty(0))):
        return None
    title = counted(len(ends), "subdomain")
    if ends.shape[2] == 1:
        figure = style.canvas(2.4, 6.6)
        axes, (low, high) = figure.subplots(), ends[:, :, 0].T
        lengths = np.repeat(high - low, 3)
        axes.plot(np.ravel([low, high, np.nan * low], "F"), lengths, "|-", color=BLUE, ms=5)
        axes.set(title=title, xlabel=short(str(picture["axes"][0])), ylabel="length")
        if (high - low).max() > 5 * (high - low).min():
            style.log_scale(axes, "y", high - low)
        return figure
    sheet = Sheet.of(picture)
    figure, ((axes,),) = sheet.panels(1, 1)
    fill(axes, sheet)
    corners = ends[:, [[0, 0], [1, 0], [1, 1], [0, 1]], [0, 1]]
    look: style.Look = {"facecolors": "none", "edgecolors": BLUE, "linewidths": 0.45}
    axes.add_collection(PolyCollection(list(corners), rasterized=len(ends) > 3000, **look))
    axes.set_title(title)
    sheet.frame(axes)
    remark(figure, sheet.remarks)
    return figure


def fill(axes: Axes, sheet: Sheet) -> None:
    look: style.Look = {"facecolors": FAINT, "antialiased": False, "linewidths": 0}
    axes.add_collection(PolyCollection(sheet.nodes[sheet.triangles], rasterized=True, **look))


def peak_names(picture: Arrays) -> list[str]:
    keys = (key.removeprefix(surface.PREFIX) for key in picture)
    return [key.removeprefix("peak.") for key in keys if key.startswith("peak.")]


def peak(name: str, picture: Arrays, result: Result) -> Figure | None:
    """Draw the formula that a peak quantity is taken over, with a close-up of the peak."""
    own, place = surface.surface_of(picture) or picture, result.peaks.get(name, {})
    sheet, values = Sheet.of(own), drawable(own[f"peak.{name}"]).ravel()
    if place.keys() != set(sheet.names) or np.isnan(values).all():
        return None
    reading, point = QuantityValue.of([result], name), np.array([place[x] for x in sheet.names])
    value = f"is {UNBOUNDED}" if reading.is_unbounded else f"= {reading}"
    title = f"{short(name, 24)} {value} at {position(place)}"
    if len(point) == 3:
        figure = surface.shaded(sheet, {title: values})
        for axes, view in zip(figure.axes, surface.VIEWS, strict=False):
            axes.plot(*(view @ point)[:2], **RING)
        return figure
    figure, ((whole, close),) = sheet.panels(1, 2)
    scale, sides = sheet.scale(values), np.ptp(sheet.nodes, axis=0)
    for axes in (whole, close):
        shaded = sheet.paint(axes, values, cmap="viridis", norm=scale)
        sheet.frame(axes)
    half = CLOSE / 2 * (sides * np.sqrt(sides.prod()) / sides.min() if sheet.shape else sides)
    low = (point - half).clip(sheet.nodes.min(axis=0), sheet.nodes.max(axis=0) - 2 * half)
    whole.add_patch(Rectangle(tuple(low), *2 * half, fill=False, ec=FAILURE, lw=1, clip_on=False))
    close.plot(*point, clip_on=False, **RING)
    close.set(xlim=(low[0], low[0] + 2 * half[0]), ylim=(low[1], low[1] + 2 * half[1]))
    colour_bar(figure, shaded, [whole, close])
    remark(figure, [title, *sheet.remarks])
    return figure
