"""A network's layers in the order that they run, with an arc for each connection that skips."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path

from pinnsweep.report.figures import style
from pinnsweep.report.figures.style import BLUE, FAINT, INK, MUTED, Look, short

LayerFacts = dict[str, Any]
MOST_LAYERS = 60
# In inches, as are the axes. A join, which is a sum or a product of layers, is a small circle.
HALF_WIDTH, HALF_HEIGHT, RADIUS, GAP, HIGHEST_ARC = 0.15, 0.45, 0.06, 0.24, 0.7
FACTS = ("kind", "width", "weights")


def draw(layers: Sequence[LayerFacts]) -> Figure | None:
    if not layers:
        return None
    layers = _abridged(layers)
    centres, right = {}, 0.7
    for layer in layers:
        centres[layer["name"]] = right + _half_size(layer)[0]
        right += 2 * _half_size(layer)[0] + GAP
    order = {layer["name"]: number for number, layer in enumerate(layers)}
    links = [(layers[order[name]], b) for b in layers for name in b["inputs"] if name in order]
    skips = [(a, b) for a, b in links if order[b["name"]] - order[a["name"]] > 1]
    bottom, top = -HALF_HEIGHT - 0.6, HALF_HEIGHT + 0.08 + HIGHEST_ARC * 0.75 * bool(skips)
    figure = Figure(figsize=(right, top - bottom))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, right), ylim=(bottom, top))
    axes.axis("off")
    for line, fact in enumerate(FACTS):
        axes.text(0.02, -HALF_HEIGHT - 0.18 - 0.15 * line, fact, size=7.5, color=MUTED)
    for layer in layers:
        _layer(axes, layer, centres[layer["name"]])
    sources = list(dict.fromkeys(source["name"] for source, _ in skips))
    for source, target in links:
        start, end = centres[source["name"]], centres[target["name"]]
        if (source, target) in skips:
            height = HALF_HEIGHT + HIGHEST_ARC * ((end - start) / right) ** 0.5
            corners = [(start, _half_size(source)[1]), (start, height), (end, height)]
            path = Path([*corners, (end, _half_size(target)[1])], [Path.MOVETO, *3 * [Path.CURVE4]])
            colour = style.colour(sources.index(source["name"]))
        else:
            path = Path([(start + _half_size(source)[0], 0), (end - _half_size(target)[0], 0)])
            colour = MUTED
        axes.add_patch(
            FancyArrowPatch(path=path, arrowstyle="-|>", mutation_scale=7, lw=0.8, color=colour)
        )
    if style.is_printed():  # a row of layers cannot be folded, so it is scaled
        scale = style.room() / right
        figure.set_size_inches(scale * figure.get_size_inches())
        for text in axes.texts:
            text.set_fontsize(scale * float(text.get_fontsize()))
        for patch in axes.patches:
            patch.set_linewidth(scale * patch.get_linewidth())
            if isinstance(patch, FancyArrowPatch):
                patch.set_mutation_scale(scale * patch.get_mutation_scale())
    return figure


def _abridged(layers: Sequence[LayerFacts]) -> Sequence[LayerFacts]:
    """Return the layers, with those beyond `MOST_LAYERS` merged into one last box."""
    if len(layers) <= MOST_LAYERS:
        return layers
    kept, rest = layers[: MOST_LAYERS - 1], layers[MOST_LAYERS - 1 :]
    last = {"name": f"{len(rest)} more", "kind": "…", "inputs": [kept[-1]["name"]]}
    return [*kept, {**rest[-1], **last, "weights": sum(layer["weights"] for layer in rest)}]


def _half_size(layer: LayerFacts) -> tuple[float, float]:
    return (RADIUS, RADIUS) if layer["kind"] == "join" else (HALF_WIDTH, HALF_HEIGHT)


def _layer(axes: Axes, layer: LayerFacts, x: float) -> None:
    paint: Look = {"fc": "#e3f0f9", "ec": BLUE} if layer["weights"] else {"fc": FAINT, "ec": MUTED}
    facts = [str(layer[fact] or "") for fact in FACTS]
    if layer["kind"] == "join":
        axes.add_patch(Circle((x, 0), RADIUS, lw=0.8, **paint))
        facts[:2] = "", ""
    else:
        box = ((x - HALF_WIDTH, -HALF_HEIGHT), 2 * HALF_WIDTH, 2 * HALF_HEIGHT)
        axes.add_patch(FancyBboxPatch(*box, "round,pad=0,rounding_size=0.05", lw=0.8, **paint))
        axes.text(x, 0, short(layer["name"], 15), size=7.5, rotation=90, ha="center", va="center")
    for line, fact in enumerate(facts):
        axes.text(x, -HALF_HEIGHT - 0.18 - 0.15 * line, short(fact, 10), size=7, c=INK, ha="center")
