"""`pinnsweep report`: a stored sweep's table or page."""

from pinnsweep.cli.arguments import Parser
from pinnsweep.report.commands import FORMATS, report
from pinnsweep.report.figures.choice import FILE_TYPES, NAMES


def run(words: list[str]) -> int:
    parser = Parser("report", "Rebuild a sweep's report from the store. Several are merged.")
    parser.add_argument(
        "sweeps", nargs="*", metavar="SWEEP", help="a name or a folder (the newest)"
    )
    parser.add_argument(
        "--format",
        metavar="|".join(FORMATS),
        help="by default the suffix of --out, else text; runs is one CSV row for each run",
    )
    parser.add_argument("--out", metavar="FILE", help="html goes to report.html without this")
    parser.add_argument("--figures", metavar="FOLDER", help="save pictures as PNG, SVG and PDF")
    parser.add_argument("--only", metavar="NAME,...", help=f"of those: {', '.join(NAMES)}")
    parser.add_argument(
        "--type", dest="file_type", metavar="|".join(FILE_TYPES), help="save them as this alone"
    )
    parser.add_argument("--width", metavar="LENGTH", help="lay them out for a column, as of 85mm")
    report(**vars(parser.parse(words)))
    return 0
