"""The fork server: it imports the numerical stack once, and forks a worker on each request.

It starts beside the command, and imports all but torch while Hydra composes. Torch waits until a
worker is wanted. It runs no torch operation, because a process that forks after one can hang.
The pool starts it with the terminal's and the scheduler's signals blocked, and ends it itself.

On macOS, whose system libraries do not survive a fork, each worker is a new interpreter instead.
"""

import gc
import os
import socket
import sys
import threading
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from typing import NoReturn

FORK = b"fork"  # with the worker's end of a socket attached; the answer is its process id
REAP = b"reap"  # followed by a process id; the answer is its exit code

_WORKER = "pinnsweep.runner.worker"
_WITHOUT_TORCH = (
    "numpy.random",
    "numpy.ma",  # NumPy imports it for the first `unique`
    "pinnsweep.store.records",
    "pinnsweep.problem.problem",
    "pinnsweep.scoring.scorer",
    "sympy.tensor.tensor",  # SymPy imports it for the first sum
    "pinnsweep.backends.cpu.objective",
    "pinnsweep.settings.yaml_file",
    "pinnsweep.runner.hashing",
)


def exit_with_parent() -> None:
    """Start a thread that exits when the command does.

    Only the command holds the other end of standard input, so even kill -9 closes it.
    """

    def watch() -> None:
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def serve(control: socket.socket, mode: str) -> NoReturn:
    """Answer the pool. `mode` is how workers start: `fork` or `spawn`."""
    exit_with_parent()
    if mode == "spawn":
        _answer(control, _spawn)
    warnings.filterwarnings("ignore", ".*multi-threaded.*fork", DeprecationWarning)  # that thread
    gc.disable()  # collections during the imports would find nothing
    for module in _WITHOUT_TORCH:
        import_module(module)
    digest = import_module("pinnsweep.support.digest")
    digest.source_digest(digest.PACKAGE)  # each worker would otherwise read all our code

    def fork(descriptor: int) -> int:
        if _WORKER not in sys.modules:
            import_module(_WORKER)
            gc.freeze()  # later collections would make each worker copy pages that it could share
            gc.enable()
        if pid := os.fork():
            return pid
        control.close()
        _work(descriptor)

    _answer(control, fork)


def _answer(control: socket.socket, start_worker: Callable[[int], int]) -> NoReturn:
    control.set_inheritable(False)
    with suppress(ConnectionError):  # the command was killed between a request and its answer
        while True:
            message, descriptors, _, _ = socket.recv_fds(control, 64, 1)
            if not message:
                break
            if message.startswith(REAP):
                answer = os.waitstatus_to_exitcode(os.waitpid(int(message[len(REAP) :]), 0)[1])
            else:
                answer = start_worker(descriptors[0])
                os.close(descriptors[0])
            control.sendall(b"%d" % answer)
    os._exit(0)


def _spawn(descriptor: int) -> int:
    os.set_inheritable(descriptor, True)
    command = [sys.executable, "-P", "-m", __spec__.name, str(descriptor), "worker", *sys.path]
    return os.posix_spawn(sys.executable, command, os.environ)


def _work(descriptor: int) -> NoReturn:
    try:
        exit_with_parent()
        import_module(_WORKER).serve(Connection(descriptor))
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
    finally:
        os._exit(1)


if __name__ == "__main__":
    descriptor, mode, *folders = sys.argv[1:]
    sys.path += [folder for folder in folders if folder not in sys.path]
    if mode == "worker":
        _work(int(descriptor))
    serve(socket.socket(fileno=int(descriptor)), mode)
