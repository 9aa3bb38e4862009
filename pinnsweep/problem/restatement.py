"""A problem restated for one phase of training: on a time window, or under other scales."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pinnsweep.problem import windows
from pinnsweep.problem.likelihoods import output_name
from pinnsweep.problem.lowering import Lowering
from pinnsweep.problem.model import Model
from pinnsweep.problem.problem import Problem
from pinnsweep.problem.readout import Readout
from pinnsweep.problem.scales.conditioning import condition_factors, equilibrated
from pinnsweep.problem.scales.measure import Scales, measure
from pinnsweep.problem.validation import Validation

Extents = Mapping[str, tuple[float, float]]  # for a field, its middle value and its half range


class Restatement(Problem):
    """A problem with the same solution as the `whole` one, on the time `span` if that is given.

    Scales are measured again, around any `extents`. Those that the problem's file sets are kept,
    except that a `conditioned` loss always divides a term by its measured size. If `mirrored`, the
    network sees time reversed.
    """

    def __init__(
        self,
        whole: Problem,
        span: windows.Span | None,
        start: windows.State | None,
        extents: Extents,
        conditioned: bool,
        mirrored: bool = False,
    ) -> None:
        vars(self).update(vars(whole))
        self.whole, self.span = whole, span
        model = windows.window(whole.model, span, start) if span else whole.model
        weights = {rule.name: whole.weights.get(rule.name, 1.0) for rule in model.rules}
        if conditioned:
            model = equilibrated(model)
            weights |= {k: weights[k] * factor for k, factor in condition_factors(model).items()}
        sizes = {name: whole.scales.sizes[name] for name in model.unknowns}
        sizes |= {field: size for field, (_, size) in extents.items()}
        offsets = {field: middle for field, (middle, _) in extents.items()}
        sizes |= {name: whole.scales.sizes[name] for name in model.functions}
        offsets |= {name: whole.scales.offsets.get(name, 0.0) for name in model.functions}
        if whole.fixes_sizes:
            sizes = {name: whole.scales.sizes[name] for name in (*model.fields, *model.unknowns)}
            offsets = {field: whole.scales.offsets.get(field, 0.0) for field in model.fields}
        scales = measure(model, sizes, offsets)
        self.automatic = scales if span else _comparable(whole, model, scales)
        stretch = {x: whole.scales.inputs[x] / whole.automatic.inputs[x] for x in scales.inputs}
        if mirrored:
            stretch["t"] *= -1
        terms = {k: v for k, v in whole.scales.terms.items() if v != whole.automatic.terms[k]}
        fitted = {rule.name: whole.scales.terms[rule.name] for rule in model.linked.values()}
        scales = replace(
            scales,
            inputs={x: length * stretch[x] for x, length in scales.inputs.items()},
            terms=scales.terms | ({} if conditioned else terms) | fitted,
        )
        lowering = self._lower(model, scales, weights)
        self.validation = Validation(lowering, self.bundles, self.readout, self.automatic)

    def frame(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the affine maps that turn its network into one for the whole problem.

        The first maps the inputs, and the second the outputs. Each has a row of factors and one of
        shifts.
        """
        (centre, length), (own_centre, own_length) = map(_input_frame, (self.whole, self))
        (offset, size), (own_offset, own_size) = map(_output_frame, (self.whole, self))
        before = np.stack([length, centre - own_centre]) / own_length
        return before, np.stack([own_size, own_offset - offset]) / size


def state_readout(whole: Problem) -> Readout:
    """Return a readout that also has the quantities which one window hands to the next."""
    model = replace(whole.model, defined=windows.state_of(whole.model))
    return Lowering(model, whole.scales).readout()


def _comparable(whole: Problem, model: Model, scales: Scales) -> Scales:
    """Return the scales for reporting residuals. Unchanged rules keep the whole problem's."""
    pairs = zip(whole.model.rules, model.rules, strict=True)
    terms = {rule.name: whole.automatic.terms[rule.name] for rule, own in pairs if rule is own}
    return replace(scales, terms=scales.terms | terms)


def _input_frame(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    return problem.model.domain.centre, np.array(problem.readout.lengths)


def _output_frame(problem: Problem) -> np.ndarray:
    """Return each output's offset, and its size. A likelihood's outputs are never scaled."""
    model, scales, pairs = problem.model, problem.scales, []
    for field in model.network_fields:
        if field in model.linked:
            pairs += [(0.0, 1.0)] * len(model.linked[field].likelihood.outputs())
        elif field in model.ansatz:
            pairs.append((0.0, scales.sizes[output_name(field)]))
        else:
            pairs.append((scales.offsets.get(field, 0.0), scales.sizes[field]))
    return np.array(pairs).T
