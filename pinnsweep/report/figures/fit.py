"""How a fit to features does on its rows: a confusion matrix, or predictions against the truth."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pinnsweep.report.figures import style
from pinnsweep.report.figures.style import BLUE, INK, MUTED, Look, drawable, short

MOST_FIELDS = 3


def draw(solution: dict[str, np.ndarray]) -> Figure | None:
    names = [key.removeprefix("rows.") for key in solution if key.startswith("rows.")][:MOST_FIELDS]
    if not names:
        return None
    classes = max(len(solution.get(f"classes.{name}", ())) for name in names)
    side = min(max(3.6, 1.6 + 0.4 * classes), style.PAGE_WIDTH / len(names))
    figure = style.canvas(side, max(side * len(names), 4.4))
    for name, axes in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
        title = f"{short(name, 16)} on {solution[f'rows.{name}']} rows"
        if f"confusion.{name}" in solution:
            counts = solution[f"confusion.{name}"]
            _confusion(axes, counts, solution[f"classes.{name}"])
            axes.set_title(f"{title}: {counts.trace():,} of {counts.sum():,} right")
        else:
            true, found = drawable(solution[f"parity.{name}"])
            axes.scatter(true, found, s=8, color=BLUE, alpha=0.6, lw=0, rasterized=True)
            axes.plot(*[[true.min(), true.max()]] * 2, "--", color=MUTED)
            axes.set(title=title, xlabel="measured", ylabel="predicted")
    return figure


def _confusion(axes: Axes, counts: np.ndarray, classes: np.ndarray) -> None:
    """Shade each cell by its share of the true class, so that rare classes show too."""
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for true, found in np.argwhere(counts):
        colour = "white" if shares[true, found] > 0.55 else INK
        axes.text(found, true, counts[true, found], ha="center", va="center", size=8, c=colour)
    labels = [short(str(label), 16) for label in classes]
    slant: Look = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(labels)), labels, **(slant if max(map(len, labels)) > 3 else {}))
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlabel="predicted class", ylabel="true class")
    axes.grid(False)
