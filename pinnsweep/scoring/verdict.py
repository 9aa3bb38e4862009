"""The one verdict on a solution: how large its error is, or why it cannot be trusted.

It rests on two measurements of the problem, linearised about the solution. A Gauss-Newton step in
a finer basis is the solution's error. The amplification is the largest ratio of a change in the
fields to the change in the scaled residuals that it causes. It settles as the basis grows if the
problem determines its solution, and otherwise it does not. `exact` and `reference` play no part.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from math import inf
from typing import NamedTuple

import numpy as np

Values = Mapping[str, np.ndarray]

TRUSTED = 0.03  # the largest error, over the variation, that is vouched for
NOISY = 0.5  # and the largest that noise in the data may cause in a field
FLAT = 1e-4  # a field that varies by less than this share of its size is a constant
GROWTH = 30  # an amplification that grows so many times with the basis has not settled
SINGULAR = 1e10  # nor has one this large, whose growth only rounding has stopped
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


class Spot(NamedTuple):
    """A field or a rule, and the coordinates at which something about it is largest."""

    name: str
    point: dict[str, float]

    @property
    def near(self) -> str:
        where = ", ".join(f"{x} = {value:.3g}" for x, value in self.point.items())
        return f" near {where}" if where else ""


@dataclass(frozen=True)
class Findings:
    """What was measured. Fields and quantities have values at points, and an unknown has one."""

    method: Method
    values: Values
    sizes: Mapping[str, float]  # the automatic ones, against which a constant is judged
    step: Values  # what a finer basis adds to the values
    unresolved: Mapping[str, float]  # a bound on the error that the step misses
    noise: Mapping[str, float] = field(default_factory=dict)  # the error that noisy data cause
    amplifications: Sequence[float] = ()  # in a coarse basis first, and in the finest last
    free: Spot | None = None  # the change that is amplified most
    remedy: str = ""  # for that
    residual: Spot | None = None  # where most of the residual is left after the step
    conflict: float = 0.0  # the scaled residual that no basis removes
    is_conclusive: bool = True  # a nonlinear problem may be otherwise near a better solution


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


def judge(evidence: Findings) -> Verdict:
    if not is_settled(evidence.amplifications) and (free := evidence.free):
        return Verdict(
            f"the problem does not determine {free.name}, which can change{free.near} while the "
            f"residuals change {evidence.amplifications[-1]:.0e} times less. {evidence.remedy}",
            is_posed=not evidence.is_conclusive,
        )
    at = f"{evidence.residual.name}{evidence.residual.near}" if evidence.residual else ""
    errors, shares, causes = {}, {}, {}
    for name, values in evidence.values.items():
        step, noise = evidence.step[name], evidence.noise.get(name, 0.0)
        scale = variation(values, evidence.sizes.get(name, 0.0), step)
        # A step within twice the noise only follows it.
        measured, missed = max(_rms(step) - 2 * noise, 0), evidence.unresolved[name]
        errors[name] = float(np.nan_to_num(measured + missed + noise, nan=inf, posinf=inf))
        shares[name] = errors[name] / scale
        part = _part(shares[name], values)
        if noise == inf or (noise > NOISY * scale and len(values) > 1):
            causes[name] = f"the data do not determine {name}"
        elif measured + missed <= max(TRUSTED * scale, noise):  # less than noise is no failure
            continue
        elif errors[name] == inf:
            causes[name] = "the best solution was not refined often enough to measure its error"
        elif missed > measured:
            causes[name] = f"the best solution keeps a residual in {at}, which may spoil {name}"
            causes[name] += f" by {part}"
        else:
            causes[name] = f"the best solution's {name} is off by about {measured:.2g}, which is "
            causes[name] += _part(measured / scale, values)
    cause = causes[max(causes, key=shares.__getitem__)] if causes else ""
    if evidence.conflict > CONFLICT:
        # Until refinement has settled, a conflict may be a layer that is not yet resolved.
        is_sure = evidence.method == Method.REFINEMENT and not cause
        return Verdict(
            f"there is no solution{', or it has a layer too thin to resolve' * (not is_sure)}: the "
            "equations and conditions conflict. A scaled residual of "
            f"{evidence.conflict:.0e} remains in finer bases, most of it in {at}",
            is_posed=not is_sure,
        )
    remark = " The estimate includes the uncertainty that the readings leave." * bool(
        evidence.noise
    )
    return Verdict(cause, True, errors, shares, evidence.method.value + remark)


def is_settled(amplifications: Sequence[float]) -> bool:
    return not amplifications or amplifications[-1] < min(SINGULAR, GROWTH * amplifications[0])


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
