"""What one run produces. Training fills it in, the store keeps it, and reports read it."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, field
from math import inf, isfinite, sqrt
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, get_args, get_origin

import numpy as np

from pinnsweep.store.stop_reasons import StopReason, reasons_in

Status = Literal["ok", "diverged", "error"]
MODES = "posterior modes"  # the key of the posterior's modes in a run's `state`

FAILED_ERROR = 0.5  # a run with a larger `centered_l2` has failed
FAILED_RESIDUAL = 0.1  # so has one with a larger residual; an untrained network's is near 1
UNLIKELY = 3.0  # standard deviations, for a chi-square to contradict the stated errors
OVERFIT_RATIO = 10  # a run overfits if its RMS loss is this much higher on fresh points
HARMLESS_RESIDUAL = 1e-5  # overfitting is not reported below this residual


class Listed(NamedTuple):
    """Makes an attribute of `Result` a column of results.csv, and says how reports treat it."""

    name: str = ""  # if not the attribute's; a dict gives a column for each key: "error.<name>"
    always: bool = False  # otherwise it is left out while it has its default value
    of_run: bool = False  # the report's `Run` has the attribute, for runs without a result too
    worst: float | None = None  # what a diverged run counts as in a median; None leaves it out
    checked: bool = False  # `expect:` may give it a band
    summary: bool = False  # its median goes in the summary CSV and JSON
    table: Literal["percent", "scientific", "decimal", None] = None  # and in the table, as this


def _score(name: str = "", worst: float | None = inf, **traits: Any) -> Listed:
    return Listed(name, worst=worst, checked=True, **traits)


@dataclass
class Result:
    """The figures that tables need, in the order of results.csv. `None` means "not measured".

    A `ClassVar` is a column that the report computes, and that is not stored.
    """

    status: Annotated[Status, Listed(always=True, of_run=True)]
    _: KW_ONLY
    rel_l2: Annotated[float | None, _score(always=True)] = None  # of the worst field
    weights: Annotated[int, _score(always=True)] = 0  # that are trained
    seconds: Annotated[float, _score(always=True)] = 0.0  # of training
    loss: Annotated[float | None, _score(always=True)] = None  # at the end, before balancing
    residual: Annotated[float | None, _score(always=True)] = None  # the RMS on fresh points
    engine: Annotated[str, Listed(always=True)] = ""
    device: Annotated[str, Listed(always=True)] = ""
    cached: ClassVar[Annotated[bool, Listed(always=True, of_run=True)]]  # it was already stored
    steps: Annotated[int, Listed("steps_taken", always=True)] = 0  # over all stages
    stopped: Annotated[str, Listed(always=True, of_run=True)] = ""  # why training ended
    failed: ClassVar[Annotated[bool, Listed(always=True, of_run=True)]]  # see `fails`
    centered_l2: Annotated[float | None, _score(always=True)] = None  # over the truth's variation
    error_estimate: ClassVar[Annotated[float | None, Listed(of_run=True)]]  # see `Run`
    cpu_seconds: Annotated[float | None, _score()] = None  # of training, over all threads
    points_used: Annotated[int | None, Listed()] = None  # inside, at the end
    windows: Annotated[int | None, Listed()] = None
    subdomains: Annotated[int | None, Listed()] = None  # of local networks, at the end
    nll: Annotated[float | None, _score()] = None  # the negative log-likelihood of the data
    accuracy: Annotated[float | None, _score(worst=0.0, summary=True, table="percent")] = None
    stack: Annotated[int, Listed()] = 1  # runs trained together, which share the time equally
    # Fields whose truth is 0.
    absolute: Annotated[list[str], Listed()] = field(default_factory=list)
    field_errors: Annotated[dict[str, float], _score("rel_l2.<field>", summary=True)] = field(
        default_factory=dict
    )
    unknowns: Annotated[
        dict[str, float], _score("unknown.<name>", None, summary=True, table="decimal")
    ] = field(default_factory=dict)
    quantities: Annotated[
        dict[str, float], _score("quantity.<name>", None, summary=True, table="decimal")
    ] = field(default_factory=dict)
    estimates: Annotated[dict[str, float], _score("estimate.<name>", summary=True)] = field(
        default_factory=dict
    )  # of each quantity's absolute error; infinite where it does not converge
    peaks: dict[str, dict[str, float]] = field(default_factory=dict)  # where each `max` or `min` is
    unbounded: list[str] = field(default_factory=list)  # quantities that grow under refinement
    unknown_errors: Annotated[
        dict[str, float], _score("error.<name>", summary=True, table="scientific")
    ] = field(default_factory=dict)
    deviations: Annotated[dict[str, float], _score("std.<name>", None, summary=True)] = field(
        default_factory=dict
    )  # of the unknowns; infinite where the data do not determine one
    noise: Annotated[dict[str, float], _score("noise.<name>", None)] = field(default_factory=dict)
    chi_square: Annotated[float | None, _score(worst=None)] = None  # reduced, of stated errors
    freedom: float | None = None  # degrees of freedom; 0 if too few readings to estimate the noise
    correlations: dict[str, float] = field(default_factory=dict)  # by two names, as in "D k"
    # For each column of readings whose misfit is correlated, the coordinates along which it is.
    correlated: dict[str, list[str]] = field(default_factory=dict)
    # The RMS of each field's standard deviation.
    field_deviations: dict[str, float] = field(default_factory=dict)
    unsettled: list[str] = field(default_factory=list)  # unknowns that training would still move
    reference_accuracy: float | None = None
    fresh_loss: float | None = None  # `loss` on the points of `residual`, if all terms are squared
    equation_residual: float | None = None  # `residual` without the data, which may be noisy
    # The relative errors that local networks estimate from the change between refinements. A
    # field's is relative to its variation, and an unknown's to its value.
    refinement_errors: dict[str, float] = field(default_factory=dict)
    refuted: bool = False  # it has no reference, and the verdict finds that it is no solution
    corners: int = 0  # up to format 2: near so many, `loss` and `residual` had less weight
    # Each field at a few dozen points that all runs of a problem share, for comparing seeds.
    fingerprint: dict[str, list[float]] = field(default_factory=dict)

    @property
    def overfits(self) -> bool:
        """Return whether the residual on fresh points is far above the root of the training loss.

        Scales and loss weights can also make the two differ, so `fresh_loss` must be high too, if
        it is known.
        """
        if self.residual is None or self.loss is None or self.loss < 0:
            return False
        fresh = min(self.residual, inf if self.fresh_loss is None else sqrt(self.fresh_loss))
        return self.residual > HARMLESS_RESIDUAL and fresh > OVERFIT_RATIO * sqrt(self.loss)

    @property
    def chi_square_excess(self) -> float:
        """Return by how many standard deviations the reduced chi-square exceeds 1, or 0 if unknown.

        The cube root of a chi-square is nearly normal (Wilson and Hilferty 1931).
        """
        if self.chi_square is None or not self.freedom:
            return 0.0
        variance = 2 / (9 * self.freedom)
        return float(self.chi_square ** (1 / 3) - 1 + variance) / sqrt(variance)

    @property
    def residual_beyond_noise(self) -> float | None:
        """Return `residual`, leaving out the data if their misfit can be explained as noise.

        That is so if the misfit agrees with the stated errors or, where none are stated, if it is
        uncorrelated or small.
        """
        if self.chi_square is not None:
            is_noise = self.chi_square_excess <= UNLIKELY
        else:
            is_noise = not self.correlated or (self.residual or 0) <= FAILED_RESIDUAL
        return self.equation_residual if self.freedom and is_noise else self.residual

    @property
    def is_absolute(self) -> bool:
        """Return whether the reference of every field is zero, so that `rel_l2` is absolute."""
        return bool(self.absolute) and set(self.absolute) >= set(self.field_errors)

    def ended_by(self, reason: StopReason) -> bool:
        return reason in reasons_in(self.stopped)

    def fails(self, is_fit: bool = False) -> bool:
        """Return whether the run is plainly no solution. `is_fit` says it has no equations."""
        scores = (self.rel_l2, self.nll) if is_fit else (self.rel_l2, self.residual)
        if self.status != "ok" or not all(score is None or isfinite(score) for score in scores):
            return self.status != "error"
        if self.centered_l2 is not None:
            return self.centered_l2 > FAILED_ERROR
        if is_fit:
            return False
        if self.rel_l2 is not None:  # a record of format 1, whose error may be absolute
            return not self.is_absolute and self.rel_l2 > FAILED_ERROR
        if self.refuted:
            return True
        if self.subdomains:  # their residual is no guide, since a singular corner makes it large
            return not (self.refinement_errors or self.ended_by(StopReason.FIXED_GRID))
        residual = self.residual if self.equation_residual is None else self.equation_residual
        return (residual or 0) > FAILED_RESIDUAL


_DEFAULTS = vars(Result("ok"))


class ResultColumn(NamedTuple):
    name: str  # a family of columns goes by its prefix, such as "error."
    attribute: str
    is_float: bool
    traits: Listed

    def cells(self, source: object) -> dict[str, Any]:
        """Return its values by column name, read from a result, a run or None."""
        value = getattr(source, self.attribute) if source else None
        if isinstance(value, dict):
            return {self.name + key: each for key, each in value.items()}
        if not self.traits.always and value in (None, _DEFAULTS.get(self.attribute)):
            return {}
        return {self.name: " ".join(value) if isinstance(value, list) else value}


def _declared() -> Iterator[ResultColumn]:
    for attribute, hint in Result.__annotations__.items():
        match get_args(get_args(hint)[0] if get_origin(hint) is ClassVar else hint):
            case (kind, Listed() as traits):
                name = traits.name.partition("<")[0] or attribute
                yield ResultColumn(name, attribute, kind in (float, float | None), traits)


COLUMNS = {column.name: column for column in _declared()}


def column_named(name: str) -> ResultColumn | None:
    """Return the column of this name, or the family that a name such as `error.k` belongs to."""
    return COLUMNS.get("".join(name.partition(".")[:2]))


@dataclass
class Artifacts:
    """The bulky part, which only pictures and predictions read. Arrays hold no objects.

    history:  `step`, `seconds`, `loss`, `term.<name>` and, with a reference, `rel_l2`, all
              [records]; `layers.step` [probes]; `layers.name` [layers] and `layers.gradient`
              [probes, layers]; `units.name` [activations] and `units.saturated`, `units.dead`
              [probes, activations].
    solution: a picture's worth of the solution on a grid over one or two coordinates, the others
              held at mid-range: `axes` (their names), `axis.<name>`, `held` (text such as
              "z = 0.5"), `field.<name>` and, where known, `reference.<name>`; NaN outside the
              region. With parameters, `cases` labels their values: the first is mid-range, and
              the arrays of the others are `case<i>.field.<name>` and `case<i>.reference.<name>`.
              A fitted picture has `nodes` and `triangles` in place of a grid, and so has that of
              a body, whose keys start `surface/`. `vectors` names the columns of each vector,
              `peak.<name>` is the formula of a quantity, and `subdomains` are the ends of boxes.
              `function.<name>/` starts the keys of a like picture of an unknown function, over its
              own arguments; `covered` has the range of each that the data reach.
    state:    the model's `state_dict`, and `unknowns` (the tail of the weight vector). With
              `uncertainty=laplace` it has `MODES` [modes, weights], and `solution` `std.<name>`.
    model:    JSON. `ports` are the network's inputs, outputs and periods; `readout` turns outputs
              into fields; `layers` lists, for a diagram, each layer's `name`, `kind`, `width`,
              `weights` and the names that it reads, `inputs`; `dates` has day 0 of each
              column of dates.
    tables:   the columns of the problem's known functions and outlines, as it was trained on them.
    """

    history: dict[str, np.ndarray] = field(default_factory=dict)
    solution: dict[str, np.ndarray] = field(default_factory=dict)
    state: dict[str, np.ndarray] = field(default_factory=dict)
    model: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, np.ndarray] = field(default_factory=dict)
