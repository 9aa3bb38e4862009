"""The verdict on a solution: how large its error is, or why it cannot be trusted.

It rests on two measurements of the problem, linearised about the solution. A Gauss-Newton step in a
finer basis estimates the solution's error. The amplification is the largest ratio of a change in
the fields to the change in the scaled residuals that it causes. It converges as the basis grows
only if the problem determines its solution. `exact` and `reference` play no part.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from math import inf
from typing import NamedTuple

import numpy as np

Values = Mapping[str, np.ndarray]

TRUSTED = 0.03  # the largest error, over the variation, that is vouched for
NOISY = 0.5  # the largest error that noise in the data may cause in a field, likewise
FLAT = 1e-4  # a field that varies by less than this share of its size is a constant
GROWTH = 30  # an amplification that grows so many times with the basis has not settled
SINGULAR = 1e10  # an amplification this large has not settled either: only rounding bounds it
EPSILON = 4 * float(np.finfo(float).eps)
INSTANT = 1e-3  # in this share of the span, even a fast decay shows that it has no initial value
CONFLICT = 1e-4  # a smaller irremovable residual may come from rounded constants


class Method(StrEnum):
    """How an error was measured."""

    INTEGRATOR = "The error is its distance from a classical integrator's solution."
    REFINEMENT = "The error was measured by the change between refinements."
    LOCAL = "The error was measured by a Gauss-Newton step in a finer basis."
    GLOBAL = (
        "The error was measured by a Gauss-Newton step in one basis for the whole domain. That is "
        "weaker evidence, which can miss a narrow feature or a small gap in the conditions."
    )
    TANGENT = (
        "The error was measured by a Gauss-Newton step in the network's own tangent space. That is "
        "weaker evidence, which can miss a narrow feature or a gap in the conditions."
    )


class Spot(NamedTuple):
    """A field or a rule, and the coordinates at which something about it is largest."""

    name: str
    point: dict[str, float]

    def __str__(self) -> str:
        return self.name + self.near

    @property
    def near(self) -> str:
        where = ", ".join(f"{x} = {value:.3g}" for x, value in self.point.items())
        return f" near {where}" if where else ""


class Probe(NamedTuple):
    """The amplifications in a sequence of ever finer bases."""

    amplifications: Sequence[float]
    free: Spot  # where the last basis has its most amplified change


@dataclass(frozen=True)
class Findings:
    """What was measured. Fields and quantities have values at points, and an unknown has one."""

    method: Method
    values: Values
    sizes: Mapping[str, float]  # the automatic sizes, against which a constant is judged
    step: Values  # what a finer basis adds to the values
    unresolved: Mapping[str, float]  # a bound on the error that the step misses
    noise: Mapping[str, float] = field(default_factory=dict)  # the error that noisy data cause
    amplifications: Sequence[float] = ()  # in a coarse basis first, and in the finest last
    free: Spot | None = None  # the change that is amplified most
    remedy: str = ""  # advice on how to determine `free`
    residual: Spot | None = None  # where most of the residual is left after the step
    conflict: float = 0.0  # the scaled residual that no basis removes
    # False for a poor solution of a nonlinear problem, whose linearisation may mislead.
    is_conclusive: bool = True


@dataclass(frozen=True)
class Verdict:
    """The solution is vouched for if there is no `cause`."""

    cause: str = ""
    is_posed: bool = True  # if not, no training can remove the cause
    errors: dict[str, float] = field(default_factory=dict)  # in each one's own units
    shares: dict[str, float] = field(default_factory=dict)  # the same, over its variation
    evidence: str = ""

    @property
    def error(self) -> float:
        """Return the estimate of `centered_l2`."""
        return max(self.shares.values(), default=inf)


def judge(findings: Findings) -> Verdict:
    """Return the verdict on these findings.

    A wrongly posed problem is reported in preference to a large error, unless the solution is too
    poor to show that the problem is at fault.
    """
    errors, shares, causes = {}, {}, dict[str, str]()
    for name, values in findings.values.items():
        scale = variation(values, findings.sizes.get(name, 0.0), findings.step[name])
        errors[name], cause = _error(findings, name, scale)
        shares[name] = errors[name] / scale
        causes |= {name: cause} if cause else {}
    # An undetermined constant makes the fields' errors infinite too, so it wins a tie.
    worst = max(causes, key=lambda k: (shares[k], len(findings.values[k]) == 1), default="")
    cause = causes.get(worst, "")
    free, amplifications = findings.free, findings.amplifications
    if free and not is_settled(amplifications) and (findings.is_conclusive or not cause):
        return Verdict(
            f"the problem does not determine {free.name}, which can change{free.near} while the "
            f"residuals change {amplifications[-1]:.0e} times less. {findings.remedy}",
            is_posed=not findings.is_conclusive,
        )
    is_refined = findings.method == Method.REFINEMENT
    # A coarse solution leaves some imbalance too, though far less than its error.
    if findings.conflict > max(CONFLICT, is_refined and 0.1 * max(shares.values())):
        # Until refinement has settled, a conflict may be a layer that is not yet resolved.
        is_sure = is_refined and not cause
        return Verdict(
            f"there is no solution{', or it has a layer too thin to resolve' * (not is_sure)}: the "
            f"equations and conditions conflict. A scaled residual of {findings.conflict:.0e} "
            f"remains in finer bases, most of it in {findings.residual}",
            is_posed=not is_sure,
        )
    evidence = findings.method.value
    if findings.noise:
        evidence += " The estimate includes the uncertainty that the readings leave."
    return Verdict(cause, True, errors, shares, evidence)


def _error(findings: Findings, name: str, scale: float) -> tuple[float, str]:
    """Return the error of one name in its own units, and why it is too large if it is."""
    values, noise = findings.values[name], findings.noise.get(name, 0.0)
    rounding = EPSILON * _rms(values)  # which two solutions have in common
    measured, missed = _rms(findings.step[name]), findings.unresolved[name] + rounding
    if findings.method in (Method.GLOBAL, Method.TANGENT):
        measured = max(measured - 2 * noise, 0)  # up to twice the noise, the step only fits noise
    error = float(np.nan_to_num(measured + missed + noise, nan=inf, posinf=inf))
    if noise == inf or (noise > NOISY * scale and len(values) > 1):
        return error, f"the data do not determine {name}"
    if measured + missed <= max(TRUSTED * scale, noise):  # less than the noise is no failure
        return error, ""
    if error == inf:
        return error, "the best solution was not refined often enough to measure its error"
    if missed > measured:
        part = _part(error / scale, values)
        return error, (
            f"the best solution keeps a residual in {findings.residual}, which may spoil {name} "
            f"by {part}"
        )
    part = _part(measured / scale, values)
    return error, f"the best solution's {name} is off by about {measured:.2g}, which is {part}"


def is_settled(amplifications: Sequence[float]) -> bool:
    return not amplifications or amplifications[-1] < min(SINGULAR, GROWTH * min(amplifications))


def variation(values: np.ndarray, size: float, step: np.ndarray | float = 0.0) -> float:
    """Return what an error is measured against: the standard deviation, or a constant's size.

    A field is constant if it hardly varies, or if the step that corrects it removes its variation.
    """
    spread, level = float(values.std()), _rms(values)
    if len(values) == 1:  # an unknown, which may well be zero
        return max(level, TRUSTED * size) or 1.0
    with np.errstate(all="ignore"):
        is_flat = max(spread, _rms(step)) <= FLAT * size or np.std(values + step) <= 0.1 * spread
    is_flat &= spread <= TRUSTED * max(size, level)
    return (max(size, level) if is_flat else spread) or size or 1.0


def distances(one: Values, other: Values) -> dict[str, float]:
    """Return how far two solutions are apart in each field, over its variation."""
    return {
        name: _rms(values - other[name]) / variation(values, _rms(values), other[name] - values)
        for name, values in one.items()
    }


def _part(share: float, values: np.ndarray) -> str:
    whole = "its variation" if len(values) > 1 else "its value"
    return f"{share:.0%} of {whole}" if share < 1 else f"more than {whole}"


def _rms(values: np.ndarray | float) -> float:
    with np.errstate(all="ignore"):
        return float(np.sqrt(np.mean(np.square(values))))
