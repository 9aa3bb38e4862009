"""Booktabs tables, in a file that compiles alone and can also be `\\input` into a paper."""

import unicodedata
from collections.abc import Iterator, Sequence

from pinnsweep.report.formats import printable
from pinnsweep.report.table import Table

ROWS_ON_A_PAGE = 36
TABLES_IN_WAITING = 10  # LaTeX stops when too many floats wait for a page

OPENING = r"""% Needs \usepackage{booktabs}. These two lines act only outside a document.
\expandafter\ifx\csname @nodocument\endcsname\relax\def\pinnsweepend{}\else
\documentclass{article}\usepackage[margin=15mm]{geometry}\usepackage{booktabs}"""
OPENING += r"\def\pinnsweepend{\end{document}}\begin{document}\fi"

SMALL = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma "
    "sigma tau upsilon phi chi psi omega"
)
CAPITALS = "A B Gamma Delta E Z H Theta I K Lambda M N Xi O Pi P S Sigma T Upsilon Phi X Psi Omega"
SYMBOLS = {
    **{chr(ord("α") + i): name for i, name in enumerate(SMALL.split())},
    **{chr(ord("Α") + i): name for i, name in enumerate(CAPITALS.split())},
    "×": "times",
    "±": "pm",
    "−": "-",
    "<": "<",
    ">": ">",
    "|": "|",
    "*": "*",
}
ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
ESCAPES = {
    **{c: f"\\{c}" for c in "#$%&_{}"},
    **{c: f"{{{c}}}" for c in "[]-"},  # a bracket would read as the argument of the `\\` before it
    **{c: f"\\texttt{{\\char{ord(c)}}}" for c in '\\^~"'},
    **{c: "$\\" + name + "$" if len(name) > 1 else f"${name}$" for c, name in SYMBOLS.items()},
    "ß": r"\ss{}",
    "`": r"\`{}",
    "'": r"\textquotesingle{}",
}


def render(tables: Sequence[Table]) -> str:
    lines = [OPENING]
    for number, table in enumerate(tables, 1):
        lines += _lines(table.head(ROWS_ON_A_PAGE, "the other formats hold them all"))
        if number % TABLES_IN_WAITING == 0:
            lines.append(r"\clearpage")
    return "\n".join([*lines, r"\pinnsweepend", ""])


def escape(text: str) -> str:
    return "".join(map(_character, unicodedata.normalize("NFKC", printable(text))))


def _character(character: str) -> str:
    """Return the character escaped, or its code point if pdfLaTeX has no glyph for it."""
    if character in ESCAPES or character.isascii():
        return ESCAPES.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    letter, accent = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and accent in ACCENTS:
        return f"\\{ACCENTS[accent]}{{{letter}}}"
    return f"(U+{ord(character):04X})"


def _lines(table: Table) -> Iterator[str]:
    alignment = "".join("l" if column.is_setting else "r" for column in table.columns)
    columns = []
    for column in table.columns:
        marks = column.marks or [""] * len(table)
        cells = [
            escape(cell) + (rf"\rlap{{\,{escape(mark)}}}" if mark else "")
            for cell, mark in zip(column.cells, marks, strict=True)
        ]
        columns.append([escape(column.header), *cells])
    header, *rows = (" & ".join(cells) + r" \\" for cells in zip(*columns, strict=True))
    yield r"\begin{table}[htbp]\centering\small"
    yield rf"\caption{{{escape(table.title)} ({escape(table.subtitle)}).}}\smallskip"
    yield rf"\begin{{tabular}}{{{alignment}}}"
    yield from (r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}")
    yield r"\par\smallskip\begin{minipage}{0.9\linewidth}\footnotesize\raggedright"
    warnings = (f"Warning: {warning}" for warning in table.warnings)
    for remark in (*table.notes, *warnings, table.verdict.sentence):
        yield rf"{escape(remark)}\par"
    for command in table.verdict.commands:
        yield rf"\texttt{{{escape(command)}}}\par"
    yield r"\end{minipage}\end{table}"
