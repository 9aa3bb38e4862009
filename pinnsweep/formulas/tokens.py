"""A formula's text as numbers, names and signs, and errors that point into it."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from pinnsweep.formulas.unsupported import NO_CONTACT
from pinnsweep.support import limits
from pinnsweep.support.errors import InputError

KEYWORDS = ("on", "at", "if", "and", "or", "not")
WRITE_INTEGRAL = "write an integral as integral(u), integral(u, x) or integral(u, x, 0, 1)."

_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_LOWERED = str.maketrans(_RAISED + "⁻", "0123456789-")
_PASTED = {
    **dict.fromkeys("−–‐‑‒—", "-"),
    **dict.fromkeys("×·⋅∙∗", "*"),
    **dict.fromkeys("÷∕⁄", "/"),
    **dict.fromkeys("≤⩽", "<="),
    **dict.fromkeys("≥⩾", ">="),
    "ˆ": "^",
    "**": "^",
    "√": "sqrt",
}
_TOKEN = re.compile(
    rf"""(?P<space>[\s\u200b-\u200f\u2060-\u2061\ufeff]+)
    | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+−]?[0-9]+)?)
    | (?P<raised>⁻?[{_RAISED}]+)
    | (?P<name>[^\W\d{_RAISED}ˆ][^\W{_RAISED}ˆ]*)
    | (?P<sign>\*\*|[<>=]=|.)""",
    re.VERBOSE,
)
_SIGNS = {"+", "-", "*", "/", "^", "(", ")", "[", "]", ",", "=", "==", "<", ">", "<=", ">="}
_ADVICE = {
    "'′″’∂": "Write derivatives as u_x or u_xx.",
    "∇∆": "Write grad(u), div(U), curl(U) or laplacian(u).",
    "{}": "Use round brackets.",
    "|": "Write abs(x), or join inequalities with 'or'.",
    "&": "Join inequalities with 'and'.",
    "\\$": "Type the formula without LaTeX, as in sin(pi*x)/2.",
    ".": "Write sin(x) with no module before it, * and ^ with no dot, and a part as U[x] or re(p).",
    "⊥⟂": f"C{NO_CONTACT[1:]}",
    "∞": "End the domain where the solution has settled.",
    "∫∮": WRITE_INTEGRAL.capitalize(),
}


class Token(NamedTuple):
    kind: str  # number, name, sign (keywords too) or end
    text: str
    column: int  # from 0


class FormulaError(InputError):
    """An error that points to the mistake's position in the formula."""

    def __init__(self, formula: str, column: int, message: str) -> None:
        start, end = max(column - 40, 0), column + 40
        shown = "..." * (start > 0) + formula[start:end] + "..." * (end < len(formula))
        super().__init__(f'column {column + 1} of "{" ".join(shown.split())}": {message}')


def spelling(name: str) -> str:
    """Return one spelling for letters that look alike, such as the micro sign and mu."""
    plain = unicodedata.normalize("NFKC", name)
    return "pi" if plain == "π" else plain


def is_name(text: str) -> bool:
    match = _TOKEN.fullmatch(text)
    return match is not None and match.lastgroup == "name" and spelling(text).isidentifier()


def names_in(text: str) -> set[str]:
    """Return the names in any text, which need not be a formula."""
    return {spelling(match[0]) for match in _TOKEN.finditer(text) if match.lastgroup == "name"}


def tokenize(formula: str) -> list[Token]:
    if len(formula) > limits.FORMULA_LENGTH:
        raise InputError(
            f"the formula has {len(formula)} characters, and the limit is "
            f"{limits.FORMULA_LENGTH}. Name its parts under `define`."
        )
    return [*_tokens(formula), Token("end", "", len(formula))]


def _tokens(formula: str) -> Iterator[Token]:
    for match in _TOKEN.finditer(formula):
        text, column = match[0], match.start()
        if match.lastgroup == "number":
            yield Token("number", text.replace("−", "-"), column)
        elif match.lastgroup == "raised":
            yield Token("sign", "^", column)
            yield Token("number", text.translate(_LOWERED), column)
        elif match.lastgroup == "name":
            yield Token("sign" if text in KEYWORDS else "name", spelling(text), column)
        elif match.lastgroup == "sign":
            sign = _PASTED.get(text) or unicodedata.normalize("NFKC", text)
            if sign not in _SIGNS and sign != "sqrt":
                advice = next((v for k, v in _ADVICE.items() if text[0] in k), "Remove it.")
                raise FormulaError(formula, column, f"{text!r} has no meaning here. {advice}")
            yield Token("sign" if sign in _SIGNS else "name", sign, column)
