"""`pinnsweep check`: a sweep against its `expect:` block."""

from pinnsweep.cli.arguments import Parser
from pinnsweep.report.commands import check


def run(words: list[str]) -> int:
    parser = Parser("check", "Hold a sweep against its experiment's expect: block.")
    parser.add_argument("sweep", nargs="?", metavar="SWEEP", help="a name or a folder (the newest)")
    return 0 if check(**vars(parser.parse(words))) else 1
