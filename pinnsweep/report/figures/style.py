"""The look that all pictures share, and how they become files."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from pinnsweep.report.formats import printable

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#8c6d31", "#6a51a3", "#999999")
BLUE, FAILURE, INK, MUTED, FAINT = PALETTE[0], "#d13b24", "#1f2933", "#7b8794", "#e4e7eb"
PAGE_WIDTH = 10.0  # inches
PRINT_DPI = 300
NARROW = 5.5  # below this width, panels stand above each other
LARGEST = 1e100  # Matplotlib overflows while it places ticks near the end of the floats

Look = dict[str, Any]  # keyword arguments for Matplotlib
Legend = list[tuple[Any, str]]  # each artist, and its label

STYLE: Look = {
    "text.parse_math": False,  # a name with dollar signs stays a name
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.limits": (-4, 5),
    "grid.color": FAINT,
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.3,
    "legend.fontsize": 8,
    "legend.edgecolor": "none",
    "legend.handlelength": 1.4,
    "savefig.dpi": 150,
    "svg.hashsalt": "pinnsweep",
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
    **dict.fromkeys(("axes.edgecolor", "xtick.color", "ytick.color"), MUTED),
}


@contextmanager
def styled(*more: Look) -> Iterator[None]:
    """Draw and save inside this. It ignores the user's own Matplotlib settings."""
    with matplotlib.style.context(["default", STYLE, *more]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def printed(inches: float) -> Look:
    """Return the look of a journal's column, for figures that are printed without scaling."""
    sizes = {"font.size": 8, "axes.titlesize": 8, "legend.fontsize": 7}
    return {"figure.figsize": (inches, inches), "savefig.dpi": PRINT_DPI, **sizes}


def room() -> float:
    """Return the width in inches that a figure may fill."""
    return float(matplotlib.rcParams["figure.figsize"][0]) if is_printed() else PAGE_WIDTH


def is_printed() -> bool:
    return bool(matplotlib.rcParams["savefig.dpi"] == PRINT_DPI)


def is_narrow() -> bool:
    return room() < NARROW


def canvas(height: float, width: float = PAGE_WIDTH) -> Figure:
    """Return an empty figure. A column's width, where one is set, takes the place of `width`."""
    return Figure((room() if is_printed() else width, height), layout="constrained")


def panels(count: int, height: float, **sharing: Any) -> tuple[Figure, list[Axes]]:
    """Return a figure with axes side by side, or above each other in a narrow column."""
    if is_narrow():
        figure = canvas(0.7 * height * count)
        return figure, list(figure.subplots(count, 1, squeeze=False, **sharing).flat)
    figure = canvas(height * min(1, 0.5 + 0.5 * room() / PAGE_WIDTH))
    return figure, list(figure.subplots(1, count, squeeze=False, **sharing).flat)


def rows_of_panels(
    groups: int, each: int, across: int, height: float, width: float
) -> tuple[Figure, np.ndarray]:
    """Return each group's axes, which start a new row and fill rows of `height` inches."""
    down = groups * math.ceil(each / across)
    figure = canvas(0.2 + height * down, width)
    grid = figure.subplots(down, across, squeeze=False).reshape(groups, -1)
    for unused in grid[:, each:].flat:
        unused.remove()
    return figure, grid[:, :each]


def settle(figure: Figure) -> None:
    """Fix the figure's layout, after wrapping titles that would overflow or collide."""
    if figure.get_layout_engine() is None:
        return
    for _ in range(3):
        figure.draw_without_rendering()
        broken = [_break(text, pixels) for text, pixels in _titles(figure)]
        if not any(broken):
            break
    figure.set_layout_engine(None)


def _titles(figure: Figure) -> Iterator[tuple[Text, float]]:
    """Yield each title and label of an x axis, with the width in pixels that is free for it."""
    edge = figure.bbox.x1
    shown = [axes for axes in figure.axes if axes.get_visible()]
    yield from ((text, edge - text.get_window_extent().x0) for text in figure.texts)
    for axes in shown:
        box = axes.bbox
        level = (other.bbox for other in shown if other.bbox.containsy((box.y0 + box.y1) / 2))
        beside = [other.x0 for other in level if other.x0 > box.x1]
        titles = (t for t in axes.get_children() if isinstance(t, Text) and t not in axes.texts)
        yield from ((title, min([edge, *beside]) - box.x0) for title in titles)
        centre = (box.x0 + box.x1) / 2
        yield axes.xaxis.label, 2 * min(centre, edge - centre)


def _break(text: Text, pixels: float) -> bool:
    """Break the text into lines that fit, and return whether it was too wide."""
    share = 0.98 * pixels / max(text.get_window_extent().width, 1) if text.get_text() else 1
    if share < 1:
        lines = text.get_text().splitlines()
        most = max(8, int(share * max(map(len, lines))))
        text.set_text("\n".join(textwrap.fill(line, most) for line in lines))
    return share < 1


def saved(figure: Figure, kind: str) -> bytes:
    settle(figure)
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind)
    return buffer.getvalue()


def colour(number: int) -> str:
    return PALETTE[number % len(PALETTE)]


def short(text: str, most: int = 44) -> str:
    text = printable(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def drawable(values: Any, log: bool = False) -> np.ndarray:
    """Return the values with NaN, which leaves a gap, for those that the axis cannot show."""
    values = np.asarray(values, float)
    return np.where((abs(values) < LARGEST) & ((values > 1 / LARGEST) | (not log)), values, np.nan)


def log_scale(axes: Axes, which: str, values: Any) -> None:
    """Make the axis logarithmic, with labels as in the tables, unless no value is positive."""
    values = drawable(values, log=True)
    if not np.isnan(values).all():
        axes.set(**{f"{which}scale": "log"})
        log_ticks(getattr(axes, f"{which}axis"), np.nanmin(values), np.nanmax(values))


def log_ticks(axis: Axis, low: float, high: float) -> None:
    decades = math.log10(high) - math.log10(low)
    if decades < 2:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)) if decades > 0.7 else MaxNLocator(5))
    plain = low >= 0.05 and high < 1e6
    axis.set_major_formatter(FuncFormatter(lambda value, _: _tick(value, plain)))
    axis.set_minor_formatter(NullFormatter())


def _tick(value: float, plain: bool) -> str:
    mantissa, exponent = f"{value:.4e}".split("e")
    return f"{value:g}" if plain or int(exponent) == 0 else f"{float(mantissa):g}e{int(exponent)}"


def legend(owner: Axes | Figure, entries: Legend, **placing: Any) -> None:
    """Add a legend. Labels are explicit, since Matplotlib hides those that start with "_"."""
    if not entries:
        return
    handles, names = [handle for handle, _ in entries], [short(name) for _, name in entries]
    if isinstance(owner, Axes):
        owner.legend(handles, names, **({"loc": "best", "ncols": 2} if is_narrow() else placing))
        return
    for columns in range(min(placing.pop("ncols", 1), len(entries)), 0, -1):
        box = owner.legend(handles, names, ncols=columns, **placing)
        size = box.get_window_extent()
        if columns == 1 or size.width < 0.97 * owner.bbox.width:
            break
        box.remove()
    owner.set_figheight(owner.get_figheight() + max(0, size.height / owner.dpi - 0.3))
