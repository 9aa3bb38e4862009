"""The text of `pinnsweep describe`: the problem as it was understood."""

from collections.abc import Iterator, Sequence

from sympy import Expr

from pinnsweep.formulas.calculus import symbols_in
from pinnsweep.formulas.interpolation import Interpolant
from pinnsweep.formulas.tape import count
from pinnsweep.problem.likelihoods import output_name
from pinnsweep.problem.lowering import Bundle
from pinnsweep.problem.model import Model, Rows
from pinnsweep.problem.sampling import Sampling, is_inside, points_in_draw
from pinnsweep.problem.scales.measure import Scales

Texts = Sequence[str]


def describe(
    model: Model, scales: Scales, bundles: Sequence[Bundle], sampling: Sampling, scored: str
) -> str:
    terms = [("term", "kind", "points", "scale", "weight", "")]
    for bundle in bundles:
        for rule, term in zip(bundle.rules, bundle.group.terms, strict=True):
            points, scale = points_in_draw(bundle, sampling), scales.terms[rule.name]
            text = rule.text + " (derived)" * rule.derived + _place(bundle, rule.where.test == 1)
            terms.append(
                (rule.name, rule.kind, str(points), f"{scale:.4g}", f"{term.weight:g}", text)
            )
    ending = [("points", _sampling(sampling)), *[("scored", scored)] * bool(scored)]
    return "\n\n".join(_aligned(rows) for rows in (list(_names(model, scales)), terms, ending))


def _names(model: Model, scales: Scales) -> Iterator[Texts]:
    domain = model.domain
    for name, value in model.constants.items():
        yield "constant", name, f"{value:.8g}"
    for axis, name in enumerate(domain.names):
        notes = ", time" * (axis == domain.time) + ", periodic" * (axis in domain.periodic)
        ends = f"{domain.low[axis]:.8g} to {domain.high[axis]:.8g}"
        kind = "parameter" if axis in domain.parameters else "coordinate"
        yield kind, name, f"{ends}{notes}; scale {scales.inputs[name]:.4g}"
    if domain.region:
        share = model.interior.acceptance * model.interior.patches.shares.sum()
        yield "region", ", ".join(domain.region), f"{share:.1%} of the box"
        yield from (row for shape in domain.shapes for row in shape.describe())
    for part in model.parts:
        own = [name for name, pieces in model.pieces.items() if part.test in pieces.values()]
        yield (
            "material",
            part.name,
            f"around {part.point}" + f"; has its own {', '.join(own)}" * bool(own),
        )
    for name, node in model.tables.items():
        yield "table", f"{name}({', '.join(map(str, node.args))})", _table(node.interpolant)
    for name in model.own_fields:
        coordinates = ", ".join(domain.names[axis] for axis in model.jets.reads[name])
        if series := model.series.get(name):
            start = f"starts at {series.level:.4g}" + ", positive" * series.positive
            text = f"{start}; {series.count} coefficients, with a smoothness prior"
            yield "unknown", f"{name}({', '.join(model.functions[name].of)})", text
        else:
            yield "field", f"{name}({coordinates})", _field(name, model, scales)
    for name in model.defined:
        fields = ", ".join(_sources(model.defined[name], model))
        yield "defined", name, f"from {fields or 'unknowns'}"
    for name, layout in model.layouts.items():
        yield "components", name, ", ".join(f"{part}: {column}" for part, column in layout.items())
    for text in dict.fromkeys(each.text for each in model.auxiliary.values()):
        added = sum(each.text == text for each in model.auxiliary.values())
        yield "integral", "", f"{text}, which adds {added} to the fields and unknowns"
    for name, unknown in model.unknowns.items():
        if name in model.auxiliary:
            continue
        start = f"{unknown.start:g}" + ", positive" * unknown.positive
        yield "unknown", name, f"starts at {start}; scale {scales.sizes[name]:.4g}"


def _sources(formula: Expr, model: Model) -> list[str]:
    names = model.jets.fields(formula) | ({*map(str, symbols_in(formula))} & model.auxiliary.keys())
    return sorted({model.auxiliary[k].text if k in model.auxiliary else k for k in names})


def _table(table: Interpolant) -> str:
    layout = " x ".join(str(len(axis)) for axis in table.grid or ())
    points = f"{layout or f'{len(table.values)} scattered'} points"
    low, high = table.values.min(), table.values.max()
    return f"{table.method} through {points}, from {low:.4g} to {high:.4g}"


def _field(name: str, model: Model, scales: Scales) -> str:
    if name in model.linked:
        return f"made by the likelihood of {model.linked[name].subject}"
    if name in model.ansatz:
        output = scales.sizes[output_name(name)]
        return f"scale {scales.sizes[name]:.4g}; from an ansatz, whose net has scale {output:.4g}"
    offset = scales.offsets.get(name)
    return f"scale {scales.sizes[name]:.4g}" + (f" around {offset:.4g}" if offset else "")


def _place(bundle: Bundle, everywhere: bool) -> str:
    """Return the details of a rule's place that its text does not state."""
    if isinstance(rows := bundle.source, Rows):
        held = f", {count(rows.held)} held out" if rows.held else ""
        return f", {count(rows.training)} rows{held}"
    return " (everywhere inside)" if everywhere and is_inside(bundle) else ""


def _sampling(sampling: Sampling) -> str:
    parts = []
    if sampling.points or sampling.boundary_points:
        redrawn = f"redrawn every {sampling.resample} steps" if sampling.resample else "fixed"
        parts += [f"{sampling.sampler}, {redrawn}"]
    parts += [f"minibatches of {sampling.batch} rows"] * bool(sampling.batch)
    return "; ".join(parts) or "all of them at every step"


def _aligned(rows: Sequence[Texts]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
