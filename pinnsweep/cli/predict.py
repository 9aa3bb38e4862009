"""`pinnsweep predict`: a trained solution, and formulas of it, at points or on a grid."""

from argparse import Namespace
from pathlib import Path

from pinnsweep.cli.arguments import Parser
from pinnsweep.trained.find import RUN_HELP
from pinnsweep.trained.predict import predict
from pinnsweep.trained.writers import SUFFIXES, check_target


def run(words: list[str]) -> int:
    parser = Parser("predict", "A trained solution at given points or on a grid, as CSV.")
    parser.add_argument(
        "runs", nargs="+", metavar="RUN", help=f"{RUN_HELP}; several give a mean and a spread"
    )
    parser.add_argument(
        "points", nargs="?", metavar="POINTS.csv", help="a column for each coordinate"
    )
    parser.add_argument("--grid", type=int, metavar="N", help="N points along each coordinate")
    parser.add_argument(
        "--quantity",
        action="append",
        default=[],
        dest="quantities",
        metavar="NAME=FORMULA",
        help="a further column, as 'flux=-k*T_x', or one number, as 'loss=integral(T_n, boundary)'",
    )
    parser.add_argument("--out", type=Path, metavar="FILE", help=f"write {', '.join(SUFFIXES)}")
    arguments = parser.parse(words)
    _find_points(arguments, parser)
    _check_out(arguments, parser)
    predict(**vars(arguments))
    return 0


def _find_points(arguments: Namespace, parser: Parser) -> None:
    """Take the last word as the table of points, unless none is needed and it names a run."""
    is_mesh = arguments.out and arguments.out.suffix.lower() == ".vtu"
    optional = arguments.grid is not None or arguments.quantities or is_mesh
    if arguments.points is None and len(arguments.runs) > 1:
        last = Path(arguments.runs[-1])
        if not optional or last.is_file() or last.suffix.lower() == ".csv":
            arguments.points = arguments.runs.pop()
    if arguments.points is None and not optional:
        parser.error(
            "give a run, and then POINTS.csv, --grid N or --quantity NAME=FORMULA; only a .vtu "
            "file needs none"
        )
    if arguments.points is not None and arguments.grid is not None:
        parser.error("give either a table of points or --grid, and not both")


def _check_out(arguments: Namespace, parser: Parser) -> None:
    if (out := arguments.out) is None:
        return
    if out.is_dir():
        parser.error(f"--out names the file to write; for the store, type --outputs {out}")
    check_target(out)
    if arguments.points is not None and out.resolve() == Path(arguments.points).resolve():
        parser.error(f"--out {out} would overwrite the points; name another file")
