"""A problem, ready to train: all that the layers above need to know of it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pinnsweep.formulas.scope import Scope
from pinnsweep.problem import sampling as draws_of
from pinnsweep.problem.checks.jumps import refuse_jumps
from pinnsweep.problem.checks.mistakes import check_model
from pinnsweep.problem.checks.warnings import find_warnings, mismatches
from pinnsweep.problem.description import describe
from pinnsweep.problem.lowering import Lowering
from pinnsweep.problem.model import Model
from pinnsweep.problem.outline import check_keys, section
from pinnsweep.problem.reading.content import read_model
from pinnsweep.problem.reading.files import TableFiles
from pinnsweep.problem.reading.overrides import choose_scales, choose_weights
from pinnsweep.problem.reading.usage import unused_names
from pinnsweep.problem.sampling import Sampling
from pinnsweep.problem.scales.lengths import with_positive_lengths
from pinnsweep.problem.scales.measure import Scales, measure
from pinnsweep.problem.scales.unknowns import with_series, with_trainable_starts
from pinnsweep.problem.terms import Sample
from pinnsweep.problem.validation import Validation
from pinnsweep.settings.schema import PROBLEM_KEYS, SAMPLING_KEYS
from pinnsweep.support.errors import about

if TYPE_CHECKING:
    from pinnsweep.problem.features.encoding import Encoding


class Problem:
    """A loaded problem. All runs of a process share it, so treat it as read-only.

    coordinates    their names, in the order of the network's inputs; `time` is the position of t
    outputs        how many the network has; `reads[output]` are the inputs that it may depend on
    periods        (input, its period as the network sees it), for the periodic embedding
    groups         the terms of the loss; `least_squares` if all are squared
    start          the unknowns at step 0, as the weight vector's tail holds them
    unused         the constants and definitions that no term uses
    validation     fresh points, and the residuals and fields of a network there
    mismatch       by term, how far `exact` is from satisfying it, over the term's scale
    scope          what the names in its formulas mean
    files          its tables, with what a stored run keeps of them
    encoding       how a table's columns become the inputs, if it has `features`
    """

    encoding: "Encoding | None" = None

    def __init__(self, content: Mapping[str, Any], file: str) -> None:
        check_keys(content, PROBLEM_KEYS)
        self.files = TableFiles(content, file)
        model, scope = self._read(content)
        check_model(model)
        if content.get("scaling") != "none":
            model = with_trainable_starts(with_positive_lengths(model))
        automatic = measure(model, sizes={}, offsets={})
        refuse_jumps(model, automatic)
        scales = choose_scales(content.get("scaling"), model, scope, automatic)
        model = with_series(model, automatic)
        weights = choose_weights(section(content, "loss_weights"), model, scope)
        self.content, self.file, self.automatic, self.scope = content, file, automatic, scope
        self.fixes_sizes = (scales.sizes, scales.offsets) != (automatic.sizes, automatic.offsets)
        lowering = self._lower(model, scales, weights)
        self._defaults = {
            key: content[key] for key in SAMPLING_KEYS if content.get(key) is not None
        }
        self.sampling()

        self.coordinates, self.time = model.domain.names, model.domain.time
        self.outputs, self.reads = self.readout.outputs, self.readout.reads
        self.periods = self.readout.periods
        trained = {key: value for key, value in content.items() if key != "quantities"}
        self.unused = unused_names(trained, [rule.likelihood.quantity for rule in model.rules])
        self.least_squares = all(rule.likelihood.squared for rule in model.rules)
        self.validation = Validation(lowering, self.bundles, self.readout, automatic)

        # Only the warnings use `exact`.
        self.mismatch = mismatches(model, automatic)
        self.warnings = tuple(
            f"{file}: {warning}"
            for warning in find_warnings(model, self.scales, automatic, self.mismatch)
        )

    def _read(self, content: Mapping[str, Any]) -> tuple[Model, Scope]:
        return read_model(content, self.files)

    def _lower(self, model: Model, scales: Scales, weights: dict[str, float]) -> Lowering:
        """Set all that depends on the scales."""
        lowering = Lowering(model, scales)
        self.model, self.scales, self.weights = model, scales, weights
        self.bundles = tuple(lowering.bundles(weights))
        self.groups = tuple(bundle.group for bundle in self.bundles)
        self.readout, self.start = lowering.readout(), lowering.start
        return lowering

    def sampling(self, *values: int | str | None, **keys: int | str | None) -> Sampling:
        """Check the `SAMPLING_KEYS`, in order or by name. The problem fills in any that is None."""
        keys |= zip(SAMPLING_KEYS, values, strict=False)
        given = self._defaults | {key: value for key, value in keys.items() if value is not None}
        return draws_of.choose_sampling(given, self.bundles, len(self.model.domain.names))

    def counts(self, sampling: Sampling) -> tuple[int, ...]:
        """Return each group's number of points in one draw."""
        return tuple(draws_of.points_in_draw(bundle, sampling) for bundle in self.bundles)

    def draw(self, sampling: Sampling, seed: int, first: int = 0, draws: int = 1) -> list[Sample]:
        """Return each group's points for the given draws, one draw after another.

        Draw k serves from step k * `sampling.every`, and depends only on k and the seed. The
        exception is the first draw of the `torch` sampler, which continues torch's own stream.
        """
        with about(self.file):
            return [
                draws_of.draw(bundle, sampling, (seed, 1 + position), range(first, first + draws))
                for position, bundle in enumerate(self.bundles)
            ]

    @property
    def drawn(self) -> list[bool]:
        """Return, for each group, whether its points are drawn. Rows and lone points are not."""
        return [draws_of.is_drawn(bundle) for bundle in self.bundles]

    def draw_each(
        self, sampling: Sampling, counts: Sequence[int], seed: int, index: int
    ) -> list[Sample]:
        """Return draw `index` with a number of points for each group that is drawn."""
        each = (replace(sampling, points=count, boundary_points=count) for count in counts)
        with about(self.file):
            return [
                draws_of.draw(bundle, own, (seed, position), range(index, index + 1))
                for position, (bundle, own) in enumerate(zip(self.bundles, each, strict=True), 1)
            ]

    def points_inside(self, samples: Sequence[Sample]) -> int:
        pairs = zip(self.bundles, samples, strict=True)
        return max((len(s.inputs) for bundle, s in pairs if draws_of.is_inside(bundle)), default=0)

    def describe(self, sampling: Sampling, scored: str = "") -> str:
        return describe(self.model, self.scales, self.bundles, sampling, scored)
