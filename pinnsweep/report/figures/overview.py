"""Pictures that compare all the configurations of a problem."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pinnsweep.report import labels
from pinnsweep.report.comparison import Comparison, Row
from pinnsweep.report.figures import style
from pinnsweep.report.figures.style import FAILURE, INK, MUTED, Legend, Look, drawable, short
from pinnsweep.report.runs import grouped

NAMED_ROWS = 48  # more than these go by their rank
ROOMY_ROWS = 10  # fewer than these have room for two lines
MANY_POINTS = 1500  # more than these are drawn as pixels, to keep the file small
HEAT_MAPS = 6
LEGEND_COLUMNS = 7
BACKING = {"fc": "white", "ec": "none", "pad": 0.8}  # hides the lines behind a name


def seeds(comparison: Comparison) -> Figure:
    rows, log = [row for row in comparison.rows if row.ended], comparison.measure.has_ratios
    named = len(rows) <= NAMED_ROWS
    most = min(44, int(6 * style.room()))
    lines = (2 if len(rows) < ROOMY_ROWS else 1) + (most < 30)
    names = [row_name(comparison, row, most, lines) for row in rows[:NAMED_ROWS]]
    pitch = 0.1 + 0.14 * max(name.count("\n") + 1 for name in names)
    if len(rows) < ROOMY_ROWS and not style.is_narrow():
        pitch = max(pitch, 0.42)
    figure = style.canvas(1.1 + len(rows) * pitch if named else min(6, style.room()))
    axes = figure.subplots()
    colours, entries = _colours(comparison, rows)
    scores = np.concatenate([row.scores for row in rows])
    ranks = np.arange(1, len(rows) + 1)
    sizes = [len(row.scores) for row in rows]
    spread = [np.linspace(-0.26, 0.26, n) if n > 5 else np.zeros(n) for n in sizes]
    heights = np.repeat(ranks, sizes) + np.concatenate(spread)
    dots: Look = {"s": 22 if named else 5, "linewidths": 0, "rasterized": len(scores) > MANY_POINTS}
    dots["alpha"] = 0.55 if max(sizes) > 5 else 0.9
    axes.scatter(drawable(scores, log), heights, c=np.repeat(colours, sizes), **dots)
    medians = drawable([row.median for row in rows], log)
    if max(sizes) > 1:
        mark: Look = {"marker": "|", "markersize": 14, "markeredgewidth": 2, "linestyle": ""}
        entries.append((axes.plot(medians, ranks, c=INK, **mark if named else {})[0], "median"))
    if named and any(row.interval for row in rows):
        ends = np.array([row.interval or (math.nan, math.nan) for row in rows])
        ends = np.minimum(ends, np.nanmax(drawable(scores), initial=0))
        entries.append((axes.hlines(ranks, *ends.T, color=INK, linewidth=1.6), "95% interval"))
    failed = np.array([run.failed for row in rows for run in row.ended]) & np.isfinite(scores)
    if failed.any():
        ring: Look = {"s": 3 * dots["s"], "facecolors": "none", "rasterized": dots["rasterized"]}
        rings = axes.scatter(
            drawable(scores[failed], log),
            heights[failed],
            edgecolors=FAILURE,
            linewidths=0.8,
            **ring,
        )
        entries.append((rings, "failed"))
    if (lost := np.isinf(scores)).any():
        margin: Look = {"transform": axes.get_yaxis_transform(), "clip_on": False, "color": FAILURE}
        crosses = axes.plot(np.full(lost.sum(), 1.015), heights[lost], "x", ms=5, **margin)
        crosses[0].set_rasterized(dots["rasterized"])
        entries.append((crosses[0], "diverged"))
    if log:
        style.log_scale(axes, "x", scores)
    if named:
        axes.set_yticks(ranks, names)
        axes.tick_params(axis="y", length=0)
    axes.set(
        xlabel=comparison.measure.title, ylim=(len(rows) * 1.01 + 0.55, 0.45 - len(rows) / 100)
    )
    axes.set_ylabel("configuration" if named else "configuration, by rank")
    style.legend(figure, entries, loc="outside upper right", ncols=LEGEND_COLUMNS)
    return figure


def costs(comparison: Comparison) -> Figure | None:
    rows = [row for row in comparison.rows if math.isfinite(row.median) and row.weights]
    if len(rows) < 2:
        return None
    log = comparison.measure.has_ratios
    figure, (by_weights, by_time) = style.panels(2, 3.7, sharey=True)
    colours, entries = _colours(comparison, rows)
    medians = drawable([row.median for row in rows], log)
    seconds = [row.seconds if row.timed_on[0] == comparison.hardware else math.nan for row in rows]
    if front := sorted((row.seconds, row.median) for row in rows if row.pareto):
        ring: Look = {"marker": "o", "mfc": "none", "ms": 10 if len(rows) <= NAMED_ROWS else 6}
        steps = by_time.step(*drawable(front, log).T, where="post", c=MUTED, ls="--", lw=1, **ring)
        entries.append((steps[0], "Pareto front"))
    for axes, title, spent in (
        (by_weights, "weights", drawable([row.weights for row in rows])),
        (by_time, "seconds per run", drawable(seconds, log=True)),
    ):
        size, many = 42 if len(rows) <= NAMED_ROWS else 8, len(rows) > MANY_POINTS
        axes.scatter(spent, medians, c=colours, s=size, linewidths=0, zorder=3, rasterized=many)
        axes.set(xlabel=title, ylabel=f"median {comparison.measure.noun}")
        axes.tick_params(labelleft=True)
        axes.margins(0.12)
        if np.nanmax(spent, initial=0) > 5 * np.nanmin(spent, initial=math.inf):
            style.log_scale(axes, "x", spent)
    if log:
        style.log_scale(by_weights, "y", medians)
    style.legend(figure, entries, loc="outside upper right", ncols=LEGEND_COLUMNS)
    names = [row_name(comparison, row, 34) for row in rows[:12]]
    _annotate(by_weights, names)
    _annotate(by_time, names)
    return figure


def _annotate(axes: Axes, names: Sequence[str]) -> None:
    """Name the first of the scattered points, each in the first free place beside it."""
    points = np.ma.filled(axes.collections[0].get_offsets(), np.nan)
    axes.autoscale_view()
    places = axes.transAxes.inverted().transform(axes.transData.transform(points))
    taken = [(x - 0.01, x + 0.01, y) for x, y in places[np.isfinite(places).all(axis=1)]]
    inches = style.room() / (1 if style.is_narrow() else 2) - 0.7  # the width of the axes, roughly
    gap, line = 0.12 / inches, 0.04 if style.room() >= style.PAGE_WIDTH else 0.06
    for name, (x, y) in zip(names, places, strict=False):
        half = 0.031 * len(name) / inches  # of the name's width, as a share of the axes
        sides = (("left", x + gap, y), ("right", x - gap, y), ("center", x, y + 1.3 * line))
        for side, anchor, height in sides:
            left = anchor - {"left": 0, "center": half, "right": 2 * half}[side]
            right = left + 2 * half
            clear = all(b < left or a > right or abs(c - height) > line for a, b, c in taken)
            if clear and left > 0 and right < 1:
                text = axes.text(anchor, height, name, size=7.5, ha=side, va="center", zorder=2.5)
                text.set(transform=axes.transAxes, in_layout=False, bbox=BACKING)
                taken.append((left, right, height))
                break


def heat_map(comparison: Comparison) -> Figure | None:
    rows = [row for row in comparison.rows if row.keys.get("width") and row.keys.get("depth")]
    widths, depths = (sorted({row.keys[key] for row in rows}) for key in ("width", "depth"))
    filled = len({(row.keys["width"], row.keys["depth"]) for row in rows})
    medians = drawable([row.median for row in rows], comparison.measure.has_ratios)
    if min(len(widths), len(depths)) < 2 or 2 * filled <= len(widths) * len(depths):
        return None  # paired shapes fill only a diagonal
    if np.isnan(medians).all():
        return None
    others = [key for key in comparison.naming if key not in ("width", "depth", "shape")]
    panels = grouped(rows, lambda row: labels.label(row.keys, others))[:HEAT_MAPS]
    across = min(len(panels), max(1, int(style.room() / (3.3 if len(widths) < 6 else 5))))
    down = math.ceil(len(panels) / across)
    height = down * min(4.5, 1.2 + 0.42 * len(depths))
    figure = style.canvas(height, min(style.PAGE_WIDTH, 2 + across * (1 + 0.8 * len(widths))))
    low, high = np.nanmin(medians), np.nanmax(medians)
    norm = (LogNorm if comparison.measure.has_ratios else Normalize)(low, high)
    for number, panel in enumerate(panels, 1):
        axes = figure.add_subplot(down, across, number)
        grid = np.full((len(depths), len(widths)), np.nan)
        for row in panel:
            x, y = widths.index(row.keys["width"]), depths.index(row.keys["depth"])
            grid[y, x] = value = drawable(row.median, comparison.measure.has_ratios)
            if len(widths) * across <= 1.6 * style.room() and len(depths) <= 16:
                ink = "white" if not math.isnan(value) and norm(value) > 0.45 else INK
                text = comparison.measure.write(row.median)
                axes.text(x, y, text, ha="center", va="center", size=8, color=ink)
        image = axes.imshow(grid, "viridis_r", norm, aspect="auto", interpolation="none")
        for axis, ticks in ((axes.xaxis, widths), (axes.yaxis, depths)):
            every = math.ceil(len(ticks) / (6 if style.is_narrow() else 12))
            axis.set_ticks(range(0, len(ticks), every), map(str, ticks[::every]))
        axes.set(xlabel="width", ylabel="depth", title=short(labels.label(panel[0].keys, others)))
        axes.grid(False)
    bar = figure.colorbar(image, ax=figure.axes, label=f"median {comparison.measure.noun}")
    if comparison.measure.has_ratios:
        style.log_ticks(bar.ax.yaxis, low, high)
    return figure


def row_name(comparison: Comparison, row: Row, most: int, lines: int = 1) -> str:
    """Return a short label for a row. Names appear without their key, and a budget hides width."""
    keys = comparison.naming
    if row.keys.get("budget"):
        keys = [key for key in keys if key != "width"] or keys
    if {"depth", "width"} <= set(keys) and labels.value(row.keys, "shape"):
        keys = ["shape" if key == "depth" else key for key in keys if key != "width"]
    pairs = ((key, labels.value(row.keys, key)) for key in keys)
    worded = ("net", "shape", "activation", "optimizer")
    name = " ".join(v if key in worded else f"{key}={v}" for key, v in pairs if v)
    parts = textwrap.wrap(name, most, break_long_words=False, break_on_hyphens=False)
    parts[lines - 1 :] = [" ".join(parts[lines - 1 :])]
    return "\n".join(short(part, most) for part in parts if part)


def _colours(comparison: Comparison, rows: Sequence[Row]) -> tuple[list[str], Legend]:
    """Return colours and legend entries, by the first setting that makes a few groups of rows."""
    for key in comparison.settings:
        values = [labels.value(row.keys, key) for row in rows]
        kinds = sorted(set(values), key=lambda v: (len(v) if v.isdecimal() else 0, v))
        if 1 < len(kinds) <= min(len(style.PALETTE), len(rows) - 1):
            entries = [
                (Line2D([], [], color=style.colour(i), marker="o", linestyle=""), f"{key}={kind}")
                for i, kind in enumerate(kinds)
            ]
            return [style.colour(kinds.index(value)) for value in values], entries
    return [style.BLUE] * len(rows), []
