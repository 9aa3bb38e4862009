"""The look that all pictures share, and how they become files."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from pinnsweep.report.formats import printable

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#8c6d31", "#6a51a3", "#999999")
BLUE, FAILURE, INK, MUTED, FAINT = PALETTE[0], "#d13b24", "#1f2933", "#7b8794", "#e4e7eb"
PAGE_WIDTH = 10.0  # inches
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


def canvas(height: float, width: float = PAGE_WIDTH) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def saved(figure: Figure, kind: str) -> bytes:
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
    """Labels are passed as given: collected ones are dropped if they start with an underscore."""
    if entries:
        handles, names = zip(*entries, strict=True)
        owner.legend(handles, [short(name) for name in names], **placing)
