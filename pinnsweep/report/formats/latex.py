"""Booktabs tables, in a file that compiles alone and can also be `\\input` into a paper."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pinnsweep.report.formats import printable
from pinnsweep.report.table import Column, Table
from pinnsweep.report.wording import finding

ROWS_ON_A_PAGE = 36
TABLES_IN_WAITING = 10  # LaTeX stops when too many floats wait for a page

OPENING = r"""% Needs \usepackage{booktabs}. With graphicx, a table that is too wide is scaled down.
% These two lines act only outside a document.
\expandafter\ifx\csname @nodocument\endcsname\relax\def\pinnsweepend{}\else
\documentclass{article}\usepackage[margin=15mm]{geometry}\usepackage{booktabs,graphicx}"""
OPENING += r"\def\pinnsweepend{\end{document}}\begin{document}\fi"
FITTED = (
    r"\ifdim\ifdefined\resizebox\wd0\else0pt\fi>\linewidth"
    r"\resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi"
)

# A whole word that is set as mathematics: a power of ten, a negative number, 3x32, 1.5x or L2.
FIGURE = re.compile(
    r"(?<![\w.-])([+-]?\d+(?:\.\d+)?e[+-]\d+x?|-\d+(?:\.\d+)?|\d+x\d+|\d+(?:\.\d+)?x|L2)(?!\.?\w)",
    re.ASCII,
)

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


def render(tables: Sequence[Table], name: str) -> str:
    """Return the tables as LaTeX, labelled `tab:NAME`, `tab:NAME-2`, and so on."""
    lines, label = [OPENING], "tab:" + re.sub(r"[^A-Za-z0-9_.-]+", "-", name)
    for number, table in enumerate(tables, 1):
        shown = _with_tests(table).head(ROWS_ON_A_PAGE, "the others are left out")
        lines += _lines(shown, label if number == 1 else f"{label}-{number}")
        if number % TABLES_IN_WAITING == 0:
            lines.append(r"\clearpage")
    return "\n".join([*lines, r"\pinnsweepend", ""])


def _with_tests(table: Table) -> Table:
    if not table.p_values:
        return table
    columns = list(table.columns)
    place = 1 + [column.header for column in columns].index("vs best")
    columns.insert(place, Column("p", table.p_values))
    note = (
        "p is that of a two-sided Mann-Whitney test against the first row, with Holm's correction "
        "over all pairs of rows."
    )
    return replace(table, columns=columns, notes=[note, *table.notes])


def typeset(text: str) -> str:
    """Return the text escaped, with its figures as mathematics."""
    parts = FIGURE.split(text)
    return "".join(f"${_figure(part)}$" if i % 2 else escape(part) for i, part in enumerate(parts))


def _figure(word: str) -> str:
    if word == "L2":
        return "L^2"
    word = re.sub(r"^1e\+?(-?)0*(\d+)", r"10^{\1\2}", word)
    return re.sub(r"e\+?(-?)0*(\d+)", r"x10^{\1\2}", word).replace("x", r"{\times}")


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


def _lines(table: Table, label: str) -> Iterator[str]:
    alignment = "".join("l" if column.is_setting else "r" for column in table.columns)
    columns = []
    for column in table.columns:
        marks = column.marks or [""] * len(table)
        cells = [typeset(cell) for cell in column.cells]
        if table.has_winner:
            cells[0] = rf"\textbf{{\boldmath {cells[0]}}}"
        cells = [
            cell + (rf"\rlap{{\,{escape(mark)}}}" if mark else "")
            for cell, mark in zip(cells, marks, strict=True)
        ]
        columns.append([escape(column.header), *cells])
    header, *rows = (" & ".join(cells) + r" \\" for cells in zip(*columns, strict=True))
    yield r"\begin{table}[htbp]\centering\small"
    yield rf"\caption{{{typeset(table.title)} ({escape(table.subtitle)}).}}"
    yield rf"\label{{{label}}}\smallskip"
    yield rf"\sbox0{{\begin{{tabular}}{{{alignment}}}"
    yield from (r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}}")
    yield FITTED
    yield r"\par\smallskip\begin{minipage}{0.9\linewidth}\footnotesize\raggedright"
    for remark in (*table.notes, *table.warnings, table.verdict.finding):
        yield rf"{typeset(finding(remark))}\par"
    yield r"\end{minipage}\end{table}"
