"""Numbers and lists as they are written in every table and sentence."""

import math
from collections.abc import Mapping, Sequence

MISSING = "-"


class Advised(str):
    """A finding followed by advice for whoever runs the sweep. A paper takes the finding alone."""

    finding: str


def advised(fact: str, advice: str) -> str:
    remark = Advised(f"{fact} {advice}".rstrip())
    remark.finding = fact
    return remark


def finding(remark: str) -> str:
    """Return the remark without its advice."""
    return remark.finding if isinstance(remark, Advised) else remark


def scientific(value: float) -> str:
    """Return text such as `1.2e-3`. Seeds differ in the first digit, so two are enough."""
    if not math.isfinite(value):
        return MISSING if math.isnan(value) else "diverged"
    mantissa, exponent = f"{value:.1e}".split("e")
    return f"{mantissa}e{int(exponent):+d}"


def decimal(value: float, digits: int = 3) -> str:
    """Return significant digits with their trailing zeros, and an exponent only at the extremes."""
    if not math.isfinite(value):
        return scientific(value)
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    if not -4 < int(exponent) < 6:
        return f"{mantissa}e{int(exponent):+d}"
    return f"{value:.{max(0, digits - 1 - int(exponent))}f}"


def percent(share: float) -> str:
    return MISSING if math.isnan(share) else f"{share:.1%}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Sequence[str], most: int = 3) -> str:
    """Return `a, b and c`, or `a, b and 7 others`."""
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1:,} others"]
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def position(point: Mapping[str, float]) -> str:
    return ", ".join(f"{name} = {value:.5g}" for name, value in point.items())
