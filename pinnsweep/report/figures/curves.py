"""How one configuration trained: its loss terms and error, and the state of its layers."""

from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pinnsweep.report.figures import style
from pinnsweep.report.figures.style import BLUE, INK, Legend, Look, drawable, short

History = dict[str, np.ndarray]
NAMED_LAYERS = 16
BESIDE: Look = {"loc": "upper left", "bbox_to_anchor": (1, 1), "borderaxespad": 0.2}


def training(histories: Sequence[History]) -> Figure | None:
    """Draw the loss terms and the error. The first history is dark, and the others faint."""
    shown = histories[0]
    if not len(shown.get("step", ())):
        return None
    figure, (by_term, by_seed) = style.panels(2, 3.1)
    terms = {key.removeprefix("term."): v for key, v in shown.items() if key.startswith("term.")}
    log = not any((values < 0).any() for values in terms.values())  # a likelihood can be negative
    total = by_term.plot(shown["step"], drawable(shown["loss"], log), color=INK, linewidth=2.2)
    entries = [(total[0], "loss")]
    for number, (name, values) in enumerate(terms.items()):
        dashes = ("-", "--", ":")[number // len(style.PALETTE) % 3]
        line = by_term.plot(shown["step"], drawable(values, log), dashes, c=style.colour(number))
        entries.append((line[0], name))
    if log:
        style.log_scale(by_term, "y", [shown["loss"], *terms.values()])
    by_term.set(xlabel="step", ylabel="loss", title="Loss and its terms")
    style.legend(by_term, entries[:13], **BESIDE)

    key, title = ("rel_l2", "Error") if "rel_l2" in shown else ("loss", "Loss")
    log = log or key == "rel_l2"
    curves = [(h["step"], drawable(h[key], log)) for h in histories if key in h]
    for curve in curves[1:]:
        by_seed.plot(*curve, color=BLUE, alpha=0.28, linewidth=0.8)
    by_seed.plot(*curves[0], color=INK, linewidth=1.6)
    if log:
        style.log_scale(by_seed, "y", np.concatenate([values for _, values in curves]))
    others = f" of this seed (dark) and {len(curves) - 1} more" if len(curves) > 1 else ""
    by_seed.set(xlabel="step", ylabel=title.lower(), title=title + others)
    for axes in figure.axes:
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    return figure


def held_out(histories: Sequence[History]) -> Figure | None:
    """Draw the loss on training rows and on held-out rows. The first history is dark."""
    if "data.held_out" not in (shown := histories[0]):
        return None
    figure = style.canvas(3.1, 7)
    axes, entries = figure.subplots(), style.Legend()
    names = {"data.training": "training rows", "data.held_out": "held-out rows"}
    log = not any((h[key] < 0).any() for h in histories for key in names if key in h)
    for number, (key, name) in enumerate(names.items()):
        curves = [(h["step"], drawable(h[key], log)) for h in histories if key in h]
        for curve in curves[1:]:
            axes.plot(*curve, c=style.colour(number), alpha=0.28, linewidth=0.8)
        entries.append((axes.plot(*curves[0], c=style.colour(number), linewidth=2)[0], name))
    if not np.isnan(held := drawable(shown["data.held_out"], log)).all():
        step, lowest = shown["step"][np.nanargmin(held)], np.nanmin(held)
        entries.append((axes.plot(step, lowest, "o", c=INK, ms=4)[0], f"lowest, at step {step}"))
    if log:
        style.log_scale(axes, "y", [shown[key] for key in names])
    axes.set(xlabel="step", ylabel="loss", title="Loss on training rows and on held-out rows")
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    style.legend(axes, entries, **BESIDE)
    return figure


def layers(history: History) -> Figure | None:
    if not np.size(history.get("layers.gradient", ())):
        return None
    steps, has_units = history["layers.step"], np.size(history.get("units.name", ())) > 0
    figure, (gradients, *others) = style.panels(1 + has_units, 3.3)
    shades = matplotlib.colormaps["viridis_r"](np.linspace(0.15, 1, len(steps)))
    entries: Legend = [
        (gradients.plot(drawable(norms, True), "o-", markersize=3, color=shade)[0], f"step {step}")
        for step, norms, shade in zip(steps, history["layers.gradient"], shades, strict=True)
    ]
    style.log_scale(gradients, "y", history["layers.gradient"])
    gradients.set(title="Gradient norm of each layer", ylabel="gradient norm")
    _name_layers(gradients, history["layers.name"])
    style.legend(gradients, entries, **BESIDE)
    if has_units:
        units, places = others[0], np.arange(len(history["units.name"]))
        entries = [
            (units.bar(places + side, drawable(history[f"units.{kind}"][-1]), 0.38, fc=fill), kind)
            for kind, side, fill in (("saturated", -0.2, BLUE), ("dead", 0.2, style.colour(1)))
        ]
        units.set(title=f"Idle units at step {steps[-1]}", ylabel="share of units", ylim=(0, 1))
        units.yaxis.set_major_formatter(PercentFormatter(1))
        _name_layers(units, history["units.name"])
        style.legend(units, entries, **BESIDE)
    return figure


def _name_layers(axes: Axes, names: np.ndarray) -> None:
    axes.grid(False, axis="x")
    axes.set_xlabel("layer, from the input")
    if len(names) > NAMED_LAYERS:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        slant: Look = {"rotation": 40, "ha": "right", "rotation_mode": "anchor", "size": 8}
        axes.set_xticks(range(len(names)), [short(str(name), 18) for name in names], **slant)
