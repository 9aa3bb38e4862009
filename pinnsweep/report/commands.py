"""What the command line calls: the end of a sweep, `pinnsweep report` and `pinnsweep check`."""

import os
import shlex
import sys
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

from pinnsweep.report import expect
from pinnsweep.report.best import best_runs
from pinnsweep.report.contents import Report
from pinnsweep.report.figures import choice
from pinnsweep.report.formats import data, latex, markdown, printable, text
from pinnsweep.report.runs import open_sweeps
from pinnsweep.report.summary import summarise
from pinnsweep.report.wording import counted, listed
from pinnsweep.store.files import writing
from pinnsweep.store.sweeps import Sweep, open_sweep
from pinnsweep.support.errors import InputError, suggest
from pinnsweep.support.files import replace_file

ROWS_ON_A_SCREEN = 40
BEST_RUNS_NAMED = 10


def _html(contents: Report) -> str:
    from pinnsweep.report.formats import page  # imports Matplotlib

    print("Drawing the pictures...", file=sys.stderr)
    return page.render(contents)


FORMATS: dict[str, Callable[[Report], str]] = {
    "text": lambda contents: text.render(contents.tables),
    "md": lambda contents: markdown.render(contents.tables),
    "csv": data.table_csv,
    "json": data.to_json,
    "latex": lambda contents: latex.render(contents.tables, contents.sweeps[0].name),
    "html": _html,
    "runs": data.runs_csv,
}
SUFFIXES = {".md": "md", ".csv": "csv", ".json": "json", ".tex": "latex", ".html": "html"}


def finish(sweep: Sweep) -> None:
    """Print the sweep's table, and save it beside one row for each run."""
    contents = Report([sweep])
    shortened = [table.head(ROWS_ON_A_SCREEN, "table.md has all") for table in contents.tables]
    try:
        with writing(sweep.store.root):
            for name, kind in (("results.csv", "runs"), ("table.md", "md")):
                replace_file(sweep.folder / name, _encoded(FORMATS[kind](contents)))
        summarise(contents)
    finally:  # a full disk must not hide the table, nor a closed pipe lose the files
        _print(text.render(shortened, _wants_colour()))
    print(f"\nSaved results.csv and table.md in {sweep.folder}", file=sys.stderr)
    for best in islice(best_runs(contents), BEST_RUNS_NAMED):
        problem = f" of {best.problem}" * (len(contents.comparisons) > 1)
        print(printable(f"Best run{problem}: {best}"), file=sys.stderr)
    by_name = sweep.store.is_default and not sweep.name.startswith("-")
    name = sweep.name if by_name else str(sweep.folder)
    print(f"For pictures: pinnsweep report {shlex.quote(name)} --format html", file=sys.stderr)


def report(
    sweeps: Sequence[str] = (),
    format: str | None = None,
    out: str | None = None,
    figures: str | None = None,
    outputs: str = "outputs",
    only: str | None = None,
    file_type: str | None = None,
    width: str | None = None,
) -> None:
    """Rebuild the report of some sweeps, merged, or of the newest.

    Without a `format`, the suffix of `out` decides. `out` defaults to standard output, and for
    HTML to the first sweep's report.html. `figures` is a folder for the pictures as files, of
    which `only` names some, `file_type` one type, and `width` the width with its unit.
    """
    chosen = choice.choose(only, file_type, width)
    if not figures and (only, file_type, width) != (None, None, None):
        raise InputError("--only, --type and --width apply to figures. Add --figures FOLDER.")
    if format in choice.FILE_TYPES:
        raise InputError(f"A table is no {format} file. Use --figures FOLDER --type {format}.")
    suffix = Path(out or "").suffix.lower()
    if suffix in (".pdf", ".png", ".svg"):
        raise InputError(
            f"--out {out}: a report is no {suffix} file. Save its pictures with --figures FOLDER, "
            "or its table with --out table.tex."
        )
    format = format or SUFFIXES.get(suffix, "text")
    if format not in FORMATS:
        raise InputError(f"There is no format '{format}'. {suggest(format, FORMATS)}")
    if out and Path(out).is_dir():
        raise InputError(f"--out {out} is a folder. Give a file's name.")
    contents = Report(open_sweeps(sweeps, outputs))
    if format == "html" and out is None:
        out = str(contents.sweeps[0].folder / ("merged.html" if sweeps[1:] else "report.html"))
    if out and out not in ("-", "/dev/stdout"):
        _save(Path(out), _encoded(FORMATS[format](contents)))
        print(out)
    elif format == "text":
        _print(text.render(contents.tables, _wants_colour()))
    else:
        _print(FORMATS[format](contents))
    if figures:
        _save_figures(contents, figures, chosen)


