"""What the language cannot state. Each is refused by its name, with a recipe that does work."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from sympy import Expr

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import Jets, symbols_in
from pinnsweep.support.errors import InputError


def _see(heading: str) -> str:
    return f"See '{heading}' in docs/recipes.md."


NO_POINT_LOAD = (
    "a point load is not supported. Use a narrow Gaussian of unit area, as in "
    f"exp(-((x - a)/w)^2)/(w*sqrt(pi)). {_see('A point load')}"
)
NO_DELAY = (
    "a delay, or any other shift of a field's argument, is not supported. Give each span of one "
    f"delay a field of its own. {_see('A delay')}"
)
NO_MOVING_BOUNDARY = (
    "a moving boundary that is solved for is not supported. Map the domain onto a fixed one; a "
    f"known motion is an inequality under `region`. {_see('A moving boundary')}"
)
NO_UNKNOWN_LAW = (
    "an unknown function of the solution is declared under `unknowns`, as in 'k: {of: [u]}', and "
    "then written as plain k. See 'Unknown functions' in docs/uncertainty.md."
)
NO_CONTACT = (
    "contact has no notation of its own. Write a >= 0, b >= 0 and a*b = 0 as the one equation "
    f"min(a, b) = 0. {_see('Contact')}"
)

UNSUPPORTED_CALLS = {
    **dict.fromkeys(("delta", "δ", "dirac", "diracdelta", "dirac_delta", "impulse"), NO_POINT_LOAD),
    **dict.fromkeys(("delay", "delayed", "lag", "shift", "history"), NO_DELAY),
    **dict.fromkeys(("contact", "complementarity", "complements", "perp"), NO_CONTACT),
}
_COEFFICIENT = re.compile(r"\w\w?|net|alpha|beta|kappa|lambda|rho|sigma")


def refuse_arguments(
    name: str, arguments: Callable[[], Sequence[object]], kinds: Mapping[str, str], jets: Jets
) -> None:
    """Refuse u(t - 1), u(s, t) and k(u), given that the name before the bracket is no function."""
    is_field = bool({kinds.get(name), kinds.get(name.rpartition("_")[0])} & {"field", "definition"})
    is_coefficient = kinds.get(name) == "unknown" if name in kinds else _COEFFICIENT.fullmatch(name)
    if not (is_field or is_coefficient) or name.lower() in (*UNSUPPORTED_CALLS, *f.UNARY):
        return
    try:
        args = [arg for arg in arguments() if isinstance(arg, Expr)]
    except InputError:
        return
    product = f" For a product, write {name}*(...)." * (name in kinds and len(args) == 1)
    for arg in args:
        if kinds.get(str(arg)) == "field" and str(arg) != name:
            moves = is_field and not _fills(str(arg), jets)
            raise InputError(NO_MOVING_BOUNDARY if moves else NO_UNKNOWN_LAW + product)
        read = set(symbols_in(arg)) & set(jets.coordinates)
        if is_field and len(read) == 1 and not arg.is_Symbol:
            raise InputError(NO_MOVING_BOUNDARY if read <= set(args) else NO_DELAY + product)


@contextmanager
def fixed_in_advance(text: str, kinds: Mapping[str, str], jets: Jets) -> Iterator[None]:
    """Reword an error that arises because a boundary's position depends on the solution."""
    try:
        yield
    except InputError:
        words = set(re.findall(r"\w+", text))
        solved = {word for word in words if kinds.get(word) in ("field", "unknown")}
        paths = set(re.findall(r"(\w+)\(\s*t\s*\)", text)) - f.UNARY.keys() - kinds.keys()
        if not (names := sorted(solved | paths)):
            raise
        advice = NO_MOVING_BOUNDARY
        if re.search("[<>≤≥]", text) and any(_fills(name, jets) for name in names):
            advice = f"switch between formulas with where(). If this is an obstacle: {NO_CONTACT}"
        raise InputError(
            f"it depends on {names[0]} for its place, which only constants and coordinates may "
            f"set: {advice}"
        ) from None


def place_text(relation: str) -> str:
    """Return the positions after 'at', the test after 'if', and the s(t) of u(s(t), t)."""
    found = re.findall(
        r"\bat\s+\w+\s*=(.*?)(?=,|\band\b|\bif\b|$)|\bif\b(.*)"
        r"|\b(?!diff|integral|min|max)\w+\((\w+\(t\)),\s*t\)",
        relation,
    )
    return " ".join(part for parts in found for part in parts)


def _fills(name: str, jets: Jets) -> bool:
    """Return whether this is a field of all the coordinates, unlike a boundary's position."""
    return len(jets.reads.get(name, ())) == len(jets.coordinates)
