"""The report as one HTML file, with its pictures, style and script inside it."""

import base64
import hashlib
import json
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from typing import Any

import yaml

from pinnsweep.report.comparison import Comparison
from pinnsweep.report.conclusion import command_line
from pinnsweep.report.contents import Report
from pinnsweep.report.figures import gallery, style
from pinnsweep.report.figures.choice import Choice
from pinnsweep.report.runs import grouped
from pinnsweep.report.table import Table
from pinnsweep.store.stop_reasons import StopReason

PAGE_BYTES = 8_000_000  # no picture is started past this, so that the page stays under 10 MB
ONLY_THIS_FILE = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class ProblemDumper(yaml.SafeDumper):
    """Writes lists on one line, as problem files do."""

    def represent_sequence(self, tag: str, sequence: Any, flow_style: Any = None) -> Any:
        return super().represent_sequence(tag, sequence, flow_style=True)


class Pictures:
    """Turns pictures into HTML until the page's allowance is spent."""

    def __init__(self, allowance: int) -> None:
        self.left = allowance

    def html(self, pictures: Sequence[gallery.Picture]) -> Iterator[str]:
        for picture in (each for each in pictures if Choice().includes(each.name)):
            if self.left < 0:
                yield '<p class="note">The page is full. --figures FOLDER saves every picture.</p>'
                return
            with style.styled({"svg.fonttype": "none"}):  # smaller, and the browser has all glyphs
                figure = picture.draw()
                if figure is None:
                    continue
                source = base64.b64encode(style.saved(figure, "svg")).decode()
            self.left -= len(source)
            caption, share = escape(picture.caption), figure.get_figwidth() / style.PAGE_WIDTH
            yield (
                f'<figure class="{picture.name}"><img alt="{caption}" style="width:{share:.0%}" '
                f'src="data:image/svg+xml;base64,{source}"><figcaption>{caption}</figcaption>'
                "</figure>"
            )


def render(report: Report) -> str:
    css, script = (Path(__file__).with_suffix(end).read_text("utf-8") for end in (".css", ".js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"{ONLY_THIS_FILE}; script-src 'sha256-{digest}'"
    title = escape(" + ".join(sweep.name for sweep in report.sweeps))
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{title} - pinnsweep</title><style>{css}</style><body><main>",
            f"<header><p>pinnsweep report</p><h1>{title}</h1>",
            *(_command(command_line(sweep.command)) for sweep in report.sweeps),
            "</header>",
            *_sections(report),
            *_provenance(report),
            f"</main><script>{script}</script></body></html>\n",
        ]
    )


def _sections(report: Report) -> Iterator[str]:
    tables = ["\n".join(_table(table)) for table in report.tables]
    pictures, problems = Pictures(PAGE_BYTES - sum(map(len, tables))), len(report.comparisons)
    first_study = len(tables) - len(report.studies)
    studied = [list(pictures.html([gallery.of_study(study)])) for study in report.studies]
    for number, table in enumerate(report.tables):
        yield f"<section><h2>{escape(table.title)} <small>{escape(table.subtitle)}</small></h2>"
        yield f'<div class="verdict{" won" * table.has_winner}">{escape(table.verdict.sentence)}'
        yield from map(_command, table.verdict.commands)
        yield "</div>"
        yield from (f'<p class="warning">{escape(warning)}</p>' for warning in table.warnings)
        yield tables[number]
        yield from (f'<p class="note">{escape(note)}</p>' for note in table.notes)
        if number < min(problems, gallery.MOST_PROBLEMS):
            yield from pictures.html(gallery.overviews(report.comparisons[number]))
            yield from _details(report.comparisons[number], problems, pictures)
        elif number < problems:
            yield f'<p class="note">Only the first {gallery.MOST_PROBLEMS} problems are drawn.</p>'
        elif number >= first_study:
            yield from studied[number - first_study]
        yield "</section>"


def _command(command: str) -> str:
    return f"<pre>{escape(command)}</pre>"


def _table(table: Table) -> Iterator[str]:
    """Write the table without optional end tags, since there may be 10,000 rows."""
    yield f'<div class="scroll"><table class="ranking{" won" * table.has_winner}"><thead><tr>'
    yield "<th><button>#</button>"
    columns = [[f"<td>{rank}" for rank in range(1, len(table) + 1)]]
    for column in table.columns:
        kind = " class=s" if column.is_setting else " class=m" if any(column.marks) else ""
        yield f"<th{kind}><button>{escape(column.header)}</button>"
        marks = [f"<i>{escape(mark)}</i>" if mark else "" for mark in column.marks]
        cells = zip(column.cells, marks or [""] * len(table), strict=True)
        columns.append([f"<td{kind}>{escape(cell)}{mark}" for cell, mark in cells])
    yield "<tbody>"
    for number, row in enumerate(zip(*columns, strict=True)):
        yield ("<tr>" if number else "<tr class=best>") + "".join(row)
    yield "</table></div>"


def _details(comparison: Comparison, problems: int, pictures: Pictures) -> Iterator[str]:
    details = list(gallery.details(comparison, problems))
    if not details:
        return
    yield "<h3>Configurations</h3>"
    if sum(len(detail.pictures) > 1 for detail in details) < len(comparison.rows):
        yield '<p class="note">Curves and solutions are drawn for the best and the worst only.</p>'
    for detail in details:
        record, score = detail.record, comparison.measure.write(detail.row.median)
        ending = f" It stopped at step {record.result.steps}: {record.result.stopped}."
        ending = "" if record.result.stopped == StopReason.FINISHED else escape(ending)
        yield (
            f"<details{' open' * (detail.rank == 1)}><summary><b>{detail.rank}</b> "
            f"{escape(detail.row.label)} <small>{comparison.measure.noun} {score}</small></summary>"
            f'<p class="note">Seed {escape(str(record.settings.seed))}, the middle one of '
            f"{len(detail.row.ended)}, is run <code>{escape(record.run)}</code>.{ending}</p>"
        )
        yield from pictures.html(detail.pictures)
        yield "</details>"
    problem = details[0].record.settings.problem
    text = yaml.dump(problem, Dumper=ProblemDumper, sort_keys=False, allow_unicode=True, width=200)
    yield f"<h3>Problem</h3><pre>{escape(text)}</pre>"


def _provenance(report: Report) -> Iterator[str]:
    yield "<section><h2>Versions and hardware</h2>"
    trained = [run for run in report.runs if run.ended]
    for runs in grouped(trained, lambda r: (r.environment, r.result and r.result.engine)):
        result = runs[0].result
        facts = {
            "runs": len(runs),
            "engine": result and result.engine,
            **json.loads(runs[0].environment),
        }
        yield "<dl>"
        yield from (f"<div><dt>{escape(k)}<dd>{escape(str(v))}</div>" for k, v in facts.items())
        yield "</dl>"
    yield "</section>"
