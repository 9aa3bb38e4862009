"""The fork server: it imports the numerical stack once, and forks a worker on each request.

It starts beside the command, and imports all but torch while Hydra composes. Torch waits until a
worker is wanted. It runs no torch operation, because a process that forks after one can hang.
The pool starts it with the terminal's and the scheduler's signals blocked, and ends it itself.
"""

import gc
import os
import select
import socket
import sys
import threading
import traceback
import warnings
from importlib import import_module
from multiprocessing.connection import Connection
from typing import NoReturn

FORK = b"fork"  # with the worker's end of a socket attached; the answer is its process id
REAP = b"reap"  # followed by a process id; the answer is its exit code

_WITHOUT_TORCH = (
    "numpy.random",
    "pinnsweep.store.records",
    "pinnsweep.problem.problem",
    "pinnsweep.backends.cpu.objective",
)


def exit_with_parent() -> None:
    """Only the command holds the other end of standard input, so even kill -9 closes it."""

    def watch() -> None:
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def serve(control: socket.socket) -> NoReturn:
    exit_with_parent()
    warnings.filterwarnings("ignore", ".*multi-threaded.*fork", DeprecationWarning)  # that thread
    gc.disable()  # collections during the imports would find nothing
    for module in _WITHOUT_TORCH:
        import_module(module)
    select.select([control], [], [])
    worker = import_module("pinnsweep.runner.worker")
    gc.freeze()  # and later ones would make each worker copy the pages that it could share
    gc.enable()
    while True:
        message, descriptors, _, _ = socket.recv_fds(control, 64, 1)
        if not message:
            os._exit(0)
        if message.startswith(REAP):
            answer = os.waitstatus_to_exitcode(os.waitpid(int(message[len(REAP) :]), 0)[1])
        elif answer := os.fork():
            os.close(descriptors[0])
        else:
            try:
                control.close()
                exit_with_parent()
                worker.serve(Connection(descriptors[0]))
            except BaseException:
                traceback.print_exc(file=sys.__stderr__)
            finally:
                os._exit(1)
        control.sendall(b"%d" % answer)


if __name__ == "__main__":
    descriptor, *folders = sys.argv[1:]
    sys.path += [folder for folder in folders if folder not in sys.path]
    serve(socket.socket(fileno=int(descriptor)))
