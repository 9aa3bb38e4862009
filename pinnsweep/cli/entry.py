"""The `pinnsweep` command: its subcommands, signals, exit codes and error display.

Everything heavy is imported inside the command that needs it, since start-up time is a large
part of a short sweep.
"""

import argparse
import gc
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import NoReturn

from pinnsweep.runner.pool import Pool
from pinnsweep.store.files import DiskError
from pinnsweep.support.errors import InputError, suggest

HELP = """\
Find out which neural network solves your differential equation best.

  pinnsweep [-m] KEY=VALUE[,VALUE...] ...   train every combination, then print the table
  pinnsweep describe KEY=VALUE ...          the problem, shapes, weights and engine; trains nothing
  pinnsweep report [SWEEP...]               the table again, or pictures with --format html
  pinnsweep check [SWEEP]                   hold a sweep against its experiment's expect: block
  pinnsweep predict RUN... POINTS.csv       a trained solution at those points, as CSV

Try:
  pinnsweep experiment=depth_width
  pinnsweep net=mlp,modified width=32,45 seed=0,1,2
  pinnsweep pde=heat optimizer=lm shape=2x20,3x16 'seed=range(6)'

Groups; add your own as ./conf/GROUP/NAME.yaml:
{groups}

Settings and their defaults; docs/settings.md explains them:
{settings}

Exit codes: 0 done (divergence is a result), 1 a run crashed or a check failed, 2 bad input,
130 and 143 interrupted. Finished runs are kept, and the same command goes on from there.
"""


INTERRUPTED = "Interrupted. Finished runs are kept, and the same command goes on from there.\n"


def main() -> NoReturn:
    """Exits without the interpreter's teardown, which takes as long as a run."""
    _on_signals(_leave_at_once)
    gc.set_threshold(100_000)  # with the default, the imports keep looking for cycles
    code = run(sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    if threading.active_count() > 1:  # joblib's, which ends its processes during the teardown
        sys.exit(code)
    os._exit(code)


def _on_signals(handler: Callable[[int, object], None]) -> None:
    signal.signal(signal.SIGINT, handler)
    signal.signal(signal.SIGTERM, handler)


def _leave_at_once(number: int, _: object) -> NoReturn:
    """While there is nothing to save. An exception could get lost in an import."""
    os.write(2, INTERRUPTED.encode())
    os._exit(128 + number)


def _unwind(number: int, _: object) -> NoReturn:
    raise KeyboardInterrupt(number)


def run(words: list[str]) -> int:
    """One command, and its exit code."""
    try:
        if words and words[0] in COMMANDS:
            return COMMANDS[words[0]](words[1:])
        return _sweep(words)
    except (InputError, DiskError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt as error:
        sys.stderr.write(INTERRUPTED)
        return 128 + int(error.args[0] if error.args else signal.SIGINT)
    except BrokenPipeError:  # pinnsweep ... | head
        return 128 + signal.SIGPIPE
    except Exception:
        traceback.print_exc()
        return 1


def _sweep(words: list[str]) -> int:
    if _answered_flags(words):
        return 0
    with closing(Pool()) as pool:
        pool.start(eager=_will_train(words))  # on another core, while Hydra has this one
        from pinnsweep.report.commands import finish
        from pinnsweep.runner.command import Command
        from pinnsweep.runner.session import Session

        session = Session(Command(words), pool)
        if signal.getsignal(signal.SIGTERM) is _leave_at_once:
            _on_signals(_unwind)  # so that the pool can wait for checkpoints
        session.run()
        pool.stop()
        finish(session.sweep)
    return 1 if session.failed else 0


def _will_train(words: list[str]) -> bool:
    """True only if it is certain, since a sweep that is wholly stored must not import torch."""
    typed = dict(word.lstrip("+").partition("=")[::2] for word in words)
    if typed.get("cache", "").lower() == "false":
        return True
    with suppress(OSError):
        experiments = Path("conf/experiment").rglob("*.y*ml")
        if "outputs" in typed or not any(b"outputs" in file.read_bytes() for file in experiments):
            outputs = typed.get("outputs", "outputs")
            return (
                "$" not in outputs and not Path(outputs.strip("'\""), "runs").expanduser().exists()
            )
    return False


def _describe(words: list[str]) -> int:
    if _answered_flags(words):
        return 0
    with closing(Pool()) as pool:
        pool.start()
        from pinnsweep.cli.describe import describe
        from pinnsweep.runner.command import Command

        describe(Command(words), pool)
    return 0


def _answered_flags(words: list[str]) -> bool:
    """Deal with --help and --version, and refuse whatever else is no setting."""
    if {"-h", "--help", "help"} & set(words):
        from pinnsweep.cli.overview import groups, settings

        print(HELP.format(groups=groups(), settings=settings()), end="")
        return True
    if "--version" in words:
        from importlib.metadata import version

        print(f"pinnsweep {version('pinnsweep')}")
        return True
    for position, word in enumerate(words):
        if word in COMMANDS:
            raise InputError(f"'{word}' must come first: pinnsweep {word} ...")
        if word.startswith("-") and word not in ("-m", "--multirun"):
            raise InputError(
                f"Unknown option '{word}'. Settings are typed as KEY=VALUE, with no dashes; "
                "see pinnsweep --help."
            )
        if position == 0 and word.isalpha():
            hint = suggest(word, COMMANDS)
            raise InputError(f"Unknown command '{word}'. {hint} Settings are typed as KEY=VALUE.")
    return False


class _Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str) -> None:
        super().__init__(f"pinnsweep {command}", description=description)
        self.add_argument(
            "--outputs", default="outputs", metavar="FOLDER", help="the root of the store"
        )

    def parse(self, words: list[str]) -> argparse.Namespace:
        """`outputs=FOLDER` works here as it does for a sweep."""
        words = [f"--{word}" if word.startswith("outputs=") else word for word in words]
        return self.parse_intermixed_args(words)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


def _report(words: list[str]) -> int:
    from pinnsweep.report.commands import FORMATS, report

    parser = _Parser("report", "Rebuild a sweep's report from the store. Several are merged.")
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
    report(**vars(parser.parse(words)))
    return 0


def _check(words: list[str]) -> int:
    from pinnsweep.report.commands import check

    parser = _Parser("check", "Hold a sweep against its experiment's expect: block.")
    parser.add_argument("sweep", nargs="?", metavar="SWEEP", help="a name or a folder (the newest)")
    return 0 if check(**vars(parser.parse(words))) else 1


def _predict(words: list[str]) -> int:
    parser = _Parser("predict", "A trained solution at given points, as CSV.")
    parser.add_argument(
        "runs", nargs="+", metavar="RUN", help="from results.csv; several give a mean and a spread"
    )
    parser.add_argument("points", metavar="POINTS.csv", help="a column for each coordinate")
    arguments = parser.parse(words)
    from pinnsweep.trained.predict import predict

    predict(**vars(arguments))
    return 0


COMMANDS: dict[str, Callable[[list[str]], int]] = {
    "describe": _describe,
    "report": _report,
    "check": _check,
    "predict": _predict,
}
