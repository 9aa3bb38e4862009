"""The subcommands' names, the help text, and the parsing of flags."""

import argparse
from typing import NoReturn

from pinnsweep.support.errors import InputError, suggest

COMMANDS = (
    "solve",
    "race",
    "describe",
    "report",
    "check",
    "predict",
    "export",
    "new",
    "list",
    "show",
    "remove",
    "prune",
    "completion",
)  # each is a module in this folder
WITH_SETTINGS = ("sweep", "solve", "race", "describe")  # their `run` takes a pool of workers too

HELP = """\
Find out which neural network solves your differential equation best.

  pinnsweep new NAME [--from PDE]           a commented problem file to edit
  pinnsweep [-m] KEY=VALUE[,VALUE...] ...   train every combination, then print the table
  pinnsweep solve KEY=VALUE ...             the best solution in the time given, and its error
  pinnsweep race KEY=VALUE[,VALUE...] ...   a sweep that spends its seeds on the contenders
  pinnsweep describe KEY=VALUE ...          the problem, shapes, weights and engine; trains nothing
  pinnsweep report [SWEEP...]               the table again, or pictures with --format html
  pinnsweep check [SWEEP]                   hold a sweep against its experiment's expect: block
  pinnsweep predict RUN... POINTS.csv       a trained solution at those points, or on --grid N
  pinnsweep export RUN --out FILE.onnx      a trained solution as an ONNX model
  pinnsweep list                            the stored sweeps, each with its best run
  pinnsweep show [RUN]                      a run's settings and figures
  pinnsweep remove SWEEP...                 delete sweeps, but not their runs
  pinnsweep prune                           delete the runs that no sweep names
  pinnsweep completion                      for the Tab key: eval "$(pinnsweep completion)"

Each command has its own --help. A RUN is a hash, a sweep's name for its best run, or best.

Try:
  pinnsweep solve pde=burgers
  pinnsweep experiment=depth_width
  pinnsweep net=mlp,modified width=32,45 seed=0,1,2
  pinnsweep pde=heat optimizer=lm shape=2x20,3x16 'seed=range(6)'

Groups; add your own as ./conf/GROUP/NAME.yaml:
{groups}

Settings and their defaults; docs/settings.md explains them:
{settings}

Exit codes: 0 done (divergence is a result), 1 a run crashed, a check failed or solve cannot vouch
for a solution, 2 bad input, 130 and 143 interrupted. Finished runs are kept, and the same command
goes on from there.
"""


def answered_flags(command: str, words: list[str]) -> bool:
    """Print --help or --version if asked, and return whether it was. Refuse unknown options."""
    if {"-h", "--help", "help"} & set(words):
        from pinnsweep.cli.overview import command_help, groups, settings

        whole = command == "sweep"
        text = HELP.format(groups=groups(), settings=settings()) if whole else command_help(command)
        print(text, end="")
        return True
    if "--version" in words:
        from importlib.metadata import version

        print(f"pinnsweep {version('pinnsweep')}")
        return True
    for position, word in enumerate(words):
        if word in COMMANDS:
            raise InputError(f"'{word}' must come first: pinnsweep {word} ...")
        is_figure = command == "describe" and word.partition("=")[0] == "--figure"
        if word.startswith("-") and word not in ("-m", "--multirun") and not is_figure:
            raise InputError(
                f"Unknown option '{word}'. Settings are typed as KEY=VALUE, with no dashes; "
                "see pinnsweep --help."
            )
        if position == 0 and word.isalpha():
            hint = suggest(word, COMMANDS)
            raise InputError(f"Unknown command '{word}'. {hint} Settings are typed as KEY=VALUE.")
    return False


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str, reads_store: bool = True) -> None:
        super().__init__(f"pinnsweep {command}", description=description)
        if reads_store:
            self.add_argument(
                "--outputs", default="outputs", metavar="FOLDER", help="the root of the store"
            )

    def parse(self, words: list[str]) -> argparse.Namespace:
        """Parse the words, where `outputs=FOLDER` works as it does for a sweep."""
        words = [f"--{word}" if word.startswith("outputs=") else word for word in words]
        return self.parse_intermixed_args(words)

    def print_help(self, file: object = None) -> None:
        print(self.format_help(), end="")  # argparse would hide a failed write

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")
