"""The `pinnsweep` command: its dispatch, signals, exit codes and error display.

Each subcommand is a file with a `run(words)`. It is imported only when it is called, since
start-up time is a large part of a short sweep.
"""

import errno
import gc
import io
import os
import signal
import sys
import threading
import traceback
from contextlib import closing, suppress
from importlib import import_module
from typing import Any, NoReturn

from pinnsweep.cli import signals
from pinnsweep.cli.arguments import COMMANDS, WITH_SETTINGS, answered_flags
from pinnsweep.runner.pool import Pool
from pinnsweep.store.files import ADVICE, DiskError
from pinnsweep.support.errors import InputError
from pinnsweep.support.machine import require_unix


def main() -> NoReturn:
    """Run the command, and skip the interpreter's teardown, which takes as long as a run."""
    signals.handle(signals.leave_at_once)
    gc.set_threshold(100_000)  # the default threshold makes imports trigger many collections
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    code = run(sys.argv[1:])
    for finish in (sys.stdout.close, sys.stderr.flush):  # closing drops what could not be written
        with suppress(OSError):
            finish()
    # Joblib's thread, which needs the teardown to end its processes.
    if threading.active_count() > 1:
        sys.exit(code)
    os._exit(code)


def run(words: list[str]) -> int:
    """Run one command, and return its exit code."""
    name, *words = words if words and words[0] in COMMANDS else ["sweep", *words]
    try:
        require_unix()
        try:
            code = _call(name, words)
        except SystemExit as leaving:  # after --help
            code = leaving.code
        sys.stdout.flush()
        return code
    except (InputError, DiskError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt as error:
        sys.stderr.write(signals.INTERRUPTED)
        return 128 + int(error.args[0] if error.args else signal.SIGINT)
    except BrokenPipeError:  # pinnsweep ... | head
        return 128 + signal.SIGPIPE
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (*ADVICE, errno.EIO):
            print(f"Error: Cannot write the output: {error.strerror}.", file=sys.stderr)
        else:
            traceback.print_exc()
        return 1


def _call(name: str, words: list[str]) -> Any:
    if name not in WITH_SETTINGS:
        return import_module(f"pinnsweep.cli.{name}").run(words)
    if answered_flags(name, words):
        return 0
    with closing(Pool()) as pool:
        pool.start()  # it imports on another core, while this process composes the config
        return import_module(f"pinnsweep.cli.{name}").run(words, pool)
