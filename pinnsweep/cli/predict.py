"""`pinnsweep predict`: a trained solution at given points."""

from pinnsweep.cli.arguments import Parser
from pinnsweep.trained.find import RUN_HELP
from pinnsweep.trained.predict import predict


def run(words: list[str]) -> int:
    parser = Parser("predict", "A trained solution at given points, as CSV.")
    parser.add_argument(
        "runs", nargs="+", metavar="RUN", help=f"{RUN_HELP}; several give a mean and a spread"
    )
    parser.add_argument("points", metavar="POINTS.csv", help="a column for each coordinate")
    predict(**vars(parser.parse(words)))
    return 0