def _save_figures(contents: Report, folder: str, chosen: choice.Choice) -> None:
    from pinnsweep.report.figures import gallery

    drawn = set()
    for kind, name, content in gallery.files(contents, chosen):
        _save(Path(folder) / name, content)
        drawn.add(kind)
    if drawn or not chosen.names:
        types = listed([file_type.upper() for file_type in chosen.file_types])
        print(f"Saved each picture as {types} in {folder}", file=sys.stderr)
    if missing := [name for name in chosen.names if name not in drawn]:
        raise InputError(
            f"The sweep has nothing to draw for {listed(missing, len(missing))}. "
            "docs/reports.md says what each figure needs."
        )


def check(sweep: str | None = None, outputs: str = "outputs") -> bool:
    """Check a sweep against its experiment's `expect:` block, and print each finding."""
    from tabulate import tabulate

    found = open_sweep(sweep, outputs)
    if found.kind == "race":
        raise InputError(
            f"Sweep {found.name} is a race, whose screening seeds prove nothing. To check an "
            "experiment, run it as a sweep, without 'race'; the race's runs are used again."
        )
    rules = expect.parse(found.expect)
    if not rules or not found.jobs:
        _print(
            f"FAILED: sweep {printable(found.name)} has nothing to expect. Add an `expect:` block "
            "to an experiment's file,\nand run it with experiment=NAME.\n"
        )
        return False
    comparisons = Report([found]).comparisons
    rows = [row for comparison in comparisons for row in comparison.rows]
    for comparison in comparisons if len(comparisons) > 1 else ():
        for row in comparison.rows:
            row.label = f"{row.label} on {comparison.title}"
    findings = [expect.completeness(rows), *(each for rule in rules for each in rule(rows))]
    lines = [("ok" if passed else "FAILED", *map(printable, rest)) for passed, *rest in findings]
    failed = sum(not finding.passed for finding in findings)
    total = counted(len(findings), "check")
    _print(
        tabulate(lines, ("", "check", "expected", "found"), disable_numparse=True)
        + f"\n\n{printable(found.name)} "
        + (f"failed {failed} of {total}.\n" if failed else f"passed all {total}.\n")
    )
    return not failed


def _encoded(content: str) -> bytes:
    return content.encode(errors="backslashreplace")


def _save(path: Path, content: bytes) -> None:
    """Replace the file, or a link's target, whole. What cannot be replaced is written in place."""
    try:
        target = Path(os.path.realpath(path))
        if not path.exists():
            replace_file(target, content)
        elif target.is_file() and os.access(target, os.W_OK) and os.access(target.parent, os.W_OK):
            mode = target.stat().st_mode
            replace_file(target, content)
            target.chmod(mode)
        else:  # such as a device or a pipe
            path.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


def _wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.getenv("TERM") != "dumb"


def _print(content: str) -> None:
    """Print, with a plain rule and escapes for what the terminal cannot show."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if not text.RULE.encode(encoding, "ignore"):
        content = content.replace(text.RULE, "-")
    if not "±".encode(encoding, "ignore"):
        content = content.replace(" ± ", "+/-").replace("±", "+/-")
    print(content.encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)
